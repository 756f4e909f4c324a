"""The TFDS builder that every data set shares: one ArrayRecord record a frame, in order."""

import contextlib
import functools
import io
import itertools
import logging
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from vps_jax.datasets.base import Frame, FrameSequence
from vps_jax.io.images import decode_image, encode_image
from vps_jax.pipeline.census import Census
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import LabelSpace

_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it.


@contextlib.contextmanager
def _without_tfds_notices() -> Iterator[None]:
    """They speak of downloads, and of a config that the user never chose."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


class FrameBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes shards as given. TFDS's usual builder shuffles, and needs TensorFlow over 1000 MiB."""

    def __init__(
        self,
        *,
        splits: Mapping[str, list[FrameSequence]] | None = None,
        labels: LabelSpace | None = None,
        metadata: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._splits, self._labels, self._metadata = splits or {}, labels, metadata or {}
        super().__init__(**{"file_format": "array_record", **kwargs})

    @classmethod
    def named(cls, config_name: str, data_dir: Any, **contents: Any) -> FrameBuilder:
        config = tfds.core.BuilderConfig(name=config_name, version=cls.VERSION)
        with _without_tfds_notices():
            return cls(data_dir=data_dir, config=config, **contents)

    def _info(self) -> tfds.core.DatasetInfo:
        table = tfds.features.Tensor(shape=(None,), dtype=np.int32)
        features = {
            "sequence": tfds.features.Text(),
            "frame": tfds.features.Text(),
            "image": tfds.features.Text(),  # The source file's bytes, or empty if
            "image_in": tfds.features.Text(),  # this 'SPLIT/NUMBER' record has them: clips overlap.
            "slots": tfds.features.Text(),  # A grey PNG. Empty, like the table, without a label.
            "coverage": tfds.features.Text(),  # A grey PNG, or empty.
            "classes": table,
            "track_ids": table,
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Frame sequences with panoptic labels, prepared by vps_jax.",
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(self._metadata),
            disable_shuffling=True,
        )

    def build(self) -> None:
        """Writes to a temporary folder, which takes the real name only when it is whole."""
        with _without_tfds_notices():
            self.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )

    def _download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        assert self._labels is not None, "build through vps_jax.datasets.prepared.prepare"
        self._census = Census(self._labels, self._splits)
        self._numbers = {split: itertools.count() for split in self._splits}
        self._checksums = dict.fromkeys(self._splits, 0)
        self._first_places: dict[str, str] = {}  # Of each image file.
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
        records = thread_map(lambda item: self._record(split, *item), shard)
        for (_, frame), record in zip(shard, records, strict=True):
            assert frame.image is not None
            content = repr((record["sequence"], record["frame"], record.pop("checksum")))
            self._checksums[split] = zlib.crc32(content.encode(), self._checksums[split])
            place = f"{split}/{next(self._numbers[split])}"
            first = self._first_places.setdefault(frame.image.path, place)
            record |= {"image_in": ""} if first == place else {"image": b"", "image_in": first}
            self._progress.update()
            yield self._progress.n, record

    def _record(self, split: str, sequence: str, frame: Frame) -> dict[str, Any]:
        assert frame.image is not None
        # Decoding now finds a damaged file before training does.
        content, image = frame.image.decode(lambda content: (content, decode_image(content)))
        label = frame.read_label(image)
        self._census.add(split, sequence, frame.name, image, label)
        return {
            "checksum": [zlib.crc32(part) for part in (content, *(label or ())[:3])],
            "sequence": sequence,
            "frame": frame.name,
            "image": content,
            "slots": encode_image(label.slots) if label else b"",
            "coverage": encode_image(frame.coverage()) if frame.coverage else b"",
            "classes": label.classes if label else np.zeros(0, np.int32),
            "track_ids": label.track_ids if label else np.zeros(0, np.int32),
        }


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


@functools.cache
def builder_class(name: str, version: str) -> type[FrameBuilder]:
    """A builder, registered with TFDS under `name`."""
    fields = {"name": name, "VERSION": tfds.core.Version(version), "__module__": __name__}
    return type(name, (FrameBuilder,), fields)
