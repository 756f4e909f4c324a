"""Gives any model's per-frame results ids over time."""

from collections.abc import Iterable, Iterator

import jax
import numpy as np

from vps_jax.errors import UserError, choose
from vps_jax.ops.frames import resize_image
from vps_jax.structures import DEFAULT_RATE, Detection, Panoptic
from vps_jax.tracking import TRACKERS, Tracking


def track(
    results: Iterable[Panoptic],
    frames: Iterable[np.ndarray] | None = None,
    tracker: str = "memory",
    rate: float = DEFAULT_RATE,
) -> Iterator[Panoptic]:
    """One video's results with lasting ids. A segment with track id 0 is no object.

    `frames` are its [H, W, 3] uint8 images, if they are at hand. `rate` is in frames a second.
    """
    if needs := choose("tracker", tracker, TRACKERS).needs:
        raise UserError(f"the {tracker} tracker needs a model's {needs}. Try memory.")
    tracking, images = Tracking(TRACKERS[tracker]), None if frames is None else iter(frames)
    for result in results:
        image = None
        if images:
            if (frame := next(images, None)) is None:
                raise UserError("there are fewer frames than results.")
            image = resize_image(frame, result.slots.shape)
        found = Detection(result.with_round_table(), image=image, seconds=np.float32(1 / rate))
        tables = jax.device_get(tracking.step(found)[1:])
        yield Panoptic(result.slots, *(table[: len(result.classes)] for table in tables))
    if images and next(images, None) is not None:
        raise UserError("there are more frames than results.")
