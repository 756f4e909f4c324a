"""A small ray caster. World axes are x right, y up and z forward, in metres; time is in frames."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from vps_jax.structures import Panoptic, Size

FAR = 2000.0  # Where rays that hit nothing else meet the sky.
_NEAR = 0.2
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)

# From [3, N] points relative to a shape's centre to [N, 3] colours in 0–1.
Paint = Callable[[np.ndarray], np.ndarray]


class Camera(NamedTuple):
    position: np.ndarray  # [3]
    rotation: np.ndarray  # [3, 3], camera to world.
    focal: float  # In image widths.

    def project(self, points: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """[3, ...] world points to [2, ...] (row, column) and their depths."""
        x, y, depth = np.tensordot(self.rotation.T, (points.T - self.position).T, 1)
        scale = self.focal * size[1] / np.maximum(depth, _NEAR)
        return np.stack([(size[0] - 1) / 2 - y * scale, (size[1] - 1) / 2 + x * scale]), depth

    def rays(self, size: Size) -> np.ndarray:
        """[3, H, W] world directions, of depth 1."""
        rows, columns = np.indices(size, np.float32)
        x, y = columns - (size[1] - 1) / 2, (size[0] - 1) / 2 - rows
        return np.tensordot(self.rotation, [x, y, 0 * x + self.focal * size[1]], 1) / (
            self.focal * size[1]
        )


@dataclasses.dataclass
class Shape:
    """An upright box that moves steadily. With an `outline`, only the part of it inside that."""

    center: np.ndarray  # [3], at time 0.
    half: np.ndarray  # [3] half its width, height and length.
    paint: Paint
    label: int
    track_id: int = 0
    velocity: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3, np.float32))
    outline: Callable[[np.ndarray], np.ndarray] | None = None  # [3, ...] points to a mask.


class Rendering(NamedTuple):
    image: np.ndarray  # [H, W, 3] uint8
    panoptic: Panoptic
    flow: np.ndarray  # [H, W, 2] (dy, dx) to the frame before.


def _window(shape: Shape, center: np.ndarray, camera: Camera, size: Size) -> tuple[slice, ...]:
    """The rows and columns that a shape could cover."""
    pixels, depth = camera.project((center + _CORNERS * shape.half).T, size)
    if depth.max() < _NEAR:
        return slice(0, 0), slice(0, 0)
    if depth.min() < _NEAR:  # Corners behind the camera bound nothing.
        return slice(None), slice(None)
    return tuple(slice(max(0, int(axis.min())), max(0, int(axis.max()) + 2)) for axis in pixels)


def render(
    shapes: Sequence[Shape],
    camera_at: Callable[[float], Camera],
    time: int,
    size: Size,
    light: np.ndarray,
) -> Rendering:
    """`shapes[0]` is the sky, behind all else. `light` is the [3] colour of the daylight."""
    camera = camera_at(time)
    rays = camera.rays(size).astype(np.float32)
    inverse = 1 / np.where(np.abs(rays) < 1e-9, 1e-9, rays)
    depth, owner = np.full(size, FAR, np.float32), np.zeros(size, np.int32)
    centers = np.array([shape.center + time * shape.velocity for shape in shapes])
    for index, shape in enumerate(shapes[1:], 1):
        window = _window(shape, centers[index], camera, size)
        if not depth[window].size:
            continue
        offset = (centers[index] - camera.position)[:, None, None]
        middle = offset * inverse[:, *window]
        reach = np.abs(shape.half[:, None, None] * inverse[:, *window])
        enter, leave = (middle - reach).max(0), (middle + reach).min(0)
        hit = (enter <= leave) & (enter > _NEAR) & (enter < depth[window])
        if shape.outline and hit.any():
            hit &= shape.outline(enter * rays[:, *window] - offset)
        np.copyto(depth[window], enter, where=hit)
        np.copyto(owner[window], index, where=hit)

    points = camera.position[:, None, None] + depth * rays
    colors = np.empty((owner.size, 3), np.float32)
    order = np.argsort(owner.ravel().astype(np.uint16), kind="stable")
    for index, pixels in enumerate(np.split(order, np.bincount(owner.ravel()).cumsum()[:-1])):
        if pixels.size:
            local = points.reshape(3, -1).take(pixels, axis=1) - centers[index][:, None]
            colors[pixels] = shapes[index].paint(local)
    haze = np.where(owner > 0, 1 - np.exp(-depth / 350), 0)[..., None]
    image = (colors.reshape(*size, 3) * (1 - haze) + 0.8 * haze) * light
    image = cv2.GaussianBlur(image, (3, 3), 0.55)

    velocities = np.array([shape.velocity for shape in shapes]).T
    before, _ = camera_at(time - 1).project(points - velocities.take(owner, axis=1), size)
    labels = np.array([(shape.label, shape.track_id) for shape in shapes])
    return Rendering(
        (image.clip(0, 1) * 255).round().astype(np.uint8),
        Panoptic.from_codes(owner, lambda index: (labels[index, 0], labels[index, 1])),
        np.moveaxis(before - np.indices(size), 0, -1).astype(np.float32),
    )
