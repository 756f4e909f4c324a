"""Keeps prepared copies of data sets in step with their sources.

A copy's folder is named by a fingerprint of the files that it was made from, so an edited source
never meets an old copy. `latest.json` names the copy to use when no source is given.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import filelock
from etils import epath

from vps_jax.datasets.base import SPLITS, Dataset, FrameSequence, Source, Split, SplitLeftOut
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.pipeline.record_reader import FORMAT_VERSION, READABLE_VERSIONS, Prepared, tfds_name
from vps_jax.runtime.progress import progress
from vps_jax.structures import LabelSpace

_LAST_FILE = "dataset_info.json"  # A copy without it isn't whole.
# Raise this when all readers give other content for the same source. One has `Dataset.revision`.
_READER_REVISION = 3


class Origin(NamedTuple):
    """Where a copy came from. `latest.json` holds that of the last one."""

    fingerprint: str
    sources: list[str]
    files: dict[str, int]  # The time of change of each file or zip that was read.
    listing: str  # Changes with any file under the sources, read or not.

    def source(self) -> Source:
        source = Source()
        source.paths = self.sources
        return source


class _Contents(NamedTuple):
    """What a source holds now."""

    labels: LabelSpace
    splits: dict[str, list[FrameSequence]]
    left_out: dict[str, str]
    notes: list[str]
    fingerprint: str


def data_root(data_dir: str) -> epath.Path:
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return epath.Path(data_dir or default).expanduser()


def _folder(dataset: Dataset, data_dir: str) -> epath.Path:
    return data_root(data_dir) / tfds_name(dataset.name)


def _origin_file(dataset: Dataset, data_dir: str) -> epath.Path:
    return _folder(dataset, data_dir) / "latest.json"


def last_origin(dataset: Dataset, data_dir: str) -> Origin | None:
    file = _origin_file(dataset, data_dir)
    return Origin(**json.loads(file.read_text())) if file.exists() else None


def _stored_copy(dataset: Dataset, data_dir: str, fingerprint: str) -> Prepared | None:
    """The whole copy with this fingerprint, in the newest format in which there is one."""
    for version in READABLE_VERSIONS:
        path = _folder(dataset, data_dir) / fingerprint / version
        if (path / _LAST_FILE).exists():
            return Prepared(path, dataset.download)
    return None


def _is_remote(data_dir: str) -> bool:
    return "://" in os.fspath(data_root(data_dir))


def _build(dataset: Dataset, data_dir: str, contents: _Contents, rebuild: bool) -> Prepared:
    """Writes a copy in today's format. One in an older format stays beside it."""
    # TFDS takes seconds to import, so it waits until the inputs have been checked.
    from vps_jax.pipeline.record_writer import RecordWriter

    target = _folder(dataset, data_dir) / contents.fingerprint / FORMAT_VERSION
    if not _is_remote(data_dir):
        # Of two commands that prepare one source at once, the second finds the first one's copy.
        with filelock.FileLock(os.fspath(target.parent.with_name(f".{contents.fingerprint}.lock"))):
            if rebuild:
                target.rmtree(missing_ok=True)
            if not (target / _LAST_FILE).exists():
                RecordWriter(dataset, *contents, data_root(data_dir)).write()
        return Prepared(target, dataset.download)
    # ArrayRecord can read a bucket but not write one, and a bucket can't rename a folder at once.
    with tempfile.TemporaryDirectory() as staging:
        writer = RecordWriter(dataset, *contents, staging)
        writer.write()
        target.mkdir(parents=True, exist_ok=True)
        (target / _LAST_FILE).unlink(missing_ok=True)
        files = sorted(writer.data_path.iterdir(), key=lambda file: file.name == _LAST_FILE)
        for file in progress(files, "upload"):
            file.copy(target / file.name, overwrite=True)
    return Prepared(target, dataset.download)


def _frame_files(
    splits: Mapping[str, list[FrameSequence]],
) -> Iterator[tuple[str, str, list[File]]]:
    for split, sequences in splits.items():
        for name, frames, *_ in sequences:
            for frame in frames:
                files = [file for file in (frame.image, *frame.label_files) if file]
                yield split, f"{name}/{frame.name}", files


def _survey(dataset: Dataset, source: Source, required: Collection[str] = ()) -> _Contents:
    (splits, left_out), labels = check_source(dataset, source, required), dataset.labels(source)
    scenes = None if dataset.download else source.scenes
    digest = hashlib.sha256(repr((_READER_REVISION + dataset.revision, labels, scenes)).encode())
    for split, name, files in _frame_files(splits):
        digest.update(repr((split, name, [(f.path, f.size, f.stamp) for f in files])).encode())
    return _Contents(labels, splits, left_out, dataset.notes(source), digest.hexdigest()[:16])


def _listing(dataset: Dataset, source: Source) -> str:
    return f"{_READER_REVISION + dataset.revision} {source.files.digest()}"


def _copy_if_untouched(
    dataset: Dataset, source: Source, data_dir: str, origin: Origin | None
) -> Prepared | None:
    """Spares an untouched source the survey, which for Waymo is a pass over every file."""
    if origin and origin.listing == _listing(dataset, source):
        return _stored_copy(dataset, data_dir, origin.fingerprint)
    return None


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
    dataset: Dataset,
    source: Source,
    data_dir: str = "",
    required: Collection[str] = (),
    rebuild: bool = False,
) -> Prepared:
    """The copy of `source` as it is now, built first if there is none or if `rebuild` is set."""
    if not rebuild:
        copy = _copy_if_untouched(dataset, source, data_dir, last_origin(dataset, data_dir))
        if copy and {*required} <= copy.metadata["index"].keys():
            return copy

    contents = _survey(dataset, source, required)
    copy = None if rebuild else _stored_copy(dataset, data_dir, contents.fingerprint)
    copy = copy or _build(dataset, data_dir, contents, rebuild)
    if dataset.download:
        used = (file for _, _, files in _frame_files(contents.splits) for file in files)
        stamps = source.files.stamps_on_disk(used)
        origin = Origin(contents.fingerprint, source.paths, stamps, _listing(dataset, source))
        file = _origin_file(dataset, data_dir)
        partial = file.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(json.dumps(origin._asdict()))
        partial.replace(file)
    return copy


def find_copy(
    dataset: Dataset, source: Source, data_dir: str, origin: Origin | None
) -> Prepared | None:
    """The copy of `source` as it is now, if there is one. Nothing is built or written.

    `origin` says when and how that source was prepared before, if it was.
    """
    if origin and not _is_edited_whole(dataset, origin, data_dir) and _cleared_away(origin.files):
        return _stored_copy(dataset, data_dir, origin.fingerprint)
    return _copy_if_untouched(dataset, source, data_dir, origin) or _stored_copy(
        dataset, data_dir, _survey(dataset, source).fingerprint
    )


class NoData(UserError):
    """A data set has neither a source nor a prepared copy."""


def require_data(datasets: Iterable[Dataset], source: Source, data_dir: str) -> None:
    """Says how to get each data set that has neither a source nor a prepared copy."""
    flag = f" --data_dir={data_dir}" if data_dir else ""
    advice = [
        f"{dataset.name} isn't prepared in {data_root(data_dir)}. {dataset.download} Then run:\n"
        f"  python -m vps_jax.main prepare --dataset={dataset.name} --source=DOWNLOADS{flag}"
        for dataset in datasets
        if dataset.download and not source.paths and not _origin_file(dataset, data_dir).exists()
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


def _is_edited_whole(dataset: Dataset, origin: Origin, data_dir: str) -> bool:
    """Whether the source still has all its splits, though a folder such as a video's is gone."""
    gone = [path for path in origin.files if not os.path.exists(path)]
    if not gone or any(path.lower().endswith(".zip") for path in gone):
        return False
    copy = _stored_copy(dataset, data_dir, origin.fingerprint)
    try:
        check_source(dataset, origin.source(), required=copy.metadata["index"] if copy else ())
    except UserError:
        return False
    return True


def open_prepared(
    dataset: Dataset, source: Source, data_dir: str = "", required: Collection[str] = ()
) -> Prepared:
    """The copy of `source` or, without one, of whatever source was prepared last."""
    require_data([dataset], source, data_dir)
    if dataset.download and not source.paths and (origin := last_origin(dataset, data_dir)):
        subject = f"{dataset.name} from {', '.join(origin.sources)}"
        if not _is_edited_whole(dataset, origin, data_dir) and _cleared_away(origin.files):
            copy = _stored_copy(dataset, data_dir, origin.fingerprint)
            if not copy:
                raise UserError(f"the copy of {subject} is gone, and so are its files.")
            print(f"Using {subject} as it was prepared, since files there are gone.")
            return copy
        print(f"Using {subject}.")
        source = origin.source()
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
