"""Joins the pictures of several cameras into one."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, Float32, UInt8

from vps_jax.cameras.calibration import Calibration, pixel_grid
from vps_jax.io.scaling import resize_image

MAX_WIDTH = 3840


def _angles(rays: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, "2 N"]:
    """Radians to the right of straight ahead, and radians down."""
    x, y, z = rays[:, 0], rays[:, 1], rays[:, 2]
    level_distance = np.hypot(x, y)
    left, up = np.arctan2(y, x), np.arctan2(z, level_distance)
    return -np.stack([left, up])


@functools.lru_cache(maxsize=2)
def _sources(rig: tuple[Calibration, ...]) -> Float32[np.ndarray, "2 H W"]:
    """The (u, v) at which each pixel of a spherical panorama lies in `_in_a_row`'s picture."""
    corners = np.hstack([_angles(c.rays(pixel_grid(c.size, 1 + min(c.size) // 32))) for c in rig])
    low, span = corners.min(1), np.ptp(corners, axis=1)
    scale = min(rig[0].intrinsic[0], MAX_WIDTH / span.max())  # Pixels a radian.
    width, height = np.maximum(span * scale, 1).astype(int)
    right, down = (low + pixel_grid((height, width)) / scale).T
    rays = np.stack([np.cos(right), -np.sin(right), -np.tan(down)], 1)

    sources, nearest = np.full((len(rays), 2), -1, np.float32), np.full(len(rays), -np.inf)
    left, bottom = 0, max(camera.size[0] for camera in rig)
    for camera in rig:
        pixels, seen = camera.project(rays)
        facing = rays @ np.reshape(camera.rotation, (3, 3))[:, 0]
        wins = seen & (facing > nearest)
        corner = np.array([left, bottom - camera.size[0]])
        sources[wins], nearest[wins] = pixels[wins] + corner, facing[wins]
        left += camera.size[1]
    return np.ascontiguousarray(sources.T).reshape(2, height, width)


def _in_a_row(pictures: Sequence[UInt8[np.ndarray, "_ _ 3"]]) -> UInt8[np.ndarray, "H W 3"]:
    height = max(map(len, pictures))
    return np.hstack([np.pad(x, ((height - len(x), 0), (0, 0), (0, 0))) for x in pictures])


def panorama(
    pictures: Sequence[UInt8[np.ndarray, "_ _ 3"]], rig: Sequence[Calibration] | None = None
) -> UInt8[np.ndarray, "H W 3"]:
    """Projected by the `rig` or, without one, side by side on their bottom rows."""
    if len(pictures) == 1:
        return pictures[0]
    scale = min(1, MAX_WIDTH / sum(picture.shape[1] for picture in pictures))
    sizes = [(max(1, int(len(x) * scale)), max(1, int(x.shape[1] * scale))) for x in pictures]
    row = _in_a_row([resize_image(picture, size) for picture, size in zip(pictures, sizes)])
    if not rig:
        return row
    sources = _sources(tuple(camera.at(size) for camera, size in zip(rig, sizes)))
    return cv2.remap(row, sources[0], sources[1], cv2.INTER_LINEAR)
