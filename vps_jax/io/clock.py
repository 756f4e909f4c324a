"""The time between frames, which trackers and overlay videos follow."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from vps_jax.errors import UserError
from vps_jax.structures import DEFAULT_RATE

_ROUNDING = 1e-6  # Seconds.


class Cut(float):
    """The seconds before a frame where the source's clock jumped, so that it starts a new scene.

    The value is an ordinary frame period, which keeps sums of seconds right.
    """


class Timed:
    """Frames, or moments of several cameras, that know when they were taken."""

    def timed(self) -> Iterator[tuple[Any, float]]:
        """Each with the seconds since the last."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return (frame for frame, _ in self.timed())


class Pairs(Timed):
    """From any source of (frame, seconds since the last)."""

    def __init__(self, pairs: Iterable[tuple[Any, float]]) -> None:
        self._pairs = pairs

    def timed(self) -> Iterator[tuple[Any, float]]:
        return iter(self._pairs)


def with_seconds[T](frames: Iterable[T], rate: float | None) -> Iterator[tuple[T, float]]:
    """Each frame with the seconds since the last: by `rate`, or else by their own times."""
    if rate is None and isinstance(frames, Timed):
        return frames.timed()
    if rate is not None and not 0.01 <= rate <= 10_000:
        raise UserError(f"the rate must be from 0.01 to 10,000 frames a second, not {rate}.")
    return ((frame, 1 / float(rate or DEFAULT_RATE)) for frame in frames)


def parse_time(time: float | str) -> float:
    """Seconds, from a number or from text such as 90, 1:30 or 0:01:30.5."""
    seconds = math.nan
    if not isinstance(time, str):
        seconds = float(time)
    elif re.fullmatch(r"\d+(:[0-5]?\d){0,2}(\.\d*)?|\.\d+", time.strip()):
        seconds = sum(float(part) * 60**n for n, part in enumerate(reversed(time.split(":"))))
    if not 0 <= seconds < 1e9:
        raise UserError(f"{time!r} isn't a time. Give seconds from 0 up, M:SS or H:MM:SS.")
    return seconds


@dataclasses.dataclass(frozen=True)
class Span:
    """The times from `start` up to but not including `end`, in seconds."""

    start: float = 0.0
    end: float = math.inf

    def is_early(self, time: float) -> bool:
        return self.start > 0 and time < self.start - _ROUNDING

    def is_late(self, time: float) -> bool:
        return time >= self.end - _ROUNDING

    def numbers(self, count: int, rate: float) -> range:
        """Which of `count` evenly spaced frames lie inside."""
        first, stop = (min(count, (time - _ROUNDING) * rate) for time in (self.start, self.end))
        return range(math.ceil(first), math.ceil(stop))
