"""What a data set's reader gives: sequences of frames that are read when they are needed."""

import dataclasses
import functools
import itertools
import os
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.config.run_settings import SceneSettings
from vps_jax.errors import UserError, name_some
from vps_jax.formats import Destination, Masks, MaskSource, Writer, get_format
from vps_jax.formats.base import Origin
from vps_jax.formats.pairing import Key
from vps_jax.formats.reading import read_masks
from vps_jax.io.files import File, FileTree, split_paths
from vps_jax.io.images import decode_image
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import DEFAULT_RATE, LabelSpace, Panoptic

SPLITS = ("train", "val", "test")
_NO_ORIGIN = Origin()


@dataclasses.dataclass(frozen=True, slots=True)
class Frame:
    name: str  # What the benchmark's prediction files call it.
    image: File | None  # None if the source lacks it, which scoring allows.
    label: Callable[[], Panoptic] | None = None
    label_files: tuple[File, ...] = ()  # What `label` reads.
    withheld: bool = False  # The benchmark scores this frame, and keeps its label to itself.
    flow: Callable[[], np.ndarray] | None = None  # [H, W, 2] (dy, dx) to the frame before.
    coverage: Callable[[], np.ndarray] | None = None  # [H, W] uint8: cameras that see each pixel.
    hidden: Callable[[], np.ndarray] | None = None  # [H, W] bool: labelled, and out of sight.
    # In place of `label` for scoring, where the benchmark's scorer reads its files another way.
    scored_label: Callable[[], Panoptic] | None = None
    origin: Origin = _NO_ORIGIN  # What the labels' listing says of it.

    @property
    def scored(self) -> bool:
        return self.label is not None or self.withheld

    def read_image(self) -> np.ndarray:
        assert self.image is not None, "call require_images first"
        return self.image.decode(decode_image)

    def read_coverage(self) -> np.ndarray | None:
        return self.coverage() if self.coverage else None

    def read_label(self, image: np.ndarray) -> Panoptic | None:
        """The label, checked against the size of its `image`."""
        label = self.label and self.label()
        if label and label.slots.shape != image.shape[:2]:
            name = self.label_files[0].path if self.label_files else self.name
            sizes = [f"{shape[1]}×{shape[0]}" for shape in (label.slots.shape, image.shape)]
            raise UserError(f"{name} is {sizes[0]} pixels, and its image {sizes[1]}.")
        return label


def labelled_frame(
    name: str,
    image: File | None,
    label: File | None,
    decode: Callable[..., Panoptic],
    *args: Any,
    listing: File | None = None,
) -> Frame:
    """A frame whose label, if it has one, is `decode(content, *args)`. `listing` gave the args."""
    if label is None:
        return Frame(name, image)
    files = (label, listing) if listing else (label,)
    return Frame(name, image, functools.partial(label.decode, decode, *args), files)


class FrameSequence(NamedTuple):
    """Evenly spaced frames of one camera. Track ids hold within it. A still is one frame."""

    name: str
    frames: list[Frame]
    # Cameras of one recording share a scene, and then their frame times and track ids too.
    # A split lists them together, from left to right.
    scene: str = ""
    calibration: Calibration | None = None


def by_scene(sequences: Iterable[FrameSequence]) -> list[list[FrameSequence]]:
    """The cameras of each recording."""
    return [list(group) for _, group in itertools.groupby(sequences, lambda s: s.scene or s.name)]


def rig_of(cameras: list[FrameSequence]) -> list[Calibration] | None:
    return [camera.calibration for camera in cameras if camera.calibration] or None


class Source:
    """Where a data set comes from: folders and zips, or the generator's settings."""

    def __init__(self, paths: str = "", scenes: Mapping[str, Any] | None = None) -> None:
        self.paths = [os.path.abspath(os.path.expanduser(path)) for path in split_paths(paths)]
        self.scenes = dict(sorted((scenes or SceneSettings().to_dict()).items()))
        self._kept: dict[Any, Any] = {}

    def once[T](self, read: Callable[[Self], T]) -> T:
        """`read(self)`, kept for the next call."""
        if read not in self._kept:
            self._kept[read] = read(self)
        return self._kept[read]

    @functools.cached_property
    def files(self) -> FileTree:
        return FileTree(self.paths)


class SplitLeftOut(UserError):
    """A reader's reason why the source's files of a split are of no use. Others may still be."""


class Split(NamedTuple):
    labels: LabelSpace
    sequences: list[FrameSequence]


class Dataset(NamedTuple):
    name: str
    labels: Callable[[Source], LabelSpace]
    read: Callable[[Source, str], list[FrameSequence]]  # Empty for a split that the source lacks.
    protocol: ScoringProtocol
    download: str  # What to fetch, as a sentence. Empty for generated data.
    submission: str = "step"  # The format of its prediction files, by its name in FORMATS.
    spacing: int = 1  # Video frames from one of its frames to the next.
    rate: float = DEFAULT_RATE  # Its frames a second.
    clip_in_name: bool = False  # Whether a frame's name begins with its sequence's, and _.
    stills: str = ""  # The data set that image stages train on instead.
    image_advice: str = ""  # Said when images are missing.
    # From DeepLab2's train ids to classes, where they differ.
    train_ids: Mapping[int, int] | None = None
    # What its TFDS builder tells its users. The citation is BibTeX.
    description: str = ""
    citation: str = ""
    homepage: str = ""
    # Sentences on how a source was understood.
    notes: Callable[[Source], list[str]] = lambda source: []
    revision: int = 0  # Raised when its reader gives other content for the same source.
    # From the split that was named, if any: other sequences for `score` to read, or none.
    whole: Callable[[Source, str | None], list[FrameSequence]] | None = None
    # Names by class number, for results that bring no list. By default its classes' own numbers.
    categories: Mapping[int, str] | None = None
    own_classes: bool = False  # Whether it is a user's; see `MaskSource.own_classes`.
    open_ended: bool = (
        False  # Whether its labels leave out a sequence's last frames if they're empty.
    )

    def open(self, source: Source, split: str) -> Split:
        if source.paths and not self.download:
            raise UserError(
                f"{self.name} is generated, so {source.paths[0]} wouldn't be read. "
                "Name that data set too, with --dataset or --config.data.name."
            )
        sequences = self.read(source, split)
        if not sequences:
            raise UserError(
                f"found no {split} split of {self.name} in {source.files}. {self.download}"
            )
        return Split(self.labels(source), sequences)

    def require_images(self, sequences: Iterable[FrameSequence]) -> None:
        missing = [f"{s.name}/{f.name}" for s in sequences for f in s.frames if f.image is None]
        if missing:
            advice = self.image_advice or self.download
            raise UserError(f"{self.name} has no image for {name_some(missing, 3)}. {advice}")


def read_predictions(path: str, dataset: Dataset, split: Split, format_spec: str = "") -> Masks:
    """Anyone's predictions, paired one to one with the split's labelled frames.

    `format_spec` is FORMAT[:train_ids|:label_ids], and what it leaves out is recognised. For a
    split without sequences, the files say which frames there are.
    """
    format_name, _, numbering = format_spec.partition(":")
    scenes: dict[str, dict[str, list[str]]] = {}
    for sequence in split.sequences:
        cameras = scenes.setdefault(sequence.scene or sequence.name, {})
        cameras[sequence.name] = [frame.name for frame in sequence.frames]
    labels, origins = split.labels, _origins(split)
    readers = {(s.name, f.name): f.label for s in split.sequences for f in s.frames if f.label}
    numbers = dict(zip(labels.file_ids, labels.names))
    listed = next((origin.categories for origin in origins.values() if origin.categories), None)
    source = MaskSource(
        FileTree([path]),
        labels,
        wanted=list(readers),
        scenes=scenes,
        benchmark_format=dataset.submission,
        clip_in_name=dataset.clip_in_name,
        train_ids=dataset.train_ids,
        format=format_name,
        numbering=numbering,
        origins=origins,
        categories=listed or dataset.categories or numbers,
        size_of=lambda key: readers[key]().slots.shape if key in readers else None,  # type: ignore[arg-type,return-value]
        open_ended=dataset.open_ended,
        own_classes=dataset.own_classes,
    )
    return read_masks(source)


def _origins(split: Split) -> dict[Key, Origin]:
    return {
        (sequence.name, frame.name): (
            frame.origin._replace(position=index) if frame.origin.position is None else frame.origin
        )
        for sequence in split.sequences
        for index, frame in enumerate(sequence.frames)
    }


def submission_writer(
    folder: pathlib.Path,
    dataset: Dataset,
    split: Split,
    split_name: str,
    details: str | None = None,
    format_name: str | None = None,
) -> Writer:
    """Writes the split's predictions: by default as the benchmark's scorer or server takes them."""
    frames = [(s.name, frame.name) for s in split.sequences for frame in s.frames if frame.scored]
    destination = Destination(folder, split.labels, split_name, frames, details, _origins(split))
    return get_format(format_name or dataset.submission).writer(destination)
