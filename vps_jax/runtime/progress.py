"""Progress bars. In a log file, a bar is a line a minute."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from tqdm import tqdm

_SECONDS_A_LINE = 60


class _Lines(tqdm):
    disable: bool

    @staticmethod
    def status_printer(file: TextIO) -> Callable[[str], None]:
        last = ""

        def print_status(text: str) -> None:
            nonlocal last
            if text.strip() and text != last:
                print(text, file=file, flush=True)
            last = text

        return print_status

    def close(self) -> None:
        if self.leave and not self.disable:
            self.display()
        self.disable = True


def progress(
    items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any
) -> tqdm:
    """`options` are tqdm's. A bar with `leave=False` stays out of a log for its first minute."""
    if sys.stderr.isatty():
        return tqdm(items, title, total, **options)
    options |= {
        "mininterval": _SECONDS_A_LINE,
        "maxinterval": float("inf"),
        "miniters": 1,
        "ncols": 0,
        "delay": 0 if options.get("leave", True) else _SECONDS_A_LINE,
    }
    return _Lines(items, title, total, **options)
