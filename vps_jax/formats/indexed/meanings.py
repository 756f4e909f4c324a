"""The things that a PNG's pixels can mean, and which of them a set of files bears out."""

import functools
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.formats.categories import background_class
from vps_jax.formats.indexed.legends import Legend
from vps_jax.formats.step import decode_step_or_grey
from vps_jax.io.files import File
from vps_jax.io.images import decode_colors, decode_values, has_palette
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import VOID, LabelSpace, Panoptic

Decoder = Callable[[bytes], Panoptic]
_WHITE = 0xFFFFFF
DESCRIPTIONS = {
    "binary": "Black is the background or the first class, and white the other.",
    "step": "Red is the class, and green and blue the track id. Grey is the class alone.",
    "colors": "Each colour is a class.",
    "classes": "Each value is a class.",
    "objects": "Each value is an object, and 0 the background.",
}


def _looked_up(codes: np.ndarray, table: Mapping[int, tuple[int, int]], fault: str) -> Panoptic:
    """`table` has each code's class and track id."""

    def decode(distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if unknown := [code for code in distinct.tolist() if code not in table]:
            rgb = [tuple(code.to_bytes(3, "little")) for code in unknown[:4]]
            raise UserError(fault.format(values=name_some(unknown), colors=name_some(rgb, 3)))
        classes, ids = np.array([table[code] for code in distinct.tolist()]).T
        return classes, ids

    return Panoptic.from_codes(codes, decode)


def _by_value(content: bytes, legend: Legend) -> Panoptic:
    table = {value: (label, 0) for value, label in legend.of_value.items()}
    fault = "no class has the value {values}. List the classes in classes.json."
    return _looked_up(decode_values(content), table, fault)


def _by_color(content: bytes, legend: Legend) -> Panoptic:
    table = {code: (label, 0) for code, label in legend.of_color.items()}
    fault = "no class has the colour {colors}. Give each class's `color` in classes.json."
    return _looked_up(decode_colors(content, allow_grey=True), table, fault)


def _black_and_white(content: bytes, black: int, white: tuple[int, int]) -> Panoptic:
    table = {0: (black, 0), _WHITE: white}
    return _looked_up(
        decode_colors(content, allow_grey=True), table, "isn't black and white alone."
    )


def objects_of(content: bytes, background: int, class_of: Mapping[int, int]) -> Panoptic:
    """DAVIS's rule: an index is an object's id, 0 is the background and 255 is void."""
    table = {0: (background, 0), VOID: (VOID, 0)} | {n: (x, n) for n, x in class_of.items()}
    return _looked_up(decode_values(content), table, "the class of object {values} isn't known.")


def _if_palette(decode: Decoder) -> Decoder:
    def checked(content: bytes) -> Panoptic:
        if not has_palette(content):
            raise UserError("has no palette, unlike the other masks.")
        return decode(content)

    return checked


def candidates(
    labels: LabelSpace, legend: Legend, palette: str, is_listed: bool
) -> dict[str, Decoder]:
    """By name, with the likeliest first.

    `palette` is what the user or the layout says of indices, and `is_listed` whether the masks came
    with a legend of their own.
    """
    things = [label for label, thing in enumerate(labels.is_thing) if thing]
    background = background_class(labels)
    by_value, by_color = (functools.partial(f, legend=legend) for f in (_by_value, _by_color))
    objects = functools.partial(
        objects_of,
        background=background,
        class_of=dict.fromkeys(range(1, VOID), things[0]) if things else {},
    )
    if palette == "objects":
        if len(things) != 1:
            raise UserError(
                f"the masks number objects without saying their classes, so exactly one class must "
                f"be a thing, not {len(things)}."
            )
        white = functools.partial(_black_and_white, black=background, white=(things[0], 1))
        return {"binary": white, "objects": objects}
    found: dict[str, Decoder] = {}
    if len(labels) == 2:
        black = (
            background
            if background != VOID and labels.names[background].lower() == "background"
            else 0
        )
        found["binary"] = functools.partial(_black_and_white, black=black, white=(1 - black, 0))
    if palette:
        return found | {"classes": by_value}
    if is_listed:
        return {"colors": by_color, "classes": by_value} | found
    found |= {"step": functools.partial(decode_step_or_grey, labels=labels), "colors": by_color}
    if not things:
        found["classes"] = _if_palette(by_value)
    elif len(labels) == 2 and len(things) == 1:
        found["objects"] = _if_palette(objects)
    return found


def choose_meaning(files: Iterable[File], decoders: dict[str, Decoder]) -> str:
    """The first that fits every file. Files are read only until the others have failed."""
    left = dict(decoders)

    def faults(file: File) -> dict[str, str]:
        content, found = file.read(), {}
        for name, decode in tuple(left.items()):
            try:
                decode(content)
            except UserError as error:
                found[name] = f"{file.path}: {error}"
        return found

    for failed in thread_map(faults, files) if len(left) > 1 else ():
        if not (fitting := {name: x for name, x in left.items() if name not in failed}):
            raise UserError(failed[next((x for x in ("step", "colors") if x in left), [*left][-1])])
        left = fitting
        if len(left) == 1:
            break
    return next(iter(left))
