"""What a format is: a way to recognise files, to read masks from them, and to write them."""

import array
import collections
import contextlib
import dataclasses
import functools
import os
import pathlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from vps_jax.errors import UserError
from vps_jax.formats.pairing import Key, Pairing, frame_numbers, is_still, keys_of_files
from vps_jax.formats.splits import split_named, split_of_path
from vps_jax.io.files import File, FileTree, same_content, search_path, write_atomically
from vps_jax.io.json_files import parse_json
from vps_jax.structures import LabelSpace, Panoptic, Size

Reader = Callable[[], Panoptic]  # Decodes one frame. It may be called again, and from any thread.
_WRAPPERS = ("panoptic_maps", "pan_pred", "raw_panoptic")


class Origin(NamedTuple):
    """What is known of a frame beside its mask. Listings refer to frames by these."""

    image: str = ""  # Its image's path, as the labels give it.
    position: int | None = None  # In its video, from 0.
    image_id: int | str | None = None
    video_id: int | str | None = None
    categories: Mapping[int, str] = {}  # The classes' names, by the numbers of its listing.
    file: File | None = None  # That holds its label.
    objects: File | None = None  # That holds its objects, if `file` has only classes.
    offset: int = 0  # What a CVAT project adds to its position to name its image.


def numbers_of(names: Sequence[str], origins: Sequence[Origin], numbered: str) -> list[int]:
    """`frame_numbers` for frames with origins. A project's names don't count within one video."""
    if numbered == "positions" and any(origin.offset for origin in origins):
        return [origin.position or 0 for origin in origins]
    return frame_numbers(names, [origin.position for origin in origins], numbered)


def _pack_polygons(entry: dict[str, Any]) -> dict[str, Any]:
    """As Python's lists of floats, a large COCO file's polygons would take five times its size."""
    if isinstance(polygons := entry.get("segmentation"), list):
        with contextlib.suppress(TypeError, OverflowError):  # The format's reader reports those.
            entry["segmentation"] = [array.array("d", polygon) for polygon in polygons]
    return entry


@dataclasses.dataclass
class MaskSource:
    """The files to read, and what the caller knows about them."""

    tree: FileTree
    labels: LabelSpace
    # The frames that must have a mask, in order. If there are none, the files say which exist.
    wanted: Sequence[Key] = ()
    # The names of all the truth's frames, labelled or not, by scene and then by sequence.
    scenes: Mapping[str, Mapping[str, Sequence[str]]] = dataclasses.field(default_factory=dict)
    benchmark_format: str = ""  # The format that the data set's own scorer takes.
    clip_in_name: bool = False  # Whether a frame's name begins with its sequence's, and _.
    train_ids: Mapping[int, int] | None = None  # DeepLab2's class numbers, where they differ.
    format: str = ""  # The format's name, once the user has given it or it has been recognised.
    numbering: str = ""  # train_ids or label_ids, if the user has said which.
    subfolder: str = ""  # If set, the absolute path of the only part of the tree that counts.
    ignored: tuple[File, ...] = ()  # Files that belong to something else.
    # Whether these are labels. If so, they have splits, crowds and unlabelled frames.
    is_truth: bool = False
    origins: Mapping[Key, Origin] = dataclasses.field(
        default_factory=dict
    )  # Of the truth's frames.
    # For files that number their classes and bring no list: the names, by those numbers.
    categories: Mapping[int, str] = dataclasses.field(default_factory=dict)
    size_of: Callable[[Key], Size | None] | None = None  # For files that don't give a frame's size.
    open_ended: bool = False  # Whether a sequence may go on past the truth's last frame.
    own_classes: bool = False  # Whether the classes are a user's, whose PNGs may be of any kind.
    # What classes.json says beside the classes; see `categories.ClassList`.
    palette: str = ""
    empty_frames: str = ""
    _kept: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False)

    def once[T](self, parse: Callable[[Self], T]) -> T:
        """`parse(self)`, kept for the next call."""
        if parse not in self._kept:
            self._kept[parse] = parse(self)
        return self._kept[parse]

    @property
    def path(self) -> str:
        """The folder or zip that holds the files."""
        return self.subfolder or self.tree.sources[0]

    def find(self, pattern: str) -> dict[Any, File]:
        """The files whose paths end in a regular expression, by the text of its groups."""
        if self.subfolder:
            start = f"{self.subfolder}/".replace(".zip/", "/").removeprefix("/")
            pattern = f"(?={re.escape(start)})(?:.*?/)??{pattern}"
        found = self.tree.find(pattern)
        ignored = {file.path for file in self.ignored}
        return {key: file for key, file in found.items() if file.path not in ignored}

    def find_listings(self, suffix: str) -> list[File]:
        """The files with this suffix, without those in a zip that also lie unpacked."""
        files = list(self.find(rf"(.+){suffix}").values())
        unpacked = collections.defaultdict(list)
        for file in filter(self.tree.is_on_disk, files):
            unpacked[os.path.basename(file.path), file.size].append(file)
        return [
            file
            for file in files
            if self.tree.is_on_disk(file)
            or not any(
                same_content(x, file) for x in unpacked[os.path.basename(file.path), file.size]
            )
        ]

    @functools.cached_property
    def json_files(self) -> list[tuple[File, Any]]:
        """Each JSON file with its content, parsed once for all the formats that look at it."""
        files = self.find_listings(r"\.json")
        return [(file, file.decode(parse_json, _pack_polygons)) for file in files]

    def pairing(self, files: Iterable[File], suffix: str, wrapper: str = "") -> Pairing:
        """The wanted frames or, without any, those that these SEQUENCE/FRAME files name.

        `wrapper` is a folder that lies around the sequences, and is no part of their names.
        """
        paths = (self._frame_path(file, wrapper) for file in files)
        keys = self.wanted or keys_of_files(paths, self.clip_in_name)
        if not keys:
            raise UserError(f"{self.path} holds no {suffix} predictions.")
        return Pairing(keys)

    def path_to_pair(self, file: File, wrapper: str = "") -> str:
        """For `pairing`. The truth's sequence may be named by any of the file's folders."""
        return file.path if self.wanted else self._frame_path(file, wrapper)

    def _frame_path(self, file: File, wrapper: str = "") -> str:
        """[SPLIT/]SEQUENCE/NAME. A file in no sequence's folder takes the one that it is in."""
        path = self.name_of(file) if self.subfolder else self.tree.inner_path(file)
        *folders, name = path.split("/")
        outer = [i for i, x in enumerate(folders) if x in (wrapper, *_WRAPPERS) or split_named(x)]
        inner = folders[outer[-1] + 1 :] if outer else folders
        inner = inner or [os.path.basename(os.path.dirname(search_path(file)))]
        split = split_of_path("/".join(folders)) if self.is_truth else ""
        return "/".join(filter(None, (split, *inner, name)))

    def name_of(self, file: File) -> str:
        """The file's path within the source, with a zip counted as a folder."""
        return os.path.relpath(file.path, self.path).replace(".zip/", "/")


class Destination(NamedTuple):
    """Where to write, and what is known beforehand."""

    folder: pathlib.Path
    labels: LabelSpace
    split: str = ""  # Set if the files are a submission for this split of a benchmark.
    frames: Sequence[Key] = ()  # The frames that will come. Empty if unknown, as for a video.
    details: str | None = None  # A JSON file that describes the entry to a benchmark's server.
    origins: Mapping[Key, Origin] = {}  # Of those frames, where they are known.
    is_truth: bool = False  # If so, void is a region to ignore. In results it is only left out.

    def origin(self, sequence: str, frame: str) -> Origin:
        return self.origins.get((sequence, frame), Origin())


class Writer:
    """Writes masks a frame at a time. Videos may be long, so it shouldn't hold on to frames."""

    takes_details = False
    thread_safe = False  # Whether frames may come in any order, from several threads at once.

    def __init__(self, destination: Destination) -> None:
        if destination.details and not self.takes_details:
            raise UserError("--details is for Waymo's submissions, and this isn't one.")
        self.destination = destination
        self._lengths = collections.Counter(sequence for sequence, _ in destination.frames)

    def is_still(self, sequence: str, frame: str) -> bool:
        """One of a video's frames may have the video's name too, as in 0001/0001.jpg."""
        return is_still(sequence, frame) and self._lengths[sequence] < 2

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        """Each sequence's frames come in order. Those of a rig's cameras are interleaved."""
        raise NotImplementedError

    def finish(self) -> None:
        """Writes what lists the frames. It comes last, so a broken-off submission has none."""

    def path_of(self, name: str) -> pathlib.Path:
        """From a path within the destination. One that leads out of it is refused."""
        if ".." in name.split("/") or name.startswith("/"):
            raise UserError(f"{name} would lie outside {self.destination.folder}.")
        return self.destination.folder / name

    def save(self, name: str, content: bytes | str) -> None:
        """Writes one whole file, by its path within the destination."""
        write_atomically(self.path_of(name), content)

    def save_pieces(self, name: str, pieces: Iterable[str]) -> pathlib.Path:
        """As `save`, for text that may not fit in memory."""
        path = self.path_of(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with (partial := path.with_name(f".{path.name}.partial")).open("wb") as file:
            file.writelines(piece.encode() for piece in pieces)
        return partial.replace(path)


class Masks(NamedTuple):
    """What a format has found. Pixels are decoded only when a frame's reader is called."""

    frames: dict[Key, Reader]  # In order.
    ids_span_classes: bool = False  # Whether an id alone names an object, whatever its class.
    numbering: str = ""  # train_ids or label_ids, for formats that may hold either.
    # Writes new masks for these frames under the names, and with the class numbers and other
    # fields, that they came with. Without it, `track` uses the format's own writer.
    rewriter: Callable[[Destination], Writer] | None = None
    format: str = ""  # The format's name, which `Format.read_all` fills in.
    origins: Mapping[Key, Origin] = {}
    # The sequences whose ids hold within a frame alone, so that their frames are only stills.
    untracked: Collection[str] = ()
    # If the frames have only numbers: whether those count from a video's start, or are its images'.
    numbered: Literal["", "positions", "names"] = ""
    notes: Sequence[str] = ()  # Sentences on how the files were understood.

    @property
    def format_spec(self) -> str:
        """As `--format` would name these files."""
        return f"{self.format}:{self.numbering}" if self.numbering else self.format


class Holds(NamedTuple):
    """What a format can store. `convert` says what is lost."""

    stuff: bool = True
    void: bool = True
    crowds: bool = True
    scores: bool = False
    shared_ids: bool = True  # One track id in two classes.
    names: bool = True  # Frames' names. If not, it numbers them, and can't mark one unlabelled.


@dataclasses.dataclass(frozen=True)
class Format:
    """An entry of `FORMATS`. `file_per_frame` makes one from a decoder and an encoder."""

    read: Callable[[MaskSource], Masks] | None  # None for a format that holds no masks.
    writer: Callable[[Destination], Writer]
    # Whether the files are in this format. Without it, the format is read only when it is named.
    recognise: Callable[[MaskSource], bool] | None = None
    # The files' own list of classes, if they have one. `source.labels` isn't known yet.
    classes: Callable[[MaskSource], LabelSpace | None] | None = None
    holds: Holds = Holds()  # noqa: RUF009
    # Whether shapes are all that it labels, so that the rest of a frame is background.
    needs_background: Callable[[MaskSource], bool] = lambda source: False

    def read_all(self, source: MaskSource) -> Masks:
        """Calls `read`, and checks that it has found exactly the wanted frames."""
        if self.read is None:
            raise UserError(
                f"{source.path}: the {source.format} format has boxes and no masks, and "
                "can only be written."
            )
        masks = self.read(source)
        keys = list(source.wanted or masks.frames)
        if source.open_ended:
            sequences, known = {sequence for sequence, _ in keys}, set(keys)
            keys += [key for key in masks.frames if key[0] in sequences and key not in known]
        frames = Pairing(keys).complete(masks.frames, "prediction")
        if not frames:
            raise UserError(f"{source.path} holds no {source.format} predictions.")
        return masks._replace(frames=frames, format=masks.format or source.format)
