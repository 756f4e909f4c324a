"""Class lists that come as JSON, in the form of COCO's `categories`."""

import collections
from typing import Any

from vps_jax.display.overlays import track_color
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.io.json_files import flag, json_fields, whole_number
from vps_jax.structures import LabelSpace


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
