"""What spoils single frames of real video, while the scene behind stays as it is labelled.

A model can get such a frame right only from the frames before it.
"""

from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8

type Rng = np.random.Generator
type Picture = UInt8[np.ndarray, "H W 3"]
# What lies over a frame: its colours, and its opacity at each pixel.
type Layer = tuple[np.ndarray, Float32[np.ndarray, "H W"]]

_OPAQUE = 0.9


def _band(rng: Rng, image: Picture, angle: float) -> Float32[np.ndarray, "H W"]:
    """A stripe with soft edges, as what is near the lens has. `angle` is from the vertical."""
    height, width = image.shape[:2]
    y, x = np.ogrid[:height, :width]
    across = (x / width - rng.uniform(0.1, 0.9)) * np.cos(angle)
    across = across + (y - height / 2) / width * np.sin(angle)
    return np.clip((rng.uniform(0.09, 0.17) - np.abs(across)) * 60, 0, 1).astype(np.float32)


def _pole(rng: Rng, image: Picture) -> Layer:
    return rng.uniform(40, 170) * rng.uniform(0.85, 1.15, 3), _band(rng, image, rng.normal(0, 0.03))


def _wiper(rng: Rng, image: Picture) -> Layer:
    return np.full(3, rng.uniform(5, 35)), _band(rng, image, rng.uniform(-1, 1))


def _glare(rng: Rng, image: Picture) -> Layer:
    height, width = image.shape[:2]
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(y - height * rng.uniform(0.2, 0.7), x - width * rng.uniform(0.1, 0.9))
    opacity = np.minimum(1, 2.5 * np.exp(-((distance / width / rng.uniform(0.13, 0.2)) ** 2)))
    return np.array([255, 252, rng.uniform(215, 255)]), opacity.astype(np.float32)


def _rain(rng: Rng, image: Picture) -> Layer:
    """Drops on the glass, through which the scene is a smear."""
    height, width = image.shape[:2]
    drops = np.zeros((height, width), np.float32)
    for x, y, radius in rng.uniform((0, 0, 0.02), (1, 1, 0.06), (12, 3)) * (width, height, width):
        cv2.circle(drops, (round(x), round(y)), round(radius), 0.85, cv2.FILLED)
    return cv2.blur(image, (1 + width // 12,) * 2) * 0.8 + 45, cv2.blur(drops, (3, 3))


def _motion_blur(rng: Rng, image: Picture) -> Layer:
    length = 1 + 2 * round(image.shape[1] * rng.uniform(0.01, 0.025))
    return cv2.blur(image, (length, 1)), np.full(image.shape[:2], 0.85, np.float32)


_KINDS: tuple[Callable[[Rng, Picture], Layer], ...] = (_pole, _wiper, _glare, _rain, _motion_blur)


def obstruct(image: Picture, rng: Rng) -> tuple[Picture, Bool[np.ndarray, "H W"]]:
    """The image with one random obstruction, and the pixels that it hides."""
    colors, opacity = _KINDS[rng.integers(len(_KINDS))](rng, image)
    mixed = image + opacity[..., None] * (colors.astype(np.float32) - image)
    return mixed.round().astype(np.uint8), opacity > _OPAQUE
