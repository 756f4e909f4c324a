"""Class lists: classes.json, in the form of COCO's `categories`, and those that labels bring."""

import collections
import dataclasses
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from vps_jax.display.overlays import track_color
from vps_jax.errors import UserError, name_some
from vps_jax.io.files import File
from vps_jax.io.json_files import flag, json_fields, whole_number
from vps_jax.structures import VOID, LabelSpace

BACKGROUND = "background"
IGNORE = "ignore"
_IGNORED = {IGNORE, "ignored", "ignore region", "ignore regions", "void", "dontcare"}
_IGNORED |= {"unlabeled", "unlabelled"}
_AMORPHOUS = {"road", "sidewalk", "sky", "building", "wall", "fence", "vegetation", "terrain"}
_AMORPHOUS |= {"grass", "ground", "floor", "ceiling", "water"}
_SYNONYMS = {"pedestrian": "person", "person": "pedestrian"}
_OPTIONS = {"palette": ("classes", "objects"), "empty_frames": (BACKGROUND, "unlabelled")}


class ClassList(NamedTuple):
    """A user's classes.json."""

    labels: LabelSpace
    palette: str = ""  # What the indices of palette PNGs count: classes or objects.
    empty_frames: str = ""  # What a listed frame without a shape is: background or unlabelled.


class ListedClass(NamedTuple):
    """A class as a label file has it."""

    name: str
    is_thing: bool | None = None  # None if the file doesn't say.
    color: tuple[int, int, int] | None = None


def read_categories(file: File, ids_are_positions: bool = True) -> LabelSpace:
    """From a list of {name, isthing, id, color}, or an object with that as its `categories`."""
    with json_fields(file) as content:
        entries = content["categories"] if isinstance(content, dict) else content
        by_id = {whole_number(entry.get("id", index)): entry for index, entry in enumerate(entries)}
        ids = sorted(by_id)
        if len(ids) != len(entries):
            raise UserError("two classes have the same id.")
        in_order = ids == list(range(len(ids)))
        if ids_are_positions and not in_order:
            raise UserError(f"the ids must be 0 to {len(ids) - 1}, or left out. Void isn't listed.")
        entries = [by_id[number] for number in ids]
        names = tuple(entry["name"].strip() for entry in entries)
        for name, count in collections.Counter(names).items():
            if count > 1 or not name:
                raise UserError(f"each class needs a name of its own, unlike {name!r}.")
        return LabelSpace(
            names,
            tuple(flag(entry["isthing"], "isthing") for entry in entries),
            tuple(_color(entry.get("color") or track_color(i)) for i, entry in enumerate(entries)),
            () if in_order else tuple(ids),
        )


def read_class_list(file: File, ids_are_positions: bool = True) -> ClassList:
    with json_fields(file) as content:
        fields = content if isinstance(content, dict) else {}
        options = {key: str(fields.get(key, "")).strip().lower() for key in _OPTIONS}
        options["empty_frames"] = options["empty_frames"].replace("unlabeled", "unlabelled")
        for key, value in options.items():
            if value and value not in _OPTIONS[key]:
                raise UserError(f"{key} is {' or '.join(_OPTIONS[key])}, not {value!r}.")
    return ClassList(read_categories(file, ids_are_positions), **options)


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def is_ignored(name: str) -> bool:
    return _plain(name) in _IGNORED


def is_amorphous(name: str) -> bool:
    """Whether the name is one of the usual ones for stuff."""
    return _plain(name) in _AMORPHOUS


def listed_class(entry: dict[str, Any]) -> ListedClass:
    """From an entry of `categories`. Tools write colours in many ways, and those are left out."""
    is_thing = entry.get("isthing", entry.get("isThing"))
    color = entry.get("color")
    return ListedClass(
        str(entry["name"]).strip(),
        None if is_thing is None else flag(is_thing, "isthing"),
        _color(color) if isinstance(color, list) else None,
    )


def label_space(listed: Iterable[ListedClass]) -> LabelSpace | None:
    """In order, and each name once. Where the file doesn't say, all but background are things."""
    classes: dict[str, ListedClass] = {}
    for each in listed:
        if not each.name:
            raise UserError("a class has no name.")
        if not is_ignored(each.name):
            classes.setdefault(each.name, each)
    if not classes:
        return None
    return LabelSpace(
        tuple(classes),
        tuple(x.is_thing is not False and _plain(x.name) != BACKGROUND for x in classes.values()),
        tuple(x.color or track_color(index) for index, x in enumerate(classes.values())),
    )


def find_class(labels: LabelSpace, name: str) -> int | None:
    """By its name, or else whatever its case. VOID for the names of regions to ignore."""
    if name in labels.names:
        return labels.names.index(name)
    plain = [_plain(each) for each in labels.names]
    for wanted in _plain(name), _SYNONYMS.get(_plain(name)):
        if wanted in plain:
            return plain.index(wanted)
    return VOID if is_ignored(name) else None


def class_named(labels: LabelSpace, name: str) -> int:
    if (label := find_class(labels, name)) is not None:
        return label
    if _plain(name) == BACKGROUND:
        return background_class(labels)
    raise UserError(f"the class {name!r} isn't one of {name_some(labels.names, 8)}.")


def background_class(labels: LabelSpace, drawn: Collection[str] = ()) -> int:
    """The class of what no shape covers, or VOID if there is none.

    It is the one named background or else the only stuff class, unless that is among the `drawn`.
    """
    if (label := find_class(labels, BACKGROUND)) is not None:
        return label
    stuff = [index for index, thing in enumerate(labels.is_thing) if not thing]
    is_drawn = any(find_class(labels, name) in stuff for name in drawn)
    return stuff[0] if len(stuff) == 1 and not is_drawn else VOID


def with_background(labels: LabelSpace, first: bool = False) -> LabelSpace:
    """With that class added, last so that the others keep their numbers, or else `first`."""
    if find_class(labels, BACKGROUND) is not None:
        return labels

    def added[T](values: tuple[T, ...], value: T) -> tuple[T, ...]:
        return (value, *values) if first else (*values, value)

    names, is_thing = added(labels.names, BACKGROUND), added(labels.is_thing, False)
    return LabelSpace(names, is_thing, added(labels.colors, (0, 0, 0)))


def as_stuff(labels: LabelSpace, classes: Collection[int]) -> LabelSpace:
    is_thing = tuple(x and index not in classes for index, x in enumerate(labels.is_thing))
    return dataclasses.replace(labels, is_thing=is_thing)


def coco_categories(labels: LabelSpace) -> list[dict[str, Any]]:
    """The classes as COCO lists them, with their positions as ids."""
    return [
        {"id": index, "name": name, "isthing": int(thing), "color": color}
        for index, (name, thing, color) in enumerate(
            zip(labels.names, labels.is_thing, labels.colors)
        )
    ]


def _color(value: Any) -> tuple[int, int, int]:
    if isinstance(value, str) or len(value) != 3 or max(map(whole_number, value)) > 255:
        raise UserError(f"a color is [red, green, blue], each 0 to 255, not {value!r}.")
    red, green, blue = map(whole_number, value)
    return red, green, blue
