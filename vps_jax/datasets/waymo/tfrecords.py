"""Waymo's v1 release: a TFRecord file of Frame messages for each segment."""

import functools
import os
import struct
from collections.abc import Iterator
from typing import Any

import google_crc32c
from google.protobuf.message import DecodeError

from vps_jax.datasets.waymo.labels import Shot, calibration
from vps_jax.errors import UserError, about
from vps_jax.formats.waymo.messages import MESSAGES
from vps_jax.io.files import File


def checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


@functools.lru_cache(maxsize=16)
def _record(file: File, offset: int) -> tuple[Any, int]:
    """The Frame at `offset`, and the next one's offset."""
    cure = "Download it again."
    with open(file.path, "rb") as stream:
        stream.seek(offset)
        header = stream.read(12)
        if len(header) == 12 and checksum(header[:8]) != header[8:]:
            raise UserError(f"damaged at byte {offset}, or no uncompressed TFRecord. {cure}")
        end = offset + 12 + int.from_bytes(header[:8], "little") + 4
        if end > os.fstat(stream.fileno()).st_size:
            raise UserError(f"cut short, within the record at byte {offset}. {cure}")
        content = stream.read(end - offset - 16)
        if checksum(content) != stream.read(4):
            raise UserError(f"the record at byte {offset} is damaged. {cure}")
    try:
        return MESSAGES["Frame"].FromString(content), end
    except DecodeError:
        raise UserError("its records aren't Waymo frames.") from None


def _part(file: File, offset: int, index: int, name: str) -> Any:
    return getattr(_record(file, offset)[0].images[index], name)


def _shots(file: File, offset: int, frame: Any) -> Iterator[Shot]:
    context = frame.context
    rig = {
        x.camera: calibration(x.height, x.width, x.intrinsic, x.extrinsic.values)
        for x in context.calibrations
    }
    if not frame.images:
        raise UserError(f"the record at byte {offset} holds no Waymo camera images.")
    for index, image in enumerate(frame.images):
        jpeg, label = (functools.partial(_part, file, offset, index, x) for x in ("jpeg", "label"))
        picture = File(
            f"{file.path}/{frame.timestamp}/{image.camera}", jpeg, len(image.jpeg), file.stamp
        )
        shot = Shot(context.name, frame.timestamp, image.camera, rig.get(image.camera), picture)
        if image.label.png:
            shot = shot._replace(sequence_id=image.label.sequence_id, label=label, label_file=file)
        yield shot


def read_shots(file: File) -> list[Shot]:
    """Passes over the whole file once, and keeps only where things are."""
    shots: list[Shot] = []
    offset = 0
    with about(file.path):
        while offset < file.size or not shots:
            frame, end = _record(file, offset)
            shots += _shots(file, offset, frame)
            offset = end
    return shots
