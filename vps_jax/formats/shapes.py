"""What the formats that draw shapes have in common: from their documents to masks.

Such a format parses its files into `Document`s, and `shape_format` does the rest.
"""

import collections
import dataclasses
import functools
import itertools
import math
import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from vps_jax.errors import UserError, about, name_some
from vps_jax.formats.base import (
    Destination,
    Format,
    Holds,
    Masks,
    MaskSource,
    Origin,
    Writer,
    numbers_of,
)
from vps_jax.formats.categories import (
    IGNORE,
    ListedClass,
    background_class,
    class_named,
    label_space,
)
from vps_jax.formats.painting import Layer, PaintedFrame, Painting, paint
from vps_jax.formats.pairing import Key, Pairing, by_sequence, shared_ending
from vps_jax.formats.regions import Region, from_polygons
from vps_jax.formats.splits import split_of_name, split_of_path, take_split
from vps_jax.io.files import File, natural_key
from vps_jax.io.images import IMAGE_SUFFIX
from vps_jax.io.json_files import reading_fields
from vps_jax.structures import MAX_TRACK_ID, VOID, LabelSpace, Size

MAX_FRAMES = 1_000_000  # Of a sequence whose frames have only numbers.


class Shape(NamedTuple):
    name: str  # Its class.
    region: Region | Callable[[Size], Region]  # Or what fills it, in a frame of that size.
    identity: Hashable = None  # Lasts through its sequence. None if the file gives none.
    crowd: bool = False
    score: float | None = None  # Results have one, and labels none.
    depth: float = 0  # Higher is in front.
    group: Hashable = None  # Shared by the parts of an object that has no identity.
    is_box: bool = False


class Sheet(NamedTuple):
    """One frame of a document."""

    shapes: list[Shape]
    size: Size | None = None
    origin: Origin = Origin()


@dataclasses.dataclass
class Document:
    """One label file."""

    file: File
    classes: list[ListedClass]
    # By sequence, which is "" if the file names none, and then by frame.
    sheets: dict[str, dict[str, Sheet]] = dataclasses.field(default_factory=dict)
    numbered: Literal["", "positions", "names"] = ""  # See `Masks.numbered`.
    sparse: bool = False  # Whether it leaves out the frames that have no shape.
    lists_unlabelled: bool = False  # Whether its tool lists frames that nobody has labelled too.
    has_videos: bool = False  # Whether it says that its frames are those of videos.
    format: str = ""  # Its own, if the format that reads it has several forms.
    usual_size: Size | None = None  # If neither the file nor an image gives one.
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def add(self, sequence: str, frame: str, sheet: Sheet) -> Sheet:
        if self.sheets.setdefault(sequence, {}).setdefault(frame, sheet) is not sheet:
            raise UserError(f"lists the frame {posixpath.join(sequence, frame)} twice.")
        return sheet

    def shapes(self) -> Iterator[Shape]:
        sheets = (sheet for frames in self.sheets.values() for sheet in frames.values())
        return (shape for sheet in sheets for shape in sheet.shapes)

    def is_result(self) -> bool:
        """Whether a program made it, as its scores show."""
        return any(shape.score is not None for shape in self.shapes())


def box_shape(left: float, top: float, right: float, bottom: float) -> Shape:
    """An object that has only a box is neither background nor a mask, so its box is ignored."""
    corners = [left, top, right, top, right, bottom, left, bottom]
    return Shape(IGNORE, functools.partial(from_polygons, [corners]), depth=-math.inf, is_box=True)


def score_of(value: Any) -> float | None:
    if value is None:
        return None
    if not math.isfinite(score := float(value)):
        raise UserError(f"a score must be a number, not {value!r}.")
    return min(max(score, 0), 1)


def number_name(number: int) -> str:
    if not 0 <= number < MAX_FRAMES:
        raise UserError(f"frame {number} is past the limit of {MAX_FRAMES:,} frames a sequence.")
    return f"{number:06}"


def _file_names(source: MaskSource) -> set[str]:
    return {posixpath.basename(file.path) for file in source.find(r"(.+)").values()}


def inner_path(path: str, source: MaskSource) -> str:
    """A path that labels give, within the export. One that leads out counts by its last parts."""
    parts = [part for part in path.strip().replace("\\", "/").split("/") if part not in ("", ".")]
    if "\0" in path or not parts:
        raise UserError(f"{path!r} is no name for a file.")
    if ".." not in parts and not re.match(r"\s*([/\\]|\w+:[/\\])", path):
        return "/".join(parts)
    if ".." in parts[-1:] or not (source.wanted or parts[-1] in source.once(_file_names)):
        raise UserError(f"{path} lies outside the export. Make its path relative, or add the file.")
    return "/".join(part for part in parts[-2:] if part != ".." and not part.endswith(":"))


def folder_and_frame(image: str) -> Key:
    folder, name = posixpath.split(re.sub(f"{IMAGE_SUFFIX}$", "", image, flags=re.IGNORECASE))
    return folder, name.removesuffix("_leftImg8bit")


def _track_ids(shapes: Iterable[Shape]) -> dict[Hashable, int]:
    """An identity that is a track id stays that. The others, such as 0 or text, get free ones."""
    ids, others = {}, []
    for identity in dict.fromkeys(shape.identity for shape in shapes):
        text = str(identity).removesuffix(".0")
        if re.fullmatch(r"[1-9][0-9]{0,9}", text) and int(text) <= MAX_TRACK_ID:
            ids[identity] = int(text)
        elif identity is not None:
            others.append(identity)
    return ids | dict(zip(others, _free_ids(set(ids.values()))))


def _free_ids(taken: set[int]) -> Iterator[int]:
    return itertools.filterfalse(taken.__contains__, itertools.count(1))


class _Painter:
    """Gives one document's shapes their classes and ids."""

    def __init__(self, source: MaskSource, document: Document) -> None:
        self._source, self._document = source, document
        with about(document.file.path):
            names = dict.fromkeys(shape.name for shape in document.shapes())
            self._class_of = {name: class_named(source.labels, name) for name in names}
        self._things = {
            name for name, label in self._class_of.items() if source.labels.thing_table[label]
        }
        self._background = background_class(source.labels, names)
        # What frames without objects are. A person's shapes on a set of images make no video.
        self._is_video = not names or document.has_videos or document.is_result()

    def readers(self, frames: Mapping[Key, Sheet]) -> tuple[dict[Key, PaintedFrame], bool]:
        """For one sequence, and whether its ids last."""
        objects = [
            [shape for shape in sheet.shapes if shape.name in self._things and not shape.crowd]
            for sheet in frames.values()
        ]
        known = _track_ids(shape for shapes in objects for shape in shapes)
        free, readers = _free_ids(set(known.values())), {}
        for (key, sheet), shapes in zip(frames.items(), objects):
            fresh: dict[Hashable, int] = collections.defaultdict(
                (free if known else itertools.count(1)).__next__
            )
            ids = [
                known.get(shape.identity) or fresh[shape.name, shape.group or (index,)]
                for index, shape in enumerate(shapes)
            ]
            readers[key] = PaintedFrame(functools.partial(self._paint, key, sheet, ids))
        return readers, bool(known) or (self._is_video and not any(objects))

    def _paint(self, key: Key, sheet: Sheet, ids: list[int]) -> Painting:
        size_of, track_ids, layers = self._source.size_of, iter(ids), []
        size = sheet.size or (size_of and size_of(key)) or self._document.usual_size
        with reading_fields(self._document.file), about(key[1]):
            if size is None:
                raise UserError("its size is unknown. Put its image beside the labels.")
            for name, region, _, crowd, score, depth, *_ in sheet.shapes:
                track_id = next(track_ids) if name in self._things and not crowd else 0
                region = region if isinstance(region, Region) else region(size)
                score = 1.0 if score is None else score
                layers.append(Layer(region, self._class_of[name], track_id, score, depth))
            return paint(layers, size, self._background)


def _split_and_name(source: MaskSource, document: Document, sequence: str) -> tuple[str, str]:
    """The split is by the file's name, unless that is a video's, or else by any folder."""
    unnamed = posixpath.basename(source.path).removesuffix(".zip").partition(".")[0] or "frames"
    if not source.is_truth:
        return "", sequence or unnamed
    folder, stem = posixpath.split(posixpath.splitext(source.tree.inner_path(document.file))[0])
    by_name = "" if stem == posixpath.basename(sequence) else split_of_name(stem)
    split = by_name or split_of_path(f"{folder}/{sequence}")
    own_split, rest = take_split(sequence)
    return split, (rest if own_split == split else sequence) or unnamed


def _own_keys(source: MaskSource, documents: list[Document]) -> list[dict[Key, Sheet]]:
    """For each document. A sequence's name starts with its split if the source is truth."""
    named = [
        (
            posixpath.splitext(source.tree.inner_path(document.file))[0],
            {sequence: _split_and_name(source, document, sequence) for sequence in document.sheets},
        )
        for document in documents
    ]
    uses = collections.Counter(name for _, names in named for name in set(names.values()))
    keyed = []
    for document, (place, names) in zip(documents, named):
        sheets: dict[Key, Sheet] = {}
        for sequence, frames in document.sheets.items():
            split, name = names[sequence]
            name = "/".join(filter(None, (split, place if uses[split, name] > 1 else "", name)))
            order = {
                frame: (x.origin.position or 0, natural_key(frame)) for frame, x in frames.items()
            }
            sheets |= {
                (name, frame): frames[frame] for frame in sorted(order, key=order.__getitem__)
            }
        keyed.append(sheets)
    return keyed


class _Truth:
    """Finds the truth's frame for each frame of a document."""

    def __init__(self, source: MaskSource) -> None:
        self._source = source
        scenes = {name: list(x) for scene in source.scenes.values() for name, x in scene.items()}
        self._frames = scenes or by_sequence(source.wanted)
        self._pairing = Pairing(
            [(s, frame) for s, frames in self._frames.items() for frame in frames]
        )
        self._by_name, self._by_folder = (
            collections.defaultdict(list),
            collections.defaultdict(list),
        )
        for key in self._pairing.keys:
            self._by_name[key[1]].append(key)
        for sequence in self._frames:
            self._by_folder[posixpath.basename(sequence)].append(sequence)
        self._unlabelled = set(self._pairing.keys) - set(source.wanted)

    def keys(self, document: Document) -> dict[Key, Sheet]:
        """In the truth's order. A frame that it lacks keeps its own key, to be reported."""
        sheets: dict[Key, Sheet] = {}
        for sequence, frames in document.sheets.items():
            place = self._by_number if document.numbered else self._by_path
            for key, sheet in place(document, sequence, frames):
                if sheets.setdefault(key, sheet) is not sheet:
                    raise UserError(f"{document.file.path} has two predictions of {'/'.join(key)}.")
        if document.sparse and not document.numbered:
            sheets = dict.fromkeys(self._source.wanted, Sheet([])) | sheets
        return {key: sheet for key, sheet in sheets.items() if key not in self._unlabelled}

    def _by_path(
        self, document: Document, sequence: str, frames: Mapping[str, Sheet]
    ) -> Iterator[tuple[Key, Sheet]]:
        for frame, sheet in frames.items():
            key = self._pairing.frame_of(f"{sequence}/{frame}.png")
            if key is None and "/" not in sheet.origin.image and len(self._by_name[frame]) == 1:
                (key,) = self._by_name[frame]
            yield key or (sequence or frame, frame), sheet

    def _by_number(
        self, document: Document, sequence: str, frames: Mapping[str, Sheet]
    ) -> Iterator[tuple[Key, Sheet]]:
        alike = self._by_folder[posixpath.basename(sequence)]
        if document.numbered == "positions" and len(self._frames) == 1:  # Tasks have any name.
            alike = list(self._frames)
        name = max(alike, key=functools.partial(shared_ending, sequence), default=sequence)
        names, frames = self._frames.get(name, []), dict(frames)
        origins = [self._source.origins.get((name, x), Origin()) for x in names]
        blank = Sheet([], next((sheet.size for sheet in frames.values()), None))
        for frame, number in zip(names, numbers_of(names, origins, document.numbered)):
            if sheet := frames.pop(number_name(number), blank if document.sparse else None):
                yield (name, frame), sheet
        yield from (((name, frame), sheet) for frame, sheet in frames.items() if sheet.shapes)


def _without_unlabelled(
    source: MaskSource, document: Document, sheets: dict[Key, Sheet], notes: list[str]
) -> dict[Key, Sheet]:
    """Where most of a sequence has no shape, only the rest was labelled. Results cover it all."""
    in_doubt = document.lists_unlabelled and not document.is_result()
    if not (source.empty_frames or in_doubt):
        return sheets
    empty: dict[str, list[Key]] = collections.defaultdict(list)
    for sequence, names in by_sequence(sheets).items():
        keys = [(sequence, name) for name in names if not sheets[sequence, name].shapes]
        usual = "unlabelled" if 2 * len(keys) > len(names) else "background"
        empty[source.empty_frames or usual] += keys
    notes += [
        f"{len(keys)} of the {len(sheets)} frames in {source.tree.inner_path(document.file)} "
        f'have no shape, and count as {meaning}. "empty_frames" in classes.json changes that.'
        for meaning, keys in empty.items()
        if keys
    ]
    unlabelled = set(empty["unlabelled"])
    return {key: sheet for key, sheet in sheets.items() if key not in unlabelled}


def _check_shapes(source: MaskSource, documents: list[Document]) -> list[str]:
    """Refuses boxes alone, and tells of what isn't read as it was drawn."""
    is_box = collections.Counter(shape.is_box for each in documents for shape in each.shapes())
    skipped = sum((document.skipped for document in documents), collections.Counter[str]())
    others = name_some([f"{count} of type {kind}" for kind, count in skipped.items()])
    if (is_box[True] or skipped) and not is_box[False]:
        kinds = "only boxes" if is_box[True] else f"shapes without an area ({others})"
        raise UserError(
            f"{documents[0].file.path} has {kinds}, and no masks or polygons. Segmentation needs "
            "the objects' outlines: draw them, or export the labels with their masks."
        )
    notes = [f"Shapes without an area are left out: {others}."] if skipped else []
    if is_box[True]:
        notes.append(f"{is_box[True]} objects have a box and no mask, so their boxes are ignored.")
    return notes


def _read(parse: Callable[[MaskSource], list[Document]], source: MaskSource) -> Masks:
    if not (documents := source.once(parse)):
        raise UserError(f"{source.path} holds no {source.format} file.")
    notes = _check_shapes(source, documents)
    if source.wanted:
        keyed = list(map(_Truth(source).keys, documents))
    else:
        keyed = _own_keys(source, documents)
    frames: dict[Key, Any] = {}
    origins: dict[Key, Origin] = {}
    untracked: set[str] = set()
    for document, sheets in zip(documents, keyed):
        if source.is_truth:
            sheets = _without_unlabelled(source, document, sheets, notes)
        if twice := frames.keys() & sheets.keys():
            raise UserError(
                f"{document.file.path} and another file both have {'/'.join(min(twice))}."
            )
        painter = _Painter(source, document)
        for sequence, names in by_sequence(sheets).items():
            readers, lasting = painter.readers({(sequence, x): sheets[sequence, x] for x in names})
            frames |= readers
            untracked |= set() if lasting else {sequence}
        origins |= {key: x.origin._replace(file=document.file) for key, x in sheets.items()}
    numbered = documents[0].numbered
    return Masks(frames, origins=origins, untracked=untracked, numbered=numbered, notes=notes)


def shape_format(
    parse: Callable[[MaskSource], list[Document]],
    writer: Callable[[Destination], Writer],
    recognise: Callable[[MaskSource], bool] | None,
    holds: Holds,
) -> Format:
    """`parse` gives the documents of this format among the source's files."""

    def classes(source: MaskSource) -> LabelSpace | None:
        documents = source.once(parse)
        listed = [each for document in documents for each in document.classes]
        _check_shapes(source, documents)
        return label_space(listed)

    def needs_background(source: MaskSource) -> bool:
        drawn = {shape.name for document in source.once(parse) for shape in document.shapes()}
        return background_class(source.labels, drawn) == VOID

    def read(source: MaskSource) -> Masks:
        masks = _read(parse, source)
        first = source.once(parse)[0]
        if first.format:
            return masks._replace(format=first.format)
        split = split_of_name(posixpath.basename(first.file.path))
        return masks._replace(rewriter=lambda place: writer(place._replace(split=split)))

    return Format(read, writer, recognise, classes, holds, needs_background)
