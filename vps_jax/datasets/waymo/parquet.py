"""Waymo's v2 release: a Parquet file for each component of each segment."""

import functools
import threading
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vps_jax.datasets.waymo.labels import Shot, calibration
from vps_jax.errors import UserError, about
from vps_jax.formats.waymo.messages import MESSAGES
from vps_jax.io.files import File

COMPONENTS = ("camera_image", "camera_segmentation", "camera_calibration")
_TIME, _CAMERA = "key.frame_timestamp_micros", "key.camera_name"
_IMAGE = "[CameraImageComponent].image"
_LABEL = "[CameraSegmentationLabelComponent]."
_OBJECTS = [
    f"{_LABEL}instance_id_to_global_id_mapping.{name}"
    for name in ("local_instance_ids", "global_instance_ids", "is_tracked")
]
_MAPS = [
    _LABEL + name for name in ("panoptic_label_divisor", "panoptic_label", "num_cameras_covered")
]
_LENS = "[CameraCalibrationComponent]."
_INTRINSIC = [
    f"{_LENS}intrinsic.{name}"
    for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3")
]
_JPEG_BYTES = 400_000  # About.
_LOCK = threading.Lock()  # So that threads which want the same file read it once.


def _rows(file: File, *columns: str) -> list[tuple[Any, ...]]:
    try:
        table = pq.ParquetFile(file.path, page_checksum_verification=True).read(list(columns))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(
            f"{file.path}: not a whole Parquet file ({error}). Download it again."
        ) from None
    # The files of segments without labels have no rows.
    if table.num_rows and (missing := [name for name in columns if name not in table.column_names]):
        raise UserError(f"{file.path} has no column {missing[0]}.")
    return list(zip(*(table[name].to_pylist() for name in columns))) if table.num_rows else []


@functools.lru_cache(maxsize=2)  # One segment's images and labels.
def _by_shot(file: File, *columns: str) -> dict[tuple[int, int], list[Any]]:
    return {(time, camera): rest for time, camera, *rest in _rows(file, _TIME, _CAMERA, *columns)}


def _jpeg(file: File, key: tuple[int, int]) -> bytes:
    with _LOCK:
        return _by_shot(file, _IMAGE)[key][0]


def _label(file: File, key: tuple[int, int]) -> Any:
    with _LOCK:
        divisor, png, coverage, *lists = _by_shot(file, *_MAPS, *_OBJECTS)[key]
    objects = [
        {"local_id": local_id, "global_id": global_id, "is_tracked": is_tracked}
        for local_id, global_id, is_tracked in zip(*(values or () for values in lists))
    ]
    try:
        return MESSAGES["Label"](divisor=divisor, png=png, coverage=coverage, objects=objects)
    except (TypeError, ValueError) as error:
        raise UserError(f"a damaged label ({error}).") from None


def read_shots(context: str, files: Mapping[str, File]) -> list[Shot]:
    """From one segment's files, by component. Only their keys are read now."""
    images, labels, lenses = (files.get(component) for component in COMPONENTS)
    rig, pictures, sequence_ids = {}, {}, {}
    if lenses:
        sizes = (f"{_LENS}height", f"{_LENS}width", f"{_LENS}extrinsic.transform")
        for camera, height, width, extrinsic, *intrinsic in _rows(
            lenses, _CAMERA, *sizes, *_INTRINSIC
        ):
            with about(lenses.path):
                rig[camera] = calibration(height, width, intrinsic, extrinsic)
    if images:
        for key in _rows(images, _TIME, _CAMERA):
            read = functools.partial(_jpeg, images, key)
            pictures[key] = File(
                f"{images.path}/{key[0]}/{key[1]}", read, _JPEG_BYTES, images.stamp
            )
    if labels:
        rows = _rows(labels, _TIME, _CAMERA, _LABEL + "sequence_id")
        sequence_ids = {(time, camera): name or "" for time, camera, name in rows}
    shots = []
    for key in sorted(pictures.keys() | sequence_ids.keys()):
        shot = Shot(context, key[0], key[1], rig.get(key[1]), pictures.get(key))
        if labels and key in sequence_ids:
            label = functools.partial(_label, labels, key)
            shot = shot._replace(sequence_id=sequence_ids[key], label=label, label_file=labels)
        shots.append(shot)
    return shots
