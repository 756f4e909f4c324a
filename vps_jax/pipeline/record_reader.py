"""Reads a prepared copy's frame records back as sequences, each frame when it is needed."""

import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from vps_jax.cameras.calibration import Calibration
from vps_jax.datasets.base import Frame, FrameSequence, Split
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.io.images import decode_values
from vps_jax.structures import LabelSpace, Panoptic

FORMAT_VERSION = "2.0.0"
# Format 1.0.0 has the same fields. It declares its images as text, and stores a missing one as
# an empty string where 2.0.0 stores an empty list.
READABLE_VERSIONS = (FORMAT_VERSION, "1.0.0")


def tfds_name(name: str) -> str:
    """A data set's name on disk. TFDS has data sets of its own under some of our bare names."""
    return f"vps_jax_{name}"


def index_entry(sequence: FrameSequence) -> tuple[Any, ...]:
    """What a copy's metadata holds of a sequence, so that `Prepared.open` reads no record."""
    frames = [(f.name, bool(f.label), f.withheld, bool(f.coverage)) for f in sequence.frames]
    return sequence.name, frames, sequence.scene, sequence.calibration


class Prepared:
    """A prepared copy, with the same sequences as its source gave."""

    def __init__(self, path: epath.Path, download_advice: str) -> None:
        self.path, self._download_advice = path, download_advice
        self._records = functools.cache(self._open_records)
        # A frame's image and its label are asked for one after the other.
        self._record = functools.lru_cache(maxsize=16)(self._read_record)

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's worker process opens the files anew."""
        return Prepared, (self.path, self._download_advice)

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """Its `labels`, and by split its `index`, `counts`, `checksums` and `left_out` reasons."""
        return json.loads((self.path / "metadata.json").read_text())

    @functools.cached_property
    def labels(self) -> LabelSpace:
        return LabelSpace.from_json(self.metadata["labels"])

    @property
    def checksum(self) -> str | None:
        """Of the train split's content, wherever its source lay and whatever the copy's format."""
        return self.metadata["checksums"].get("train")

    @functools.cached_property
    def records_builder(self) -> Any:
        """TFDS's read-only builder for the frame records."""
        import tensorflow_datasets as tfds  # Slow to import, so it waits for the first frame.

        return tfds.builder_from_directory(self.path)

    def require_split(self, split: str) -> None:
        if split not in self.metadata["index"]:
            reason = self.metadata["left_out"].get(split, self._download_advice)
            raise UserError(f"{self.path} has no {split} split. {reason}")

    def open(self, split: str) -> Split:
        self.require_split(split)
        sequences, numbers = [], itertools.count()
        for sequence, entries, scene, calibration in self.metadata["index"][split]:
            frames = []
            for (name, labelled, withheld, covered), number in zip(entries, numbers):
                read_image = functools.partial(self._image, split, number)
                read_label = functools.partial(self._label, split, number) if labelled else None
                file = File(f"{self.path}: {split}/{sequence}/{name}", read_image)
                coverage = functools.partial(self._coverage, split, number) if covered else None
                frames.append(Frame(name, file, read_label, withheld=withheld, coverage=coverage))
            sequences.append(
                FrameSequence(sequence, frames, scene, calibration and Calibration.of(*calibration))
            )
        return Split(self.labels, sequences)

    def _open_records(self, split: str) -> Sequence[bytes]:
        import tensorflow_datasets as tfds

        # Unparsed, because TFDS would decode a record's image even when only its label is wanted.
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        return self.records_builder.as_data_source(split, deserialize_method=raw)

    def _read_record(self, split: str, number: int) -> Mapping[str, Any]:
        from tensorflow_datasets.proto import tf_example_pb2

        return tf_example_pb2.Example.FromString(self._records(split)[number]).features.feature

    def _bytes(self, split: str, number: int, field: str) -> bytes:
        """Empty where the record has no such image, in either format."""
        return b"".join(self._record(split, number)[field].bytes_list.value)

    def _image(self, split: str, number: int) -> bytes:
        if other_record := self._bytes(split, number, "image_in").decode():
            split, _, digits = other_record.partition("/")
            number = int(digits)
        return self._bytes(split, number, "image")

    def _coverage(self, split: str, number: int) -> np.ndarray:
        return decode_values(self._bytes(split, number, "coverage"))

    def _label(self, split: str, number: int) -> Panoptic:
        record = self._record(split, number)
        classes = np.array(record["classes"].int64_list.value, np.int32)
        track_ids = np.array(record["track_ids"].int64_list.value, np.int32)
        slots = decode_values(self._bytes(split, number, "slots"))
        return Panoptic(slots, classes, track_ids, np.ones(len(classes), np.float32))
