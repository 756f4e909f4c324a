"""Camera geometry, in Waymo's axes: x forward, y left, z up. Everything is taken to be far away."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Integer, Real, UInt8

from vps_jax.structures import Size

_TO_OPENCV = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]], float)  # x right, y down, z forward.
_MAX_DISTORTION = 0.2  # Past this, the lens polynomial folds distant rays back into the image.


class Calibration(NamedTuple):
    size: Size
    intrinsic: tuple[float, ...]  # f_u, f_v, c_u, c_v in pixels; k1, k2, p1, p2, k3.
    rotation: tuple[float, ...]  # 3×3, by rows, from the camera to the vehicle.

    @classmethod
    def of(cls, size: Sequence[int], intrinsic: Any, rotation: Any) -> "Calibration":
        """From lists or arrays."""
        flat = (tuple(np.asarray(x, float).ravel().tolist()) for x in (intrinsic, rotation))
        return cls((size[0], size[1]), *flat)

    def at(self, size: Size) -> "Calibration":
        """For the same view in frames of another size."""
        scale = np.divide(size, self.size)[::-1]
        focal, center = np.reshape(self.intrinsic[:4], (2, 2))
        scaled = (*focal * scale, *(center + 0.5) * scale - 0.5, *self.intrinsic[4:])
        return self.of(size, scaled, self.rotation)

    def rays(self, pixels: Real[np.ndarray, "N 2"]) -> Float[np.ndarray, "N 3"]:
        """Pixels (u, v) to directions in the vehicle's axes."""
        f_u, f_v, c_u, c_v, *lens = self.intrinsic
        matrix = np.array([[f_u, 0, c_u], [0, f_v, c_v], [0, 0, 1]])
        plane = cv2.undistortPoints(pixels[:, None].astype(float), matrix, np.array(lens))[:, 0]
        return np.c_[plane, np.ones(len(plane))] @ _TO_OPENCV @ np.reshape(self.rotation, (3, 3)).T

    def project(
        self, rays: Float[np.ndarray, "N 3"]
    ) -> tuple[Float[np.ndarray, "N 2"], Bool[np.ndarray, "N"]]:
        """Directions to pixels (u, v), and whether this camera sees them."""
        f_u, f_v, c_u, c_v, k1, k2, p1, p2, k3 = self.intrinsic
        x, y, depth = (rays @ np.reshape(self.rotation, (3, 3)) @ _TO_OPENCV.T).T
        a, b = x / np.maximum(depth, 1e-6), y / np.maximum(depth, 1e-6)
        r = a * a + b * b
        radial = 1 + r * (k1 + r * (k2 + r * k3))
        u = c_u + f_u * (a * radial + 2 * p1 * a * b + p2 * (r + 2 * a * a))
        v = c_v + f_v * (b * radial + p1 * (r + 2 * b * b) + 2 * p2 * a * b)
        inside = (u >= -0.5) & (u < self.size[1] - 0.5) & (v >= -0.5) & (v < self.size[0] - 0.5)
        return np.stack([u, v], 1), inside & (depth > 0) & (abs(radial - 1) <= _MAX_DISTORTION)


def yaw_rotation(degrees: float) -> Float[np.ndarray, "3 3"]:
    """Of a level camera that is turned this far to the left."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def pixel_grid(size: Size, step: int = 1) -> Integer[np.ndarray, "N 2"]:
    """The (u, v) of every `step`-th row and column, row by row."""
    return (
        np.mgrid[step // 2 : size[0] : step, step // 2 : size[1] : step].reshape(2, -1).T[:, ::-1]
    )


def coverage(rig: Sequence[Calibration], index: int) -> UInt8[np.ndarray, "H W"]:
    """How many of the rig's cameras see each pixel of one of them."""
    rays = rig[index].rays(pixel_grid(rig[index].size))
    others = sum(camera.project(rays)[1] for i, camera in enumerate(rig) if i != index)
    return (np.ones(len(rays), np.uint8) + others).astype(np.uint8).reshape(rig[index].size)
