"""Copy-paste: objects from another frame, at new sizes and in a huddle, as far ones are seen."""

from typing import NamedTuple

import cv2
import numpy as np

from vps_jax.ops.frames import resize_image
from vps_jax.structures import Panoptic

_SIDES = (1 / 20, 1 / 2.5)  # Of the crop's height: the range of the root of a pasted box's area.
_MAX_ENLARGEMENT = 1.5
_MIN_SIDE = 8  # Pixels of the source.


class Cutout(NamedTuple):
    pixels: np.ndarray  # [h, w, 4] uint8: RGB, and 255 on the object.
    category: int


def cut_out(image: np.ndarray, label: Panoptic) -> list[Cutout]:
    cutouts = []
    for slot in np.flatnonzero(label.track_ids):
        mask = (label.slots == slot).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        box = np.s_[top : top + height, left : left + width]
        if min(width, height) >= _MIN_SIDE:
            cutouts.append(Cutout(np.dstack([image[box], 255 * mask[box]]), label.classes[slot]))
    return cutouts


def paste(
    cutouts: list[Cutout],
    images: np.ndarray,
    labels: list[Panoptic],
    valid: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Panoptic]]:
    """Onto [T, H, W, 3] images, whose last ones have `labels`. Each object drifts on its own."""
    images, first_slot = images.copy(), max(len(label.classes) for label in labels)
    maps = [label.slots.astype(np.uint16) for label in labels]
    side = len(valid) * np.exp(rng.uniform(*np.log(_SIDES)))
    place = np.array(np.unravel_index(rng.choice(np.flatnonzero(valid)), valid.shape), float)
    for slot, (pixels, _) in enumerate(cutouts, first_slot):
        scale = side * rng.uniform(0.75, 1.33) / np.sqrt(pixels[..., 0].size)
        height, width = np.ceil(min(scale, _MAX_ENLARGEMENT) * np.array(pixels.shape[:2])).astype(
            int
        )
        pixels = resize_image(
            cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels, (height, width)
        )
        corner = place + rng.normal(size=2) * (0.2 * side, 1.5 * side) - (height / 2, width / 2)
        drift = rng.normal(size=2) * side / 20
        for age in range(len(images)):
            top, left = (corner - age * drift).round()
            layer = cv2.warpAffine(
                pixels,
                np.float32([[1, 0, left], [0, 1, top]]),
                valid.shape[::-1],
                flags=cv2.INTER_NEAREST,
            )
            cover = layer[..., 3] * valid / np.float32(255)
            images[-1 - age] = cv2.blendLinear(layer[..., :3], images[-1 - age], cover, 1 - cover)
            if age < len(maps):
                maps[-1 - age][cover > 0.5] = slot

    taken = np.concatenate([label.track_ids for label in labels])
    ids = np.setdiff1d(np.arange(1, len(taken) + len(cutouts) + 1), taken)[: len(cutouts)]

    def extended(label: Panoptic, slots: np.ndarray) -> Panoptic:
        added = ([cutout.category for cutout in cutouts], ids, np.ones(len(ids)))
        columns = (np.append(np.resize(old, first_slot), new) for old, new in zip(label[1:], added))
        return Panoptic(slots, *columns)

    return images, list(map(extended, labels, maps))
