"""Importing this module registers a TFDS builder for every data set, plug-ins' included.

Each is named `vps_jax_NAME`, and also `NAME` unless TFDS has a data set of that name already. A
builder shares its prepared copies with the `prepare` command, and shows them as sequences.
"""

import functools
import os
import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from etils import epath

from vps_jax.datasets import DATASETS
from vps_jax.datasets.base import SPLITS, Dataset, Source
from vps_jax.errors import UserError, choose
from vps_jax.pipeline import prepared
from vps_jax.pipeline.dataset_info import describe
from vps_jax.pipeline.record_reader import FORMAT_VERSION, Prepared, tfds_name
from vps_jax.pipeline.sequence_view import SequenceSource, sequence_features
from vps_jax.structures import LabelSpace

_DECODED = tfds.decode.DeserializeMethod.DESERIALIZE_AND_DECODE


class _DownloadInstructions:
    """Looked up on use, so that a plug-in is imported only when its builder is wanted."""

    def __get__(self, instance: object, owner: type[SequenceBuilder]) -> str | None:
        return (DATASETS[owner.dataset_name].download or None) if owner.dataset_name else None


class SequenceBuilder(tfds.core.DatasetBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of frame sequences with panoptic labels, for `tfds.data_source`."""

    VERSION = tfds.core.Version(FORMAT_VERSION)
    RELEASE_NOTES: ClassVar = {FORMAT_VERSION: "An example is a sequence of decoded frames."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = _DownloadInstructions()
    dataset_name: ClassVar[str] = ""  # Its key in DATASETS.

    def __init__(
        self,
        *,
        data_dir: epath.PathLike | None = None,
        config: None = None,
        version: str | None = None,
        file_format: str | tfds.core.FileFormat | None = None,
        scenes: Mapping[str, Any] | None = None,
    ) -> None:
        """`scenes` is for generated data, and changes fields of `config.data.synthetic`."""
        self._dataset: Dataset = DATASETS[self.dataset_name]
        self._root = os.fspath(prepared.data_root(os.fspath(data_dir or "")))
        if config is not None:
            raise UserError(f"{self.name} has no config or copy named {config!r} in {self._root}.")
        _check_file_format(file_format)
        self._scenes = Source().scenes
        for field in scenes or {}:
            choose("field of scenes", field, self._scenes)
        self._scenes |= scenes or {}
        self._origin: prepared.Origin | None = None  # Of the source that this builder prepared.
        # TFDS would load the info that lies in a copy's folder, which describes frame records.
        self._copy = None
        super().__init__(data_dir=self._root, version=version)
        self._forget_copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """The classes are made at import, under names that `pickle` can't look up."""
        return _restore, (self.name, self._root, self._scenes, self._origin)

    def _current_origin(self) -> prepared.Origin | None:
        """The last source that was prepared, unless this builder has prepared another."""
        own, last = self._origin, prepared.last_origin(self._dataset, self._root)
        return last if not own or (last and last.sources == own.sources) else own

    @functools.cached_property
    def _copy(self) -> Prepared | None:
        """The copy of the source as it is now, if there is one."""
        origin = self._current_origin()
        if self._dataset.download and not origin:
            return None
        source = origin.source() if origin else Source(scenes=self._scenes)
        try:
            return prepared.find_copy(self._dataset, source, self._root, origin)
        except UserError:  # The source is broken now. `download_and_prepare` says how.
            return None

    def _forget_copy(self) -> None:
        """Makes the next use look at the source again."""
        for cached in "_copy", "info":
            self.__dict__.pop(cached, None)

    @property
    def data_dir(self) -> str:
        """The folder of the frame records, once there are any."""
        return os.fspath(self._copy.path) if self._copy else super().data_dir

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """TFDS would keep the first info for ever, but this one depends on the copy."""
        return self._info()

    def _info(self) -> tfds.core.DatasetInfo:
        labels = self._copy.labels if self._copy else _fixed_labels(self._dataset)
        metadata: dict[str, Any] = {"frames_per_second": self._dataset.rate}
        if labels:
            metadata |= {"names": labels.names, "is_thing": labels.is_thing}
            metadata |= {"colors": labels.colors}
        info = describe(self._dataset, self, sequence_features(labels), metadata)
        if self._copy:
            records = self._copy.records_builder.info.splits
            splits = [
                tfds.core.SplitInfo(split, [len(sequences)], records[split].num_bytes)
                for split, sequences in self._copy.metadata["index"].items()
            ]
            info.set_splits(tfds.core.SplitDict(splits))
        return info

    def is_prepared(self) -> bool:
        """Whether there is a copy, and its source hasn't been edited since."""
        # After a yes, `tfds.data_source` drops its `manual_dir` unread, and would return the copy
        # of another folder. After a no it calls `download_and_prepare`, which reuses what it can.
        if sys._getframe(1).f_globals.get("__name__") == tfds.data_source.__module__:
            return False
        self._forget_copy()
        return self._copy is not None

    def download_and_prepare(
        self,
        *,
        download_dir: epath.PathLike | None = None,
        download_config: tfds.download.DownloadConfig | None = None,
        file_format: str | tfds.core.FileFormat | None = None,
    ) -> None:
        """Prepares the files in `download_config.manual_dir`, unless they have a copy already.

        Without a `manual_dir`, the source is the one that was prepared last or, failing that,
        TFDS's `downloads/manual`. Nothing is ever downloaded.
        """
        _check_file_format(file_format)
        config = download_config or tfds.download.DownloadConfig()
        if config.max_examples_per_split is not None:
            raise UserError("a copy is always whole. Read a part of it with split='train[:10]'.")
        rebuild = config.download_mode.overwrite_dataset
        if self._dataset.download:
            downloads = download_dir or self.data_dir_root / "downloads"
            self._prepare_downloads(config.manual_dir, os.path.join(downloads, "manual"), rebuild)
        else:
            source = Source(scenes=self._scenes)
            prepared.prepare(self._dataset, source, self._root, rebuild=rebuild)
        self._forget_copy()

    def _prepare_downloads(
        self, manual_dir: epath.PathLike | None, default_dir: str, rebuild: bool
    ) -> None:
        dataset, origin = self._dataset, self._current_origin()
        if origin and not manual_dir:
            source = origin.source()
        else:
            source = Source(os.fspath(manual_dir or default_dir))
        has_files = any(map(_holds_files, source.paths))
        # Files in a `manual_dir` always count as the source. Otherwise the copy may be all that is
        # left, as people delete their downloads to free the disk.
        may_reuse = origin and origin.sources == source.paths and not (manual_dir and has_files)
        if may_reuse and not rebuild and prepared.find_copy(dataset, source, self._root, origin):
            self._origin = origin
        elif has_files:
            prepared.prepare(dataset, source, self._root, rebuild=rebuild)
            self._origin = prepared.last_origin(dataset, self._root)
        else:
            raise prepared.NoData(
                f"{dataset.name} can't be downloaded for you, and {', '.join(source.paths)} is "
                f"missing or empty. {dataset.download} Put the files there, or name their folder "
                "with tfds.download.DownloadConfig(manual_dir=...)."
            )

    def as_data_source(
        self,
        split: Any = None,
        *,
        decoders: Any = None,
        deserialize_method: tfds.decode.DeserializeMethod = _DECODED,
        file_format: str | tfds.core.FileFormat | None = None,
    ) -> Any:
        """The sequences of `split`, which may be sliced, added up, a list or a dict, as in TFDS."""
        _check_file_format(file_format)
        if deserialize_method != _DECODED:
            raise UserError(
                "a sequence is a view, and has no serialised form. The frame records have one: "
                "tfds.builder_from_directory(builder.data_dir) reads them."
            )
        if not self.is_prepared():
            raise prepared.NoData(
                f"{self.name} isn't prepared in {self._root}, or its source has changed since. "
                "Call download_and_prepare(), or pass download=True to tfds.data_source."
            )
        return self._sources({s: s for s in self.info.splits} if split is None else split, decoders)

    def _sources(self, split: Any, decoders: Any) -> Any:
        if isinstance(split, Mapping):
            return {key: self._sources(part, decoders) for key, part in split.items()}
        if isinstance(split, list | tuple):
            return type(split)(self._sources(part, decoders) for part in split)
        assert self._copy is not None
        if split in SPLITS:
            self._copy.require_split(split)
        sequences = []
        for part in tfds.core.splits.AbstractSplit.from_spec(split).to_absolute(self.info.splits):
            sequences += self._copy.open(str(part.splitname)).sequences[part.from_ : part.to]
        return SequenceSource(sequences, self.info, split, decoders)

    def as_dataset(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"{self.name} is stored in ArrayRecord, which tf.data doesn't read. Use "
            "tfds.data_source instead of tfds.load, or as_data_source instead of as_dataset."
        )

    # TFDS requires these two, and calls them only from the public methods replaced above.
    _as_dataset = as_dataset
    _download_and_prepare = download_and_prepare


def _check_file_format(file_format: str | tfds.core.FileFormat | None) -> None:
    if file_format not in (None, "array_record", tfds.core.FileFormat.ARRAY_RECORD):
        raise UserError(f"copies are stored as array_record, not as {file_format}.")


def _holds_files(path: str) -> bool:
    return bool(os.listdir(path)) if os.path.isdir(path) else os.path.exists(path)


def _fixed_labels(dataset: Dataset) -> LabelSpace | None:
    """The classes, unless the data set reads them from its downloads."""
    try:
        return dataset.labels(Source())
    except Exception:  # A plug-in that looks for its class list in no files can raise anything.
        return None


def _restore(
    name: str, data_dir: str, scenes: Mapping[str, Any], origin: prepared.Origin | None
) -> SequenceBuilder:
    builder = tfds.builder_cls(name)(data_dir=data_dir, scenes=scenes)
    builder._origin = origin
    return builder


def _register() -> list[type[SequenceBuilder]]:
    """Defining a builder's class registers it. Gives those that are named `vps_jax_NAME`."""

    def define(name: str, dataset_name: str) -> type[SequenceBuilder]:
        fields = {"name": name, "dataset_name": dataset_name, "__module__": __name__}
        return type(name, (SequenceBuilder,), fields)

    builders = [define(tfds_name(name), name) for name in DATASETS]
    # The list of community data sets is on the network, and their names all have a prefix.
    taken = tfds.list_builders(with_community_datasets=False)
    for name in DATASETS:
        if name not in taken:
            define(name, name)
    return builders


BUILDERS = _register()
