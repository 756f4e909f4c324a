"""MOTS: an object's number is 1000 × class + instance, in a PNG a frame or a text file a sequence.

Classes count from 1, as in labels.txt or else KITTI's. The number 10000 is a region to ignore.
"""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from vps_jax.errors import UserError, about
from vps_jax.formats.base import Destination, Format, Holds, Masks, MaskSource, Origin, Writer
from vps_jax.formats.categories import (
    IGNORE,
    ListedClass,
    background_class,
    class_named,
    find_class,
    label_space,
)
from vps_jax.formats.frame_files import Rewriter
from vps_jax.formats.pairing import Key, folder_and_name
from vps_jax.formats.regions import Region, Segment, frame_size, from_strings
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.formats.shapes import Document, Shape, Sheet, number_name, shape_format
from vps_jax.io.files import File, search_path
from vps_jax.io.images import IMAGE_SUFFIX, decode_values, encode_image, is_deep_grey
from vps_jax.io.json_files import whole_number
from vps_jax.io.text import decode_text, table_rows
from vps_jax.structures import VOID, LabelSpace, Panoptic, Size

KITTI_CLASSES = {1: "car", 2: "pedestrian"}
_IGNORED_CLASS = 10
_IGNORED_NUMBER = 1000 * _IGNORED_CLASS
_MAX_PNG_CLASS = 64
_LINES_AT_ONCE = 128  # Their arrays then fit the processor's cache.


def _listed_names(source: MaskSource) -> dict[int, str]:
    lists = {
        tuple(
            filter(
                None, (line.strip().strip('"') for line in decode_text(file.read()).splitlines())
            )
        )
        for file in source.find(r"(.*)/labels\.txt").values()
    }
    if len(lists) > 1:
        raise UserError(f"the files named labels.txt in {source.path} differ. Keep one.")
    return dict(enumerate(next(iter(lists), ()), 1))


def _class_names(source: MaskSource) -> dict[int, str]:
    """By number. Without labels.txt they are KITTI's or, if the classes lack those, the things."""
    labels, names = source.labels, source.once(_listed_names)
    if not names:
        things = [name for name, thing in zip(labels.names, labels.is_thing) if thing]
        has_kitti = any(find_class(labels, name) is not None for name in KITTI_CLASSES.values())
        names = dict(enumerate(things, 1)) if things and not has_kitti else KITTI_CLASSES
    return {_IGNORED_CLASS: IGNORE} | names


def _name_of(number: int, names: Mapping[int, str]) -> str:
    if number not in names:
        raise UserError(f"class {number} has no name. List the classes in labels.txt, one a line.")
    return names[number]


def _track_id(number: int) -> int:
    """Instance 0 is a real one, and becomes 1000. Each million in a text file adds a thousand."""
    return number // 1_000_000 * 1000 + (number % 1000 or 1000)


class _Numbers:
    """The numbers to write. Cars and people have KITTI's, so that its scorer reads them."""

    def __init__(self, labels: LabelSpace, is_truth: bool = False) -> None:
        self._ignored = _IGNORED_NUMBER if is_truth else 0
        things = [label for label, thing in enumerate(labels.is_thing) if thing]
        kitti = {find_class(labels, name): number for number, name in KITTI_CLASSES.items()}
        kitti = {label: number for label, number in kitti.items() if label in things}
        free = (
            n
            for n in itertools.count(len(KITTI_CLASSES) + 1 if kitti else 1)
            if n != _IGNORED_CLASS
        )
        self.of_class = {label: kitti.get(label) or next(free) for label in things}
        names = KITTI_CLASSES | {number: labels.names[x] for x, number in self.of_class.items()}
        last = max(self.of_class.values(), default=0)
        # Datumaro wants a label named `ignored`.
        lines = [names.get(n, "ignored") for n in range(1, last + 1)] + ["ignored"] * (
            last < _IGNORED_CLASS
        )
        self.listing = "".join(f"{line}\n" for line in lines)

    def of(self, label: int, track_id: int) -> int:
        """0 for stuff. Crowds are regions to ignore, as void is."""
        if label != VOID and label not in self.of_class:
            return 0
        if label == VOID or not track_id:
            return self._ignored
        return (track_id - 1) // 1000 * 1_000_000 + 1000 * self.of_class[label] + track_id % 1000


def _is_line(cells: list[str]) -> bool:
    return len(cells) == 6 and all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells[:5])


def _text_files(source: MaskSource) -> list[File]:
    """An empty file is a sequence without objects, if it lies where such files do."""
    files = [x for x in source.find_listings(r"\.txt") if not x.path.endswith("/labels.txt")]
    starts = {file.path: file.decode(lambda x: table_rows(x[:4096])[:2]) for file in files}
    known = {path for path, rows in starts.items() if any(map(_is_line, rows))}
    folders = {posixpath.dirname(path) for path in known}
    return [
        file
        for file in files
        if file.path in known
        or "/instances_txt/" in file.path
        or (not starts[file.path] and posixpath.dirname(file.path) in folders)
    ]


def _sequence_of(file: File, source: MaskSource) -> str:
    """SEQUENCE.txt, or MOTSChallenge's SEQUENCE/gt/gt.txt."""
    if match := re.search(r"([^/]+)/gt/gt\.txt$", file.path):
        return match[1].removesuffix(".zip")
    path = source.tree.inner_path(file)[: -len(".txt")]
    return (
        path.rpartition("instances_txt/")[2]
        if "instances_txt/" in path
        else posixpath.basename(path)
    )


class _Line(NamedTuple):
    frame: int
    number: int
    kind: int  # Its class's number.
    size: Size
    region: Region


def _lines(content: bytes) -> Iterator[_Line]:
    rows, number = table_rows(content), functools.cache(whole_number)
    if rows and not any(map(str.isdecimal, rows[0][0])):  # A header.
        del rows[0]
    if odd := next((cells for cells in rows if len(cells) != 6), None):
        raise UserError(
            f"the line that starts {' '.join(odd)[:30]!r} should have a frame, id, class, "
            "height, width and run lengths."
        )
    for sides, alike in itertools.groupby(rows, lambda cells: cells[3:5]):
        size = frame_size(*sides)
        for batch in itertools.batched(alike, _LINES_AT_ONCE, strict=False):
            with about(f"frames {batch[0][0]} to {batch[-1][0]}"):
                for cells, region in zip(batch, from_strings([x[5] for x in batch], size)):
                    yield _Line(number(cells[0]), number(cells[1]), number(cells[2]), size, region)


def _first_images(source: MaskSource) -> set[Key]:
    """The folder's name and the number of each image that is named 0 or 1."""
    files = source.find(rf"(.*/0*[01]{IMAGE_SUFFIX})").values()
    names = (folder_and_name(search_path(file)) for file in files)
    return {(folder, name[-1]) for folder, name in names}


def _counts_from_one(file: File, sequence: str, source: MaskSource) -> bool:
    """KITTI counts frames from 0. MOTSChallenge, known by its names or its images, from 1."""
    if file.path.endswith("/gt/gt.txt") or sequence.startswith("MOTS"):
        return True
    firsts = source.once(_first_images)
    return (sequence, "1") in firsts and (sequence, "0") not in firsts


def _document(file: File, source: MaskSource) -> Document:
    lines, names = file.decode(lambda content: list(_lines(content))), _class_names(source)
    is_standard = all(number // 1000 % 1000 == kind for _, number, kind, *_ in lines)
    sequence, sheets = _sequence_of(file, source), dict[int, Sheet]()
    document = Document(file, [], {sequence: {}}, "names", sparse=True, has_videos=True)
    with about(file.path):
        for frame, number, kind, size, region in lines:
            sheet = sheets.get(frame) or sheets.setdefault(frame, Sheet([], size))
            if size != sheet.size:
                raise UserError(f"the masks of frame {frame} differ in size.")
            name = (
                IGNORE
                if number == _IGNORED_NUMBER and kind == _IGNORED_CLASS
                else _name_of(kind, names)
            )
            identity = _track_id(number) if is_standard else number
            sheet.shapes.append(Shape(name, region, identity))
        first = int(0 not in sheets and _counts_from_one(file, sequence, source))
        last = max(sheets, default=-1)
        number_name(max(last, 0))
        for frame in range(first, last + 1):
            sheet = sheets.get(frame) or Sheet([], lines[0].size)
            document.add(
                sequence, number_name(frame), sheet._replace(origin=Origin(position=frame - first))
            )
    used = {shape.name for shape in document.shapes()}
    listed = source.once(_listed_names) or {n: name for n, name in names.items() if name in used}
    document.classes = [ListedClass(listed[number]) for number in sorted(listed)]
    return document


def _parse_text(source: MaskSource) -> list[Document]:
    return [_document(file, source) for file in source.once(_text_files)]


class MotsTextWriter(ShapeWriter):
    numbered = "names"

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._objects = _Numbers(self.labels, destination.is_truth)

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        """Crowds and void are one region."""
        is_crowd = self.labels.thing_table[panoptic.classes] & (panoptic.track_ids == 0)
        super().write(
            sequence, frame, panoptic._replace(classes=np.where(is_crowd, VOID, panoptic.classes))
        )

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        path, time = self.path_of(f"instances_txt/{sequence}.txt"), self.number(sequence, frame)
        if not self.lengths[sequence]:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", newline="") as file:
            for segment in segments:
                if number := self._objects.of(segment.label, segment.track_id):
                    print(
                        time,
                        number,
                        number // 1000 % 1000,
                        *size,
                        segment.rle()["counts"],
                        file=file,
                    )

    def finish(self) -> None:
        self.save("labels.txt", self._objects.listing)


def _png_files(source: MaskSource) -> list[File]:
    return list((source.find(r"(.*/instances/.+)\.png") or source.find(r"(.+)\.png")).values())


def _recognise_pngs(source: MaskSource) -> bool:
    files = _png_files(source)
    if not files or not is_deep_grey(files[0].read()):
        return False
    values = files[0].decode(decode_values)
    is_placed = "/instances/" in files[0].path
    return not ((values > 0) & (values < 1000)).any() and (is_placed or bool(values.any()))


def _decode_png(content: bytes, labels: LabelSpace, names: Mapping[int, str]) -> Panoptic:
    def segment(number: int) -> tuple[int, int]:
        if number == 0:
            return background_class(labels), 0
        if number == _IGNORED_NUMBER and names[_IGNORED_CLASS] in (IGNORE, "ignored"):
            return VOID, 0
        label = class_named(labels, _name_of(number // 1000, names))
        return label, _track_id(number) * int(labels.thing_table[label])

    def decode(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, ids = np.array(list(map(segment, numbers.tolist()))).T
        return classes, ids

    return Panoptic.from_codes(decode_values(content), decode)


def _encode_png(panoptic: Panoptic, objects: _Numbers) -> bytes:
    numbers = list(map(objects.of, panoptic.classes.tolist(), panoptic.track_ids.tolist()))
    if max(numbers) >= 1000 * (_MAX_PNG_CLASS + 1):
        raise UserError(
            f"a MOTS PNG's limits are track id 1000 and {_MAX_PNG_CLASS} classes. Use mots_txt."
        )
    return encode_image(np.array(numbers, np.uint16).take(panoptic.slots))


def _read_pngs(source: MaskSource) -> Masks:
    found = _png_files(source)
    pairing = source.pairing(found, ".png", "instances")
    files = pairing.pair(((source.path_to_pair(x, "instances"), x) for x in found), "prediction")
    names = _class_names(source)
    numbers = _Numbers(source.labels)
    numbers.of_class = {find_class(source.labels, name): n for n, name in names.items()}  # type: ignore[misc]

    def rewriter(destination: Destination) -> Writer:
        def encode(key: Key, panoptic: Panoptic) -> bytes:
            return _encode_png(panoptic, numbers)

        lists = source.find(r"(.*)/labels\.txt").values()
        return Rewriter(destination, source, files, encode, copied=lists)

    return Masks(
        {
            key: functools.partial(x.decode, _decode_png, source.labels, names)
            for key, x in files.items()
        },
        rewriter=rewriter,
        origins={key: Origin(file=file) for key, file in files.items()},
    )


class MotsPngWriter(Writer):
    thread_safe = True

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._objects = _Numbers(destination.labels, destination.is_truth)

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self.save(f"instances/{sequence}/{frame}.png", _encode_png(panoptic, self._objects))

    def finish(self) -> None:
        self.save("instances/labels.txt", self._objects.listing)


def _png_classes(source: MaskSource) -> LabelSpace | None:
    return label_space(map(ListedClass, (source.once(_listed_names) or KITTI_CLASSES).values()))


MOTS_TXT = shape_format(
    _parse_text,
    MotsTextWriter,
    lambda source: bool(source.once(_text_files)),
    Holds(stuff=False, crowds=False, names=False),
)
MOTS_PNG = Format(
    _read_pngs,
    MotsPngWriter,
    _recognise_pngs,
    _png_classes,
    Holds(stuff=False, crowds=False),
    lambda source: background_class(source.labels) == VOID,
)
