"""Boxes around objects, without the specks that a model scatters far from them."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool

from vps_jax.structures import VOID, Panoptic, find_row_runs

# A piece is a speck if it has under this share of the largest piece's area,
_SPECK_SHARE = 0.1
# and lies further from the larger pieces' box than this share of that box's longer side.
_NEAR_SHARE = 0.1


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def _main_box(mask: Bool[np.ndarray, "h w"]) -> Box:
    pieces = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if len(pieces) == 1:
        return Box(*cv2.boundingRect(pieces[0]))
    # An outline runs through its pixels' centres, so half of each of those lies outside it.
    areas = np.array([cv2.contourArea(x) + cv2.arcLength(x, True) / 2 + 1 for x in pieces])
    boxes = np.array([cv2.boundingRect(piece) for piece in pieces])
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    large = areas >= _SPECK_SHARE * areas.max()
    start, end = starts[large].min(0), ends[large].max(0)
    kept = np.maximum(starts - end, start - ends).max(1) <= _NEAR_SHARE * (end - start).max()
    start, end = starts[kept].min(0), ends[kept].max(0)
    return Box(*start.tolist(), *(end - start).tolist())


def object_boxes(panoptic: Panoptic) -> dict[tuple[int, int], Box]:
    """By class and track id, for the objects that cover a pixel."""
    slots, classes, ids = (np.asarray(x) for x in panoptic[:3])
    width = slots.shape[1]
    starts, lengths = find_row_runs(slots)
    slot_of_run, (rows, lefts) = slots.ravel()[starts], np.divmod(starts, width)
    shown: dict[tuple[int, int], list[int]] = {}
    for slot in np.unique(slot_of_run).tolist():
        if ids[slot] and classes[slot] != VOID:
            shown.setdefault((int(classes[slot]), int(ids[slot])), []).append(slot)
    boxes = {}
    for key, own in shown.items():
        runs = np.flatnonzero(np.logical_or.reduce([slot_of_run == slot for slot in own]))
        top, left = int(rows[runs[0]]), int(lefts[runs].min())
        crop = slots[top : rows[runs[-1]] + 1, left : (lefts[runs] + lengths[runs]).max()]
        box = _main_box(np.isin(crop, own) if own[1:] else crop == own[0])
        boxes[key] = box._replace(x=left + box.x, y=top + box.y)
    return boxes
