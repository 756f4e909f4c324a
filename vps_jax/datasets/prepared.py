"""Keeps prepared copies of data sets in step with their sources, and reads them back.

A copy is the TFDS config named by a fingerprint of the files that it was made from, so an edited
source never meets an old copy. `latest.json` names the copy to use when no source is given.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from etils import epath

from vps_jax.datasets.base import SPLITS, Dataset, Frame, Sequence, Source, Split
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.io.images import decode_values
from vps_jax.structures import LabelSpace, Panoptic

# Raise this when a reader or the generator gives other content for the same source.
_READER_REVISION = 1


class Prepared:
    """A prepared copy, with the same sequences as its source gave."""

    def __init__(self, dataset: Dataset, builder: Any) -> None:
        self.dataset = dataset
        records = {split: builder.as_data_source(split) for split in builder.info.splits}
        # A frame's image and its label are asked for one after the other.
        self._record = functools.lru_cache(maxsize=16)(lambda split, number: records[split][number])
        self.path = builder.data_path
        self.metadata = builder.info.metadata
        self.labels = LabelSpace.from_json(self.metadata["labels"])

    def open(self, split: str) -> Split:
        if split not in self.metadata["index"]:
            reason = self.metadata["left_out"].get(split, self.dataset.download)
            raise UserError(f"{self.path} has no {split} split. {reason}")
        sequences, numbers = [], itertools.count()
        for sequence, entries in self.metadata["index"][split]:
            frames = []
            for (name, labelled, withheld), number in zip(entries, numbers):
                read_image = functools.partial(self._image, split, number)
                read_label = functools.partial(self._label, split, number) if labelled else None
                file = File(f"{self.path}: {split}/{sequence}/{name}", read_image)
                frames.append(Frame(name, file, read_label, withheld=withheld))
            sequences.append(Sequence(sequence, frames))
        return Split(self.labels, sequences)

    def _image(self, split: str, number: int) -> bytes:
        record = self._record(split, number)
        if record["image_in"]:
            split, _, other = record["image_in"].decode().partition("/")
            record = self._record(split, int(other))
        return record["image"]

    def _label(self, split: str, number: int) -> Panoptic:
        record = self._record(split, number)
        classes, ids = (np.asarray(record[key], np.int32) for key in ("classes", "track_ids"))
        return Panoptic(decode_values(record["slots"]), classes, ids, np.ones(len(ids), np.float32))


def _root(data_dir: str) -> epath.Path:
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return epath.Path(data_dir or default).expanduser()


def _pointer(dataset: Dataset, data_dir: str) -> epath.Path:
    return _root(data_dir) / f"vps_jax_{dataset.name}" / "latest.json"


def _builder(dataset: Dataset, data_dir: str, fingerprint: str, **contents: Any) -> Any:
    # TFDS takes seconds to import, so it waits until the inputs have been checked.
    from vps_jax.datasets.builder import builder_class

    return builder_class(dataset.name).named(fingerprint, _root(data_dir), **contents)


def _fingerprint(splits: Mapping[str, list[Sequence]], *settings: Any) -> str:
    digest = hashlib.sha256(repr((_READER_REVISION, *settings)).encode())
    for split, sequences in splits.items():
        for sequence in sequences:
            for frame in sequence.frames:
                files = [(f.path, f.size, f.stamp) for f in (frame.image, *frame.label_files) if f]
                digest.update(repr((split, sequence.name, frame.name, files)).encode())
    return digest.hexdigest()[:16]


def check_source(
    dataset: Dataset, source: Source, required: Collection[str] = ()
) -> tuple[dict[str, list[Sequence]], dict[str, str]]:
    """The splits that the source holds whole, and why others are left out. Decodes no frame.

    A split that wasn't downloaded is left out, unless `required`. One with holes is an error.
    """
    splits: dict[str, list[Sequence]] = {}
    left_out = {}
    for split in SPLITS:
        needed = split in required
        sequences = dataset.open(source, split).sequences if needed else dataset.read(source, split)
        frames = [frame for sequence in sequences for frame in sequence.frames]
        labelled = any(frame.scored for frame in frames)
        try:
            dataset.require_images(sequences)
            if frames and not labelled:
                raise UserError(
                    f"the {split} split of {dataset.name} has no labels. {dataset.download}"
                )
        except UserError as error:
            pictured = {(frame.scored, frame.image is not None) for frame in frames}
            has_holes = any(
                {(scored, True), (scored, False)} <= pictured for scored in (True, False)
            )
            if needed or has_holes:
                raise
            left_out[split] = str(error)
        else:
            splits |= {split: sequences} if sequences else {}
    if not splits:
        nothing = (
            f"found nothing of {dataset.name} in {', '.join(source.paths)}. {dataset.download}"
        )
        raise UserError(next(iter(left_out.values()), nothing))
    return splits, left_out


def prepare(
    dataset: Dataset, source: Source, data_dir: str = "", required: Collection[str] = ()
) -> Prepared:
    """The copy of `source` as it is now, built first if there is none."""
    (splits, left_out), labels = check_source(dataset, source, required), dataset.labels(source)
    fingerprint = _fingerprint(splits, labels, None if dataset.download else source.scenes)
    index = {
        split: [
            (sequence.name, [(f.name, bool(f.label), f.withheld) for f in sequence.frames])
            for sequence in sequences
        ]
        for split, sequences in splits.items()
    }
    metadata = {"labels": dataclasses.asdict(labels), "index": index, "left_out": left_out}
    contents = {"splits": splits, "labels": labels, "metadata": metadata}
    builder = _builder(dataset, data_dir, fingerprint, **contents)
    if not builder.is_prepared():
        builder.build()
    if dataset.download:
        latest = json.dumps({"fingerprint": fingerprint, "sources": source.paths})
        pointer = _pointer(dataset, data_dir)
        if not pointer.exists() or pointer.read_text() != latest:
            partial = pointer.with_suffix(".partial")
            partial.write_text(latest)
            partial.replace(pointer)
    return Prepared(dataset, builder)


class NoData(UserError):
    """A data set has neither a source nor a prepared copy."""


def require_data(datasets: Iterable[Dataset], source: Source, data_dir: str) -> None:
    """Says how to get each data set that has neither a source nor a prepared copy."""
    flag = f" --data_dir={data_dir}" if data_dir else ""
    advice = [
        f"{dataset.name} isn't prepared in {_root(data_dir)}. {dataset.download} Then run:\n"
        f"  python -m vps_jax.main prepare --dataset={dataset.name} --source=DOWNLOADS{flag}"
        for dataset in datasets
        if dataset.download and not source.paths and not _pointer(dataset, data_dir).exists()
    ]
    if advice:
        raise NoData("\n".join(advice))


def open_prepared(
    dataset: Dataset, source: Source, data_dir: str = "", required: Collection[str] = ()
) -> Prepared:
    """The copy of `source` or, without one, of whatever source was prepared last."""
    require_data([dataset], source, data_dir)
    if dataset.download and not source.paths:
        latest = json.loads(_pointer(dataset, data_dir).read_text())
        if not all(map(os.path.exists, latest["sources"])):
            builder = _builder(dataset, data_dir, latest["fingerprint"])
            if not builder.is_prepared():
                raise UserError(f"{builder.data_path} and its sources are gone. Run prepare again.")
            return Prepared(dataset, builder)
        source = Source()
        source.paths = latest["sources"]
    return prepare(dataset, source, data_dir, required)


def open_split(dataset: Dataset, source: Source, split: str, data_dir: str = "") -> Split:
    """A split to evaluate on: straight from `source` if there is one, or else as prepared."""
    if dataset.download and not source.paths:
        return open_prepared(dataset, source, data_dir).open(split)
    opened = dataset.open(source, split)
    dataset.require_images(opened.sequences)
    return opened
