"""Writes on an overlay: each object's class and id, and a legend."""

import collections
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, UInt8

from vps_jax.display.boxes import Box, object_boxes
from vps_jax.display.lettering import font_for, tag, tag_height
from vps_jax.display.overlays import track_color
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs

_SMALLEST_LETTERS = 10  # Pixels.
_LONGEST_NAME = 24
_LEGEND_SHARE = 1 / 4  # Of the picture's height, at most.
_LEGEND_MEMORY = 50  # Frames for which a class stays listed, so that the legend holds still.
_DARK = (32, 32, 32)


def _letter_size(picture: UInt8[np.ndarray, "H W 3"]) -> int:
    return max(_SMALLEST_LETTERS, round(math.sqrt(picture.shape[0] * picture.shape[1]) / 64))


def _shown_name(labels: LabelSpace, label: int) -> str:
    name = " ".join(labels.names[label].split())
    name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    return name if font_for(f"{name} ") else f"[{label}]"


def _places(box: Box, height: int, width: int) -> Iterator[tuple[int, int]]:
    """For a tag's top left corner: above its object, below it, and on it."""
    for top in box.y - height, box.y + box.height, box.y + (box.height - height) // 2:
        yield top, box.x + (box.width - width) // 2


def _paste(
    picture: UInt8[np.ndarray, "H W 3"],
    taken: Bool[np.ndarray, "H W"],
    patch: UInt8[np.ndarray, "h w 3"],
    box: Box,
) -> bool:
    """Puts `patch` by the box and within the picture, if it can without covering another."""
    height, width = patch.shape[:2]
    if height > picture.shape[0] or width > picture.shape[1]:
        return False
    for top, left in _places(box, height, width):
        top = min(max(top, 0), picture.shape[0] - height)
        left = min(max(left, 0), picture.shape[1] - width)
        area = np.s_[top : top + height, left : left + width]
        if not taken[area].any():
            picture[area], taken[area] = patch, True
            return True
    return False


class Captions:
    """For one camera's video. It draws in place."""

    def __init__(self, labels: LabelSpace) -> None:
        self._labels = labels
        self._names = [_shown_name(labels, label) for label in range(len(labels))]
        self._frame = 0
        self._last_seen: dict[int, int] = {}  # By class.

    def draw(self, picture: UInt8[np.ndarray, "H W 3"], panoptic: Panoptic) -> None:
        """The next frame's legend, and its objects' tags in the room that is left."""
        boxes, taken = object_boxes(panoptic), np.zeros(picture.shape[:2], bool)
        boxes = {key: box for key, box in boxes.items() if self._labels.is_thing[key[0]]}
        shown = np.zeros(len(panoptic.classes), bool)
        shown[panoptic.slots.ravel()[find_runs(panoptic.slots)[0]]] = True
        self._frame += 1
        self._last_seen |= dict.fromkeys({*panoptic.classes[shown].tolist()} - {VOID}, self._frame)
        self._draw_legend(picture, taken, collections.Counter(label for label, _ in boxes))

        # Large objects go first. One that finds no room for its class has its id alone.
        size = _letter_size(picture)
        for label, track_id in sorted(boxes, key=lambda key: -math.prod(boxes[key][2:])):
            for text in f"{self._names[label]} {track_id}", str(track_id):
                patch = tag(text, track_color(track_id), size)
                if _paste(picture, taken, patch, boxes[label, track_id]):
                    break

    def _draw_legend(
        self,
        picture: UInt8[np.ndarray, "H W 3"],
        taken: Bool[np.ndarray, "H W"],
        counts: collections.Counter[int],
    ) -> None:
        """Along the bottom: how many of each thing are in view, and each stuff class's colour."""
        size, is_thing = _letter_size(picture), self._labels.is_thing
        recent = (x for x, seen in self._last_seen.items() if self._frame - seen < _LEGEND_MEMORY)
        (height, width), row = taken.shape, tag_height(size)
        top, left = height - row, 0
        for label in sorted(recent, key=lambda label: (not is_thing[label], label)):
            name = self._names[label]
            if is_thing[label]:
                patch = tag(f"{name}: {counts[label]}", _DARK, size)
            else:
                patch = tag(name, self._labels.colors[label], size)
            if patch.shape[1] > width:
                continue
            if left + patch.shape[1] > width:
                top, left = top - row, 0
            if height - top > _LEGEND_SHARE * height:
                return
            area = np.s_[top : top + row, left : left + patch.shape[1]]
            picture[area], taken[area] = patch, True
            left += patch.shape[1]
