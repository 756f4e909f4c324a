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
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from vps_jax.cameras.calibration import Calibration
from vps_jax.datasets.base import SPLITS, Dataset, Frame, FrameSequence, Source, Split, SplitLeftOut
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.io.images import decode_values
from vps_jax.runtime.progress import progress
from vps_jax.structures import LabelSpace, Panoptic

FORMAT_VERSION = "1.0.0"
_LAST_FILE = "dataset_info.json"  # A copy without it isn't whole.
# Raise this when a reader or the generator gives other content for the same source.
_READER_REVISION = 3


class Prepared:
    """A prepared copy, with the same sequences as its source gave."""

    def __init__(self, dataset: Dataset, builder: Any) -> None:
        self.dataset = dataset
        self.path = builder.data_path
        self.metadata = builder.info.metadata
        self.labels = LabelSpace.from_json(self.metadata["labels"])
        self.checksum = self.metadata["checksums"].get("train")  # Of the content, wherever it lies.
        records = functools.cache(builder.as_data_source)
        # A frame's image and its label are asked for one after the other.
        self._record = functools.lru_cache(maxsize=16)(lambda split, number: records(split)[number])

    def open(self, split: str) -> Split:
        if split not in self.metadata["index"]:
            reason = self.metadata["left_out"].get(split, self.dataset.download)
            raise UserError(f"{self.path} has no {split} split. {reason}")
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

    def _image(self, split: str, number: int) -> bytes:
        record = self._record(split, number)
        if record["image_in"]:
            split, _, other = record["image_in"].decode().partition("/")
            record = self._record(split, int(other))
        return record["image"]

    def _coverage(self, split: str, number: int) -> np.ndarray:
        return decode_values(self._record(split, number)["coverage"])

    def _label(self, split: str, number: int) -> Panoptic:
        record = self._record(split, number)
        classes, ids = (np.asarray(record[key], np.int32) for key in ("classes", "track_ids"))
        return Panoptic(decode_values(record["slots"]), classes, ids, np.ones(len(ids), np.float32))


def _root(data_dir: str) -> epath.Path:
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return epath.Path(data_dir or default).expanduser()


def tfds_name(dataset: Dataset) -> str:
    """TFDS has data sets of its own under some of our names."""
    return f"vps_jax_{dataset.name}"


def _folder(dataset: Dataset, data_dir: str) -> epath.Path:
    return _root(data_dir) / tfds_name(dataset)


def _pointer(dataset: Dataset, data_dir: str) -> epath.Path:
    return _folder(dataset, data_dir) / "latest.json"


def _is_whole(dataset: Dataset, data_dir: str, fingerprint: str) -> bool:
    return (_folder(dataset, data_dir) / fingerprint / FORMAT_VERSION / _LAST_FILE).exists()


def _is_remote(data_dir: str) -> bool:
    return "://" in os.fspath(_root(data_dir))


def _builder(dataset: Dataset, data_dir: str, fingerprint: str, **contents: Any) -> Any:
    # TFDS takes seconds to import, so it waits until the inputs have been checked.
    from vps_jax.pipeline.builder import builder_class

    builder = builder_class(tfds_name(dataset), FORMAT_VERSION)
    return builder.named(fingerprint, _root(data_dir), **contents)


def _build(dataset: Dataset, data_dir: str, fingerprint: str, **contents: Any) -> None:
    if not _is_remote(data_dir):
        _builder(dataset, data_dir, fingerprint, **contents).build()
        return
    # ArrayRecord can read a bucket but not write one, and a bucket can't rename a folder at once.
    with tempfile.TemporaryDirectory() as staging:
        builder = _builder(dataset, staging, fingerprint, **contents)
        builder.build()
        target = _folder(dataset, data_dir) / fingerprint / FORMAT_VERSION
        target.mkdir(parents=True, exist_ok=True)
        files = sorted(builder.data_path.iterdir(), key=lambda file: file.name == _LAST_FILE)
        for file in progress(files, "upload"):
            file.copy(target / file.name, overwrite=True)


def _frame_files(
    splits: Mapping[str, list[FrameSequence]],
) -> Iterator[tuple[str, str, list[File]]]:
    for split, sequences in splits.items():
        for name, frames, *_ in sequences:
            for frame in frames:
                files = [file for file in (frame.image, *frame.label_files) if file]
                yield split, f"{name}/{frame.name}", files


def _fingerprint(splits: Mapping[str, list[FrameSequence]], *settings: Any) -> str:
    digest = hashlib.sha256(repr((_READER_REVISION, *settings)).encode())
    for split, name, files in _frame_files(splits):
        digest.update(repr((split, name, [(f.path, f.size, f.stamp) for f in files])).encode())
    return digest.hexdigest()[:16]


def check_source(
    dataset: Dataset, source: Source, required: Collection[str] = ()
) -> tuple[dict[str, list[FrameSequence]], dict[str, str]]:
    """The splits that the source holds whole, and why others are left out. Decodes no frame.

    A split that wasn't downloaded is left out, unless `required`. One with holes is an error.
    """
    splits: dict[str, list[FrameSequence]] = {}
    left_out = {}
    for split in SPLITS:
        needed = split in required
        try:
            sequences = (
                dataset.open(source, split).sequences if needed else dataset.read(source, split)
            )
        except SplitLeftOut as reason:
            if needed:
                raise
            left_out[split] = str(reason)
            continue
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
    pointer = _pointer(dataset, data_dir)
    listing = f"{_READER_REVISION} {source.files.digest()}"
    # Reading Waymo's index takes a pass over every file, so an untouched source is spared that.
    last = json.loads(pointer.read_text()) if pointer.exists() else {}
    if last.get("listing") == listing and _is_whole(dataset, data_dir, last["fingerprint"]):
        copy = Prepared(dataset, _builder(dataset, data_dir, last["fingerprint"]))
        if {*required} <= copy.metadata["index"].keys():
            return copy

    (splits, left_out), labels = check_source(dataset, source, required), dataset.labels(source)
    fingerprint = _fingerprint(splits, labels, None if dataset.download else source.scenes)
    index = {
        split: [
            (name, [(f.name, bool(f.label), f.withheld, bool(f.coverage)) for f in frames], *camera)
            for name, frames, *camera in sequences
        ]
        for split, sequences in splits.items()
    }
    metadata = {"labels": dataclasses.asdict(labels), "index": index, "left_out": left_out}
    if not _is_whole(dataset, data_dir, fingerprint):
        _build(dataset, data_dir, fingerprint, splits=splits, labels=labels, metadata=metadata)
    if dataset.download:
        used = (file for _, _, files in _frame_files(splits) for file in files)
        stamps = source.files.stamps_on_disk(used)
        latest = {"fingerprint": fingerprint, "sources": source.paths, "files": stamps}
        partial = pointer.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(json.dumps(latest | {"listing": listing}))
        partial.replace(pointer)
    return Prepared(dataset, _builder(dataset, data_dir, fingerprint))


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


def _cleared_away(stamps: Mapping[str, int]) -> bool:
    """Whether zips or whole folders of a source were deleted, as people do to free the disk.

    A single file that has gone from its folder is an edit, like a file that has changed.
    """
    gone = {path for path in stamps if not os.path.exists(path)}
    cleared = {
        p for p in gone if p.lower().endswith(".zip") or not os.path.isdir(os.path.dirname(p))
    }
    edited = sorted(gone - cleared)
    edited += [path for path in stamps if path not in gone and File.at(path).stamp != stamps[path]]
    if cleared and edited:
        raise UserError(
            f"{edited[0]} has changed since it was prepared, and {min(cleared)} is gone. "
            "Prepare again, from a whole source."
        )
    return bool(cleared)


def open_prepared(
    dataset: Dataset, source: Source, data_dir: str = "", required: Collection[str] = ()
) -> Prepared:
    """The copy of `source` or, without one, of whatever source was prepared last."""
    require_data([dataset], source, data_dir)
    if dataset.download and not source.paths:
        latest = json.loads(_pointer(dataset, data_dir).read_text())
        origin = f"{dataset.name} from {', '.join(latest['sources'])}"
        if _cleared_away(latest["files"]):
            if not _is_whole(dataset, data_dir, latest["fingerprint"]):
                raise UserError(f"the copy of {origin} is gone, and so are its files.")
            print(f"Using {origin} as it was prepared, since files there are gone.")
            return Prepared(dataset, _builder(dataset, data_dir, latest["fingerprint"]))
        print(f"Using {origin}.")
        source = Source()
        source.paths = latest["sources"]
    return prepare(dataset, source, data_dir, required)


def open_split(
    dataset: Dataset, source: Source, split: str, data_dir: str = "", checksum: str | None = None
) -> Split:
    """A split to evaluate on: straight from `source` if there is one, or else as prepared.

    With a `checksum`, the prepared copy must be of the data that a model was trained on.
    """
    if dataset.download and not source.paths:
        copy = open_prepared(dataset, source, data_dir)
        if checksum not in (None, copy.checksum):
            raise UserError(
                f"the {dataset.name} that was prepared last isn't what this model was trained on. "
                f"Give --source, or --dataset={dataset.name} to score on it all the same."
            )
        return copy.open(split)
    opened = dataset.open(source, split)
    dataset.require_images(opened.sequences)
    return opened
