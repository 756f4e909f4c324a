"""Scaling of frames and slot maps on the host, alike in training and prediction."""

import cv2
import numpy as np
from jaxtyping import Integer, Shaped, UInt8

from vps_jax.structures import Size

PADDING_COLOR = (124, 116, 104)  # ImageNet's mean, which is 0 to the network.
MAX_ASPECT = 4


def scaled_size(size: Size, short_side: float, stretch: bool = False) -> Size:
    """`size` with that short side. A frame longer than MAX_ASPECT to 1 comes out smaller.

    With `stretch` it is a square of that side.
    """
    if stretch:
        return round(short_side), round(short_side)
    scale = short_side / max(min(size), max(size) / MAX_ASPECT)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def interpolation(old: Size, new: Size) -> int:
    """OpenCV's method: means over areas to shrink, and bilinear to enlarge."""
    return cv2.INTER_AREA if new[0] < old[0] else cv2.INTER_LINEAR


def resize_image(image: Shaped[np.ndarray, "h w *C"], size: Size) -> Shaped[np.ndarray, "H W *C"]:
    if image.shape[:2] == size:
        return image
    return cv2.resize(image, size[::-1], interpolation=interpolation(image.shape[:2], size))


def resize_slots(slots: Integer[np.ndarray, "h w"], size: Size) -> Integer[np.ndarray, "H W"]:
    if slots.shape == size:
        return slots
    return cv2.resize(slots, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def pad_image(
    image: UInt8[np.ndarray, "h w 3"], size: Size, top: int = 0, left: int = 0
) -> UInt8[np.ndarray, "H W 3"]:
    """Puts an RGB image at (top, left) of a canvas of `size`."""
    bottom, right = size[0] - top - image.shape[0], size[1] - left - image.shape[1]
    return cv2.copyMakeBorder(
        image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=PADDING_COLOR
    )
