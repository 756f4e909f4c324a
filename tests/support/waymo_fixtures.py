"""Waymo's files with generated content, written byte by byte from the published field tables."""

import struct

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.fixtures import jpeg
from tests.support.helpers import png
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, by_scene

CAMERAS = (4, 2, 1, 3, 5)
CLASS_NUMBERS = np.array([20, 23, 19, 24, 26, 25, 9, 2])  # Of the generator's classes.


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def message(*fields):
    """From (number, value) pairs."""
    content = b""
    for number, value in fields:
        if isinstance(value, bytes):
            content += _varint(8 * number + 2) + _varint(len(value)) + value
        elif isinstance(value, float):
            content += _varint(8 * number + 1) + struct.pack("<d", value)
        else:
            content += _varint(8 * number) + _varint(int(value))
    return content


def _framed(content):
    def masked(part):
        crc = google_crc32c.value(part)
        return struct.pack("<I", (crc // 2**15 + crc % 2**15 * 2**17 + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(content))
    return length + masked(length) + content + masked(content)


def segment(seed, sequence_ids=("a", "a")):
    """A list of moments, each a list of shots. A moment whose id is None has no labels."""
    scenes = {"height": 32, "cameras": 5, "val_scenes": seed + 1, "val_frames": len(sequence_ids)}
    cameras = by_scene(get_dataset("synthetic").read(Source("", scenes), "val"))[seed]

    def shot(camera, number, time):
        frame, extrinsic = camera.frames[time], np.eye(4)
        extrinsic[:3, :3] = np.reshape(camera.calibration.rotation, (3, 3))
        truth = frame.label()
        ids, local = np.unique(np.append(np.int32(0), truth.instance), return_inverse=True)
        codes = 500 * CLASS_NUMBERS[truth.semantic] + local[1:].reshape(truth.slots.shape)
        return {
            "camera": number,
            "time": 1553735853462203 + 200_000 * time,
            "jpeg": jpeg(frame.read_image()),
            "intrinsic": list(camera.calibration.intrinsic),
            "extrinsic": extrinsic.ravel().tolist(),
            "sequence_id": sequence_ids[time],
            "png": png(codes.astype(np.uint16)),
            "objects": [(i, int(x), True) for i, x in enumerate(ids) if x],
            "coverage": png(frame.coverage()),
        }

    return [
        [shot(*pair, time) for pair in zip(cameras, CAMERAS)] for time in range(len(sequence_ids))
    ]


def write_v1(folder, context, moments):
    def lens(shot):
        transform = message(*((1, x) for x in shot["extrinsic"]))
        return message(
            (1, shot["camera"]),
            *((2, x) for x in shot["intrinsic"]),
            (3, transform),
            (4, 48),
            (5, 32),
        )

    def image(shot):
        fields = [(1, shot["camera"]), (2, shot["jpeg"]), (5, 0.5)]
        if shot["sequence_id"]:
            objects = ((3, message(*zip((1, 2, 3), entry))) for entry in shot["objects"])
            rest = (4, shot["sequence_id"].encode()), (5, shot["coverage"])
            fields.append((10, message((1, 500), (2, shot["png"]), *objects, *rest)))
        return message(*fields)

    def frame(shots):
        header = message((1, context.encode()), *((2, lens(shot)) for shot in shots))
        return message(
            (1, header), (2, shots[0]["time"]), *((4, image(s)) for s in shots[::-1]), (6, b"lidar")
        )

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"segment-{context}_with_camera_labels.tfrecord"
    path.write_bytes(b"".join(_framed(frame(shots)) for shots in moments))
    return path


def write_v2(folder, context, moments):
    def write(component, prefix, shots, columns):
        table = {
            "key.segment_context_name": pa.array([context] * len(shots), pa.string()),
            "key.frame_timestamp_micros": pa.array([s["time"] for s in shots], pa.int64()),
            "key.camera_name": pa.array([s["camera"] for s in shots], pa.int8()),
        } | {f"[{prefix}].{name}": list(map(value, shots)) for name, value in columns.items()}
        (folder / component).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), folder / component / f"{context}.parquet")

    shots = [shot for moment in moments for shot in moment]
    write("camera_image", "CameraImageComponent", shots, {"image": lambda s: s["jpeg"]})
    lists = ("local_instance_ids", "global_instance_ids", "is_tracked")
    labels = {
        "panoptic_label_divisor": lambda s: 500,
        "panoptic_label": lambda s: s["png"],
        "sequence_id": lambda s: s["sequence_id"],
        "num_cameras_covered": lambda s: s["coverage"],
    } | {
        f"instance_id_to_global_id_mapping.{name}": lambda s, i=i: [x[i] for x in s["objects"]]
        for i, name in enumerate(lists)
    }
    labelled = [shot for shot in shots if shot["sequence_id"]]
    write("camera_segmentation", "CameraSegmentationLabelComponent", labelled, labels)
    lenses = {
        f"intrinsic.{name}": lambda s, i=i: s["intrinsic"][i]
        for i, name in enumerate(("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"))
    } | {
        "extrinsic.transform": lambda s: s["extrinsic"],
        "width": lambda s: 48,
        "height": lambda s: 32,
    }
    write("camera_calibration", "CameraCalibrationComponent", moments[0], lenses)
