"""Gives any model's per-frame results ids over time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, cast

import jax
import numpy as np

from vps_jax.errors import UserError, choose
from vps_jax.inference.offline import Hindsight, check_offline
from vps_jax.io.clock import Cut, with_seconds
from vps_jax.io.scaling import resize_image
from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking import TRACKERS, Tracking


def track(
    results: Iterable[Panoptic],
    frames: Iterable[np.ndarray] | None = None,
    tracker: str = "memory",
    rate: float | None = None,
    offline: bool = False,
) -> Iterator[Panoptic]:
    """One video's results with lasting ids. A segment with track id 0 is no object.

    `frames` are its [H, W, 3] uint8 images, if they are at hand. `rate` is in frames a second:
    by default 10, or as the video from `read_video` has it. With `offline`, the results come
    only once all have been read, and the whole video decides their ids and classes.
    """
    tracked = _track_online(results, frames, tracker, rate)
    if not offline:
        yield from (panoptic for panoptic, _, _ in tracked)
        return
    check_offline(tracker)
    hindsight = Hindsight()
    for step in tracked:
        hindsight.add(*step)
    yield from hindsight.results()


def _track_online(
    results: Iterable[Panoptic],
    frames: Iterable[np.ndarray] | None,
    tracker: str,
    rate: float | None,
) -> Iterator[tuple[Panoptic, np.ndarray | None, float]]:
    """Each result with its image, and the seconds since the last."""
    if needs := choose("tracker", tracker, TRACKERS).needs:
        raise UserError(f"the {tracker} tracker needs a model's {needs}. Try memory.")
    tracking = Tracking(TRACKERS[tracker])
    images = with_seconds(itertools.repeat(None) if frames is None else frames, rate)
    for result in results:
        if (item := next(images, None)) is None:
            raise UserError("there are fewer frames than results.")
        frame, seconds = item
        image = None if frame is None else resize_image(frame, result.slots.shape)
        # The tracker's jitted step takes NumPy arrays too, and moves them to the device.
        inputs: Any = {"image": image, "seconds": np.float32(seconds)}
        # A crowd needs room for its lost tracks too.
        count = len(result.classes)
        table = result.with_round_table(max(tracking.slots, 2 * count if count > 128 else 0))
        tables = jax.device_get(
            tracking.step(Detection(cast(Any, table), **inputs), isinstance(seconds, Cut))[1:]
        )
        yield (
            Panoptic(result.slots, *(table[: len(result.classes)] for table in tables)),
            image,
            seconds,
        )
    if frames is not None and next(images, None) is not None:
        raise UserError("there are more frames than results.")
