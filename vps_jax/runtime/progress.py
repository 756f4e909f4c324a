"""Progress bars. In a log file, a bar is a line a minute."""

import contextlib
import io
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_SECONDS_A_LINE = 60


def notify(text: str) -> None:
    """A line on standard error, if that can be written: a full log mustn't stop a run."""
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


class _Lines(tqdm):
    """Prints each new status as a line, and never moves the cursor."""

    _last = ""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and (status := str(self)) != self._last:
            notify(status)
            self._last = status
        return False


def progress(
    items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any
) -> tqdm:
    """`options` are tqdm's. A bar with `leave=False` stays out of a log for its first minute."""
    if sys.stderr.isatty():
        return tqdm(items, title, total, **options)
    options |= {
        "file": io.StringIO(),  # For the line ends that tqdm adds.
        "mininterval": _SECONDS_A_LINE,
        "maxinterval": float("inf"),
        "miniters": 1,
        "ncols": 0,
        "delay": 0 if options.get("leave", True) else _SECONDS_A_LINE,
    }
    return _Lines(items, title, total, **options)
