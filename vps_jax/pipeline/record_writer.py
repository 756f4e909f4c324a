"""Writes a prepared copy: a TFDS data set with one ArrayRecord record a frame, in order."""

import contextlib
import dataclasses
import functools
import io
import itertools
import logging
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from etils import epath

from vps_jax.datasets.base import Dataset, Frame, FrameSequence
from vps_jax.io.images import decode_image, encode_image
from vps_jax.pipeline.census import Census
from vps_jax.pipeline.dataset_info import describe
from vps_jax.pipeline.record_reader import FORMAT_VERSION, index_entry, tfds_name
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import LabelSpace

_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it.


def _record_features() -> tfds.features.FeaturesDict:
    features = tfds.features

    def optional_image(channels: int, dtype: type, doc: str) -> tfds.features.Sequence:
        """TFDS has no optional image, so this is a list of one image or none."""
        return features.Sequence(features.Image(shape=(None, None, channels), dtype=dtype), doc=doc)

    def column(doc: str) -> tfds.features.Tensor:
        return features.Tensor(shape=(None,), dtype=np.int32, doc=doc)

    return features.FeaturesDict(
        {
            "sequence": features.Text(doc="The name of the frame's sequence."),
            "frame": features.Text(doc="The frame's name in the benchmark."),
            "image": optional_image(3, np.uint8, "The source's file, unless `image_in` is set."),
            "image_in": features.Text(
                doc="Where clips overlap, the record that has the image, as SPLIT/NUMBER."
            ),
            "slots": optional_image(1, np.uint16, "Each pixel's segment number, if labelled."),
            "classes": column("The class of each segment number; 255 is void."),
            "track_ids": column("The track id of each segment number; 0 for stuff and crowds."),
            "coverage": optional_image(1, np.uint8, "In a rig, how many cameras see each pixel."),
        }
    )


@contextlib.contextmanager
def _without_tfds_notices() -> Iterator[None]:
    """They speak of downloads, and of a config that the user never chose."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)


class RecordWriter(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes shards as given. TFDS's usual builder shuffles, and needs TensorFlow over 1000 MiB."""

    VERSION = tfds.core.Version(FORMAT_VERSION)

    def __init__(
        self,
        dataset: Dataset,
        labels: LabelSpace,
        splits: Mapping[str, list[FrameSequence]],
        left_out: Mapping[str, str],
        notes: list[str],
        fingerprint: str,
        data_dir: epath.PathLike,
    ) -> None:
        self.name = tfds_name(dataset.name)
        self._dataset, self._labels = dataset, labels
        self._splits, self._left_out, self._notes = splits, left_out, notes
        config = tfds.core.BuilderConfig(name=fingerprint, version=self.VERSION)
        with _without_tfds_notices():
            super().__init__(data_dir=data_dir, config=config)

    def _info(self) -> tfds.core.DatasetInfo:
        metadata = {
            "labels": dataclasses.asdict(self._labels),
            "index": {split: [*map(index_entry, self._splits[split])] for split in self._splits},
            "left_out": self._left_out,
            "notes": self._notes,
        }
        return describe(self._dataset, self, _record_features(), metadata)

    def write(self) -> None:
        """Writes to a temporary folder, which takes the real name only when it is whole."""
        with _without_tfds_notices():
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )

    def _download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        self._census = Census(self._labels, self._splits)
        self._record_numbers = {split: itertools.count() for split in self._splits}
        self._checksums = dict.fromkeys(self._splits, 0)
        self._record_of_image: dict[str, str] = {}  # From a file's path to 'SPLIT/NUMBER'.
        total = sum(len(s.frames) for sequences in self._splits.values() for s in sequences)
        with progress(None, "prepare", total, unit="frame") as self._progress:
            super()._download_and_prepare(*args, **kwargs)
        checksums = {split: f"{value:08x}" for split, value in self._checksums.items()}
        self.info.metadata.update(counts=self._census.counts, checksums=checksums)
        (self.data_path / "contact_sheet.jpg").write_bytes(self._census.contact_sheet())

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Any]]]:
        return {
            split: [functools.partial(self._records, split, shard) for shard in _shards(sequences)]
            for split, sequences in self._splits.items()
        }

    def _records(self, split: str, shard: list[tuple[str, Frame]]) -> Iterator[tuple[int, Any]]:
        encoded = thread_map(lambda item: self._encode(split, *item), shard)
        for (sequence, frame), (record, checksums) in zip(shard, encoded, strict=True):
            assert frame.image is not None
            # Runs store this checksum and resume only on the same one, so it must never change.
            content = repr((sequence, frame.name, checksums))
            self._checksums[split] = zlib.crc32(content.encode(), self._checksums[split])
            here = f"{split}/{next(self._record_numbers[split])}"
            first = self._record_of_image.setdefault(frame.image.path, here)
            record |= {"image_in": ""} if first == here else {"image": [], "image_in": first}
            self._progress.update()
            yield self._progress.n, record

    def _encode(self, split: str, sequence: str, frame: Frame) -> tuple[dict[str, Any], list[int]]:
        """A frame's record, and the checksums of its image file and of its label's arrays.

        Images go to TFDS as encoded bytes, since it needs TensorFlow to encode an array.
        """
        assert frame.image is not None
        # Decoding now finds a damaged file before training does.
        content, image = frame.image.decode(lambda content: (content, decode_image(content)))
        label = frame.read_label(image)
        self._census.add(split, sequence, frame.name, image, label)
        record = {
            "sequence": sequence,
            "frame": frame.name,
            "image": [content],
            "slots": [encode_image(label.slots)] if label else [],
            "coverage": [encode_image(frame.coverage())] if frame.coverage else [],
            "classes": label.classes if label else np.zeros(0, np.int32),
            "track_ids": label.track_ids if label else np.zeros(0, np.int32),
        }
        arrays: tuple[Any, ...] = (label.slots, label.classes, label.track_ids) if label else ()
        return record, [zlib.crc32(part) for part in (content, *arrays)]


def _shards(sequences: list[FrameSequence]) -> Iterator[list[tuple[str, Frame]]]:
    shard: list[tuple[str, Frame]] = []
    size = 0
    for sequence in sequences:
        for frame in sequence.frames:
            if size >= _SHARD_BYTES:
                yield shard
                shard, size = [], 0
            shard.append((sequence.name, frame))
            size += frame.image.size if frame.image else 0
    yield shard
