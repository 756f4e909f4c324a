"""The host's scaling of frames and slots, as JAX functions of one fixed pair of sizes.

OpenCV is asked which pixels it mixes, so that both give the same picture but for rounding.
"""

import math

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Integer, UInt8

from vps_jax.io.scaling import interpolation, resize_slots
from vps_jax.structures import Size


def _taps(old: Size, new: Size, axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of [N] indices and [N] weights, whose weighted reads add up to the scaled axis."""
    length, scale = old[axis], old[axis] / new[axis]
    period = math.ceil(scale) + 3  # More than the pixels that one result can mix.
    window_starts = np.floor((np.arange(new[axis]) + 0.5) * scale - period / 2 + 0.5).astype(int)
    # OpenCV's method depends on whether the other axis grows.
    probe_size = (2 if new[1 - axis] > old[1 - axis] else 1, new[axis])
    taps = []
    for phase in range(period):
        comb = (np.arange(length)[:, None] % period == phase).astype(np.float32)
        weights = cv2.resize(comb, probe_size, interpolation=interpolation(old, new))[:, 0]
        indices = window_starts + (phase - window_starts) % period
        taps.append((indices.clip(0, length - 1), weights))
    return taps


def scale_image(image: UInt8[Array, "H W 3"], size: Size) -> UInt8[Array, "h w 3"]:
    old = (image.shape[0], image.shape[1])
    if old == size:
        return image
    rows = sum(image[at] * weights[:, None, None] for at, weights in _taps(old, size, 0))
    pixels = sum(jnp.take(rows, at, 1) * weights[:, None] for at, weights in _taps(old, size, 1))
    return jnp.floor(pixels + 0.5).clip(0, 255).astype(jnp.uint8)


def scale_slots(slots: Integer[Array, "h w"], size: Size) -> Integer[Array, "H W"]:
    if slots.shape == size:
        return slots
    rows, columns = (
        resize_slots(np.arange(old, dtype=np.uint16)[:, None], (new, 1))[:, 0]
        for old, new in zip(slots.shape, size)
    )
    return slots[rows][:, columns]
