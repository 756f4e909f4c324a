"""Waymo's submission: a .tar.gz with one protocol buffer for each segment."""

import io
import re
import tarfile
from functools import partial
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from vps_jax.errors import UserError, about, name_some
from vps_jax.formats.base import Destination, Masks, MaskSource, Writer
from vps_jax.formats.pairing import Key
from vps_jax.formats.waymo.labels import CAMERAS, decode_label, encode_label
from vps_jax.formats.waymo.messages import MESSAGES
from vps_jax.io.files import TAR_ERRORS, File, local_path, tar_members
from vps_jax.io.json_files import json_fields
from vps_jax.structures import LabelSpace, Panoptic

ARCHIVE = "submission.tar.gz"
_CAMERA_NUMBERS = {name: number for number, name in CAMERAS.items()}
_OFFICIAL_SEGMENTS = {"val": 20, "test": 40}
_REQUIRED = ("account_name", "unique_method_name")


def place_of(sequence: str) -> tuple[str, str, int]:
    """The context, the scene and the camera's number."""
    scene, _, camera = sequence.rpartition("-")
    return scene.partition(".")[0], scene, _CAMERA_NUMBERS[camera]


class WaymoWriter(Writer):
    """Saves the archive only once every frame that the benchmark scores has come."""

    takes_details = True

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        split, details = destination.split, destination.details
        if not destination.frames:
            raise UserError(
                "the waymo format names Waymo's own segments and cameras, so only evaluate writes "
                "it. Choose another format."
            )
        self._header = MESSAGES["Submission"](frame_dt=1)  # One frame is skipped, at 5 Hz.
        if details:
            with json_fields(File.at(local_path(details))) as fields:
                try:
                    json_format.ParseDict(dict(fields.items()), self._header)
                except json_format.ParseError as error:
                    raise UserError(str(error)) from None
        if split == "test" and not all(getattr(self._header, name) for name in _REQUIRED):
            raise UserError(f"give --details, a JSON file with at least {' and '.join(_REQUIRED)}.")
        self._due = set(destination.frames)
        self._segment: Any = None
        self._members: list[tuple[str, bytes]] = []  # The name and content of each segment's file.
        contexts = {place_of(sequence)[0] for sequence, _ in self._due}
        if odd := [context for context in contexts if not re.fullmatch(r"\w+", context)]:
            raise UserError(f"{odd[0]!r} isn't the name of a Waymo segment.")
        if len(contexts) != (wanted := _OFFICIAL_SEGMENTS.get(split, len(contexts))):
            print(
                f"The benchmark wants {wanted} segments, and this submission has {len(contexts)}."
            )

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        context, scene, camera = place_of(sequence)
        if self._segment is None or self._segment.predictions.frames[0].context != context:
            self._end_segment()
            self._segment = MESSAGES["Submission"]()
            self._segment.CopyFrom(self._header)
        added = self._segment.predictions.frames.add(
            context=context, timestamp=int(frame), camera=camera
        )
        added.label.sequence_id = scene
        encode_label(panoptic, added.label, self.destination.labels)
        self._due.remove((sequence, frame))

    def _end_segment(self) -> None:
        if self._segment is not None:
            context = self._segment.predictions.frames[0].context
            name = f"segment-{context}_camera_segmentation_submission.binproto"
            self._members.append((name, self._segment.SerializeToString()))

    def finish(self) -> None:
        if self._due:
            raise UserError(f"no prediction for {name_some(sorted(map('/'.join, self._due)), 3)}.")
        self._end_segment()
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
            while self._members:  # Each is let go once it is packed.
                name, content = self._members.pop(0)
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        self.save(ARCHIVE, buffer.getvalue())


def _decode(content: bytes, labels: LabelSpace) -> Panoptic:
    return decode_label(MESSAGES["Label"].FromString(content), labels, is_truth=False)


def read_submission(source: MaskSource, archive: File | None) -> Masks:
    """The archive must have a prediction for each wanted frame, and no others."""
    keys = source.wanted
    if archive is None:
        raise UserError(f"{source.path}: the waymo format needs a {ARCHIVE}.")
    if not keys:  # Tracking each camera alone would lose the ids that the cameras share.
        raise UserError(f"{archive.path} is a Waymo submission, which can only be scored.")
    if source.benchmark_format != "waymo":
        raise UserError(f"{archive.path} is a Waymo submission. Give --dataset=waymo.")
    wanted = {(*place_of(key[0])[::2], int(key[1])): key for key in keys}
    messages: dict[Key, bytes] = {}
    with about(archive.path):
        try:
            with tarfile.open(fileobj=io.BytesIO(archive.read())) as members:
                for member in tar_members(members):
                    content = members.extractfile(member).read()  # type: ignore[union-attr]
                    for entry in MESSAGES["Submission"].FromString(content).predictions.frames:
                        key = wanted.get(place := (entry.context, entry.camera, entry.timestamp))
                        if key is None or key in messages:
                            fault = "Two predictions" if key else "No labelled frame"
                            raise UserError(f"{fault} for segment, camera and time {place}.")
                        messages[key] = entry.label.SerializeToString()
        except (*TAR_ERRORS, DecodeError) as error:
            raise UserError(f"not a whole Waymo submission ({error}).") from None
        if missing := ["/".join(key) for key in keys if key not in messages]:
            raise UserError(f"No prediction for {name_some(missing, 3)}.")
    files = {
        key: File(f"{archive.path}: {'/'.join(key)}", partial(bytes, messages[key])) for key in keys
    }
    return Masks({key: partial(file.decode, _decode, source.labels) for key, file in files.items()})
