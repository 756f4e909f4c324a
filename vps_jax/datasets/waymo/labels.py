"""Waymo's classes, and what its two releases both give for one camera at one moment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.display.overlays import track_color
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.structures import LabelSpace

_NAMES = """ego_vehicle car truck bus other_large_vehicle bicycle motorcycle trailer pedestrian
cyclist motorcyclist bird ground_animal construction_cone_pole pole pedestrian_object sign
traffic_light building road lane_marker road_marker sidewalk vegetation sky ground dynamic
static""".split()  # noqa: SIM905
_THINGS = (2, 3, 4, 5, 8, 9, 10, 11)  # Files count classes from 1, and 0 is void.
_KNOWN_COLORS = dict(zip(CITYSCAPES.names, CITYSCAPES.colors))
LABELS = LabelSpace(
    tuple(_NAMES),
    tuple(number in _THINGS for number in range(1, len(_NAMES) + 1)),
    tuple(_KNOWN_COLORS.get(name, track_color(index)) for index, name in enumerate(_NAMES)),
    tuple(range(1, len(_NAMES) + 1)),
)


class Shot(NamedTuple):
    """One camera at one moment, from either release."""

    context: str
    timestamp: int  # Microseconds.
    camera: int
    calibration: Calibration | None
    image: File | None
    sequence_id: str = ""
    label: Callable[[], Any] | None = None  # Gives a Label message,
    label_file: File | None = None  # from this file.


def calibration(height: int, width: int, intrinsic: Any, extrinsic: Any) -> Calibration:
    if (len(intrinsic), len(extrinsic)) != (9, 16) or min(height, width) < 1:
        raise UserError("a camera's calibration is incomplete.")
    return Calibration.of((height, width), [*intrinsic], np.reshape([*extrinsic], (4, 4))[:3, :3])
