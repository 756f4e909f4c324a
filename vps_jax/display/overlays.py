"""Draws results over frames. An object's colour depends on its track id alone."""

import colorsys
import functools
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import UInt8

from vps_jax.errors import UserError
from vps_jax.io.scaling import resize_image, resize_slots
from vps_jax.structures import VOID, LabelSpace, Panoptic

_GOLDEN_RATIO = 0.6180339887  # Steps of this much keep consecutive ids' hues far apart.


@functools.lru_cache(maxsize=4096)
def track_color(track_id: int) -> tuple[int, int, int]:
    hue, saturation = track_id * _GOLDEN_RATIO % 1, (0.95, 0.75, 0.55)[track_id % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, 1))
    return red, green, blue


def overlay(
    frame: np.ndarray, panoptic: Panoptic, labels: LabelSpace, opacity: float = 0.55
) -> UInt8[np.ndarray, "H W 3"]:
    """Draws stuff in its class colour, objects in their own and outlined, and void dark.

    `frame` is RGB, and has the result's size.
    """
    slots, classes, ids = (np.asarray(x) for x in panoptic[:3])
    if frame.shape != (*slots.shape, 3):
        raise UserError(f"the frame is {frame.shape}, and the result {slots.shape}.")
    is_object = labels.thing_table[classes] & (ids != 0)
    palette = np.zeros((len(classes), 4), np.uint8)
    for slot in np.flatnonzero(classes != VOID):
        color = track_color(int(ids[slot])) if is_object[slot] else labels.colors[classes[slot]]
        palette[slot, :3] = color
    colors = palette.view(np.uint32)[:, 0].take(slots).view(np.uint8).reshape(*slots.shape, 4)
    tint = cv2.cvtColor(colors, cv2.COLOR_RGBA2RGB)
    picture = cv2.addWeighted(frame, 1 - opacity, tint, opacity, 0)
    pen = np.ones((1 + max(1, round(min(slots.shape) / 540)),) * 2)  # Lines grow with the frame.
    border = np.flatnonzero(cv2.morphologyEx(slots, cv2.MORPH_GRADIENT, pen) > 0)
    objects = cv2.dilate(is_object.view(np.uint8).take(slots), pen)
    picture.reshape(-1, 3)[border[objects.ravel()[border] > 0]] = 255
    return picture


def overlay_at_width(
    frame: UInt8[np.ndarray, "H W 3"], panoptic: Panoptic, labels: LabelSpace, width: int
) -> UInt8[np.ndarray, "h w 3"]:
    size = (max(1, round(frame.shape[0] * width / frame.shape[1])), width)
    resized = panoptic._replace(slots=resize_slots(panoptic.slots, size))
    return overlay(resize_image(frame, size), resized, labels)


def tile(
    pictures: Sequence[UInt8[np.ndarray, "_ _ 3"]], columns: int, gap: int = 4
) -> UInt8[np.ndarray, "H W 3"]:
    """RGB pictures in a grid, on white."""
    height, width = (max(picture.shape[axis] for picture in pictures) + gap for axis in (0, 1))
    rows = -(-len(pictures) // columns)
    sheet = np.full((rows * height - gap, columns * width - gap, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet
