"""Waymo's classes and cameras, and its labels to and from `Panoptic`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.display.overlays import track_color
from vps_jax.errors import UserError
from vps_jax.formats.label_files import checked
from vps_jax.io.files import File
from vps_jax.io.images import decode_values, encode_image
from vps_jax.structures import MAX_TRACK_ID, VOID, LabelSpace, Panoptic

# By their numbers in the files, from left to right.
CAMERAS = {4: "SIDE_LEFT", 2: "FRONT_LEFT", 1: "FRONT", 3: "FRONT_RIGHT", 5: "SIDE_RIGHT"}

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
_MIN_DIVISOR = 1000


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


def decode_label(label: Any, is_truth: bool = True) -> Panoptic:
    """Track ids are the global ones. In the truth, an object that isn't tracked is crowd."""
    global_ids = {x.local_id: x.global_id for x in label.objects if x.is_tracked or not is_truth}
    if label.divisor < 1:
        raise UserError("the label has no divisor.")

    def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers, local_ids = np.divmod(codes, label.divisor)
        ids = np.array([global_ids.get(local, 0) for local in local_ids.tolist()]) & MAX_TRACK_ID
        return checked(np.where(numbers == 0, VOID, numbers - 1), ids, LABELS)

    return Panoptic.from_codes(decode_values(label.png), decode)


def encode_label(panoptic: Panoptic, label: Any) -> None:
    """Fills a Label message."""
    global_ids, local_ids = np.unique(np.append(0, panoptic.track_ids), return_inverse=True)
    label.divisor = max(_MIN_DIVISOR, len(global_ids))
    if label.divisor * (len(LABELS) + 1) >= 2**16:
        raise UserError(f"{len(global_ids) - 1} objects in one image don't fit Waymo's 16-bit PNG.")
    codes = (label.divisor * (panoptic.classes + 1) + local_ids[1:]) * (panoptic.classes != VOID)
    label.png = encode_image(codes.astype(np.uint16)[panoptic.slots])
    for local_id, global_id in enumerate(global_ids.tolist()[1:], 1):
        label.objects.add(local_id=local_id, global_id=global_id)
