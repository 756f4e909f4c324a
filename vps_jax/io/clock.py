"""The time between frames, which trackers and overlay videos follow."""

from collections.abc import Iterable, Iterator
from typing import Any

from vps_jax.errors import UserError
from vps_jax.structures import DEFAULT_RATE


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
