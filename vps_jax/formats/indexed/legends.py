"""The lists that say which class a mask's values or colours stand for, and VOC's palette."""

import re
from typing import NamedTuple

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.base import MaskSource
from vps_jax.formats.categories import BACKGROUND, ListedClass, class_named
from vps_jax.io.text import table_rows, text_lines
from vps_jax.structures import VOID, LabelSpace

LEGEND_FILES = r"(.*/(?:labelmap\.txt|label_colou?rs\.txt|(?:class_dict|_?classes|colou?rs)\.csv))"
_VOC = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
person pottedplant sheep sofa train tvmonitor"""
_NUMBER = re.compile(r"[0-9]{1,5}(?:\.0+)?")
# What headers call the name, the value and the colour's parts.
_COLUMNS = (
    "(class[ _]?)?name|class|label",
    "(pixel[ _])?value|id|index",
    "r|red",
    "g|green",
    "b|blue",
)
_BITS = np.arange(8)
# The bits of an index go to red, green and blue in turn, from the top down.
VOC_PALETTE = np.uint8(
    ((np.arange(256)[:, None, None] >> 3 * _BITS + np.arange(3)[:, None] & 1) << 7 - _BITS).sum(-1)
)

Entries = dict[int, ListedClass]  # By a mask's value.


class Legend(NamedTuple):
    """The class of each value, and of each colour code R + 256·G + 65536·B."""

    of_value: dict[int, int]
    of_color: dict[int, int]

    @classmethod
    def of(cls, labels: LabelSpace, entries: Entries | None = None) -> Legend:
        """By the list that came with the masks, or else by the classes' own numbers and colours."""
        own = (ListedClass(name, color=color) for name, color in zip(labels.names, labels.colors))
        listed = entries or dict(enumerate(own))
        of_value = {value: class_named(labels, x.name) for value, x in listed.items()}
        colors = [(color_code(x.color), of_value[value]) for value, x in listed.items() if x.color]
        # A colour that two classes share stands for neither.
        of_color = dict(colors)
        shared = {code for code, label in colors if of_color[code] != label}
        # A list may leave out a class, as Datumaro's does the background. Its own colour serves.
        unlisted = {
            color_code(x): n for n, x in enumerate(labels.colors) if n not in of_value.values()
        }
        of_color = {color_code(VOC_PALETTE[VOID]): VOID} | unlisted | of_color
        return cls({VOID: VOID} | of_value, {k: x for k, x in of_color.items() if k not in shared})


def color_code(color: tuple[int, int, int] | np.ndarray) -> int:
    return int.from_bytes(bytes(color), "little")


def _entry(cells: list[str], position: int) -> tuple[int, ListedClass]:
    """From a name with a value, a colour or both, in either order."""
    numbers = [int(float(cell)) for cell in cells if _NUMBER.fullmatch(cell)]
    name = " ".join(cell for cell in cells if not _NUMBER.fullmatch(cell))
    if len(numbers) not in (1, 3, 4) or not name or (numbers[2:] and max(numbers[-3:]) > 255):
        raise UserError(
            f"{' '.join(cells)!r} should be a class's name with its value or its R, G and B."
        )
    color = (numbers[-3], numbers[-2], numbers[-1]) if numbers[2:] else None
    return position if len(numbers) == 3 else numbers[0], ListedClass(name, color=color)


def _without_header(rows: list[list[str]]) -> list[list[str]]:
    """The rows from the first that has a number. A header that we know picks and orders cells."""
    start = next((i for i, row in enumerate(rows) if any(map(_NUMBER.fullmatch, row))), len(rows))
    header = rows[start - 1] if start else []
    places = [
        next((i for i, cell in enumerate(header) if re.fullmatch(pattern, cell, re.I)), None)
        for pattern in _COLUMNS
    ]
    if places[0] is None or (places[1] is None and None in places[2:]):
        return rows[start:]
    return [
        [row[place] for place in places if place is not None] if len(row) == len(header) else row
        for row in rows[start:]
    ]


def _labelmap_line(line: str, position: int) -> tuple[int, ListedClass]:
    """CVAT writes NAME:R,G,B:PARTS:ACTIONS, and may leave the colour out."""
    name, *fields = line.rsplit(":", 3)
    color = re.findall(r'[^\s,;"]+', fields[0])
    value, listed = _entry(["name", *(color or map(str, VOC_PALETTE[position % 256]))], position)
    return value, listed._replace(name=name.strip())


def _parse(content: bytes, is_csv: bool) -> Entries:
    lines = [line.strip('"') for line in text_lines(content)]
    if not is_csv and all(":" in line for line in lines):
        entries = [_labelmap_line(line, position) for position, line in enumerate(lines)]
    else:
        rows = _without_header(table_rows(content) if is_csv else [x.split() for x in lines])
        entries = [_entry(cells, position) for position, cells in enumerate(rows)]
    if not entries:
        raise UserError("lists no class.")
    return dict(sorted(dict(entries).items()))


def read_entries(source: MaskSource) -> Entries:
    """From the list beside the masks. VOC's own download has none, and is known by its XML."""
    files = list(source.find(LEGEND_FILES).values())
    lists = [file.decode(_parse, file.path.lower().endswith(".csv")) for file in files]
    for file, entries in zip(files, lists):
        if entries != lists[0]:
            raise UserError(f"{files[0].path} and {file.path} list different classes. Keep one.")
    if not lists and source.find(r"Annotations/(20\d\d_\d{6}|\d{6})\.xml"):
        names = BACKGROUND, *_VOC.split()
        return {
            n: ListedClass(name, color=tuple(VOC_PALETTE[n].tolist()))
            for n, name in enumerate(names)
        }
    return next(iter(lists), {})
