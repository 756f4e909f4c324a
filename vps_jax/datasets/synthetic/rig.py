"""The cameras on the generated vehicle: one, or a rig with Waymo's angles and overlaps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vps_jax.cameras.calibration import Calibration, yaw_rotation
from vps_jax.datasets.synthetic.render import Camera
from vps_jax.structures import Size

_DEGREES_APART = 45.0
_RADIUS = 0.12  # Metres from the rig's middle to each camera, so that near things have parallax.
_TO_WORLD_AXES = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])


class Mount(NamedTuple):
    size: Size
    focal: float  # In image widths.
    yaw: float = 0.0  # Degrees to the left.
    radius: float = 0.0

    def on(self, vehicle_at: Callable[[float], Camera], time: float) -> Camera:
        vehicle = vehicle_at(time)
        turn = _TO_WORLD_AXES @ yaw_rotation(self.yaw) @ _TO_WORLD_AXES.T
        rotation = (vehicle.rotation @ turn).astype(np.float32)
        return Camera(vehicle.position + self.radius * rotation[:, 2], rotation, self.focal)

    def calibration(self) -> Calibration:
        (height, width), focal = self.size, self.focal * self.size[1]
        intrinsic = (focal, focal, (width - 1) / 2, (height - 1) / 2, 0, 0, 0, 0, 0)
        return Calibration.of(self.size, intrinsic, yaw_rotation(self.yaw))


def make_rig(cameras: int, height: int) -> tuple[Mount, ...]:
    """From left to right."""
    if cameras == 1:
        return (Mount((height, 2 * height), focal=0.8),)
    yaws = (((cameras - 1) / 2 - index) * _DEGREES_APART for index in range(cameras))
    return tuple(Mount((height, 3 * height // 2), 1.06, yaw, _RADIUS) for yaw in yaws)
