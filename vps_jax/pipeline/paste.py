"""Copy-paste augmentation: objects from another frame, resized and clustered like distant ones."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from vps_jax.io.scaling import resize_image
from vps_jax.structures import Panoptic

# An object's side is the square root of its box's area. This is its range, over the crop's height.
_SIDES = (1 / 20, 1 / 2.5)
_SPREAD = (0.2, 1.5)  # The standard deviation of places in a cluster, down and across, in sides.
_DRIFT = 0.05  # The standard deviation of an object's motion, in sides a frame.
_MAX_ENLARGEMENT = 1.5
_MIN_SIDE = 8  # Objects that are narrower than this many pixels aren't cut out.


class Cutout(NamedTuple):
    pixels: np.ndarray  # [h, w, 4] uint8: RGB, and 255 on the object.
    category: int


def cut_out(image: np.ndarray, label: Panoptic, slots: np.ndarray) -> list[Cutout]:
    """The objects in `slots` that are large enough."""
    cutouts = []
    for slot in slots:
        mask = (label.slots == slot).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        box = np.s_[top : top + height, left : left + width]
        if min(width, height) >= _MIN_SIDE:
            cutouts.append(Cutout(np.dstack([image[box], 255 * mask[box]]), label.classes[slot]))
    return cutouts


def _resized(side: float, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A cutout's pixels resized to about `side`, and mirrored half of the time."""
    scale = min(side * rng.uniform(0.75, 1.33) / np.sqrt(pixels[..., 0].size), _MAX_ENLARGEMENT)
    height, width = (math.ceil(scale * length) for length in pixels.shape[:2])
    return resize_image(cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels, (height, width))


def paste(
    cutouts: list[Cutout],
    images: UInt8[np.ndarray, "frames height width 3"],
    labels: list[Panoptic],
    valid: Bool[np.ndarray, "height width"],
    rng: np.random.Generator,
) -> tuple[UInt8[np.ndarray, "frames height width 3"], list[Panoptic]]:
    """Pastes the cutouts into a clip, whose last frames have `labels`. Each drifts on its own."""
    images, first_slot = images.copy(), max(len(label.classes) for label in labels)
    maps = [label.slots.astype(np.uint16) for label in labels]
    side = len(valid) * np.exp(rng.uniform(*np.log(_SIDES)))
    place = np.array(np.unravel_index(rng.choice(np.flatnonzero(valid)), valid.shape), float)
    for slot, cutout in enumerate(cutouts, first_slot):
        pixels = _resized(side, cutout.pixels, rng)
        corner = place + side * rng.normal(size=2) * _SPREAD - np.divide(pixels.shape[:2], 2)
        drift = side * rng.normal(size=2) * _DRIFT
        for age in range(len(images)):
            top, left = (corner - age * drift).round()
            shift = np.array([[1, 0, left], [0, 1, top]])
            layer = cv2.warpAffine(pixels, shift, valid.shape[::-1], flags=cv2.INTER_NEAREST)
            cover = layer[..., 3] * valid / np.float32(255)
            images[-1 - age] = cv2.blendLinear(layer[..., :3], images[-1 - age], cover, 1 - cover)
            if age < len(maps):
                maps[-1 - age][cover > 0.5] = slot

    taken = np.concatenate([label.track_ids for label in labels])
    ids = np.setdiff1d(np.arange(1, len(taken) + len(cutouts) + 1), taken)[: len(cutouts)]
    added = np.array([[cutout.category for cutout in cutouts], ids, np.ones_like(ids)])

    def extended(label: Panoptic, slots: np.ndarray) -> Panoptic:
        """Every table is first brought to one length, with slots that cover no pixel."""
        columns = (np.append(np.resize(old, first_slot), new) for old, new in zip(label[1:], added))
        return Panoptic(slots, *columns)

    return images, list(map(extended, labels, maps))
