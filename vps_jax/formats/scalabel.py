"""Scalabel, which BDD100K uses: JSON frames whose labels are run lengths or curved polygons."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from vps_jax.formats.base import Holds, MaskSource, Origin
from vps_jax.formats.categories import IGNORE, ListedClass, is_amorphous, listed_class
from vps_jax.formats.regions import Region, Segment, frame_size, from_polygons, from_rle
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.formats.shapes import (
    Document,
    Shape,
    Sheet,
    box_shape,
    folder_and_frame,
    inner_path,
    score_of,
    shape_format,
)
from vps_jax.formats.spool import json_list, json_object
from vps_jax.io.files import File
from vps_jax.io.json_files import flag, reading_fields, whole_number
from vps_jax.structures import VOID, Size

_BDD100K_SIZE = (720, 1280)
_BDD100K_IGNORED = ("other person", "other vehicle", "trailer")  # Unless a file's list has them.
_STEPS = np.linspace(0, 1, 17)[1:-1, None]
# The weights of a cubic Bézier curve's four points, at places between its ends.
_BEZIER = np.array([1, 3, 3, 1]) * _STEPS ** np.arange(4) * (1 - _STEPS) ** np.arange(4)[::-1]


def _files(source: MaskSource) -> list[tuple[File, list[Any], dict[str, Any]]]:
    """Each with its frames and its `config`."""
    found = []
    for file, content in source.json_files:
        whole = content if isinstance(content, dict) else {"frames": content}
        frames = whole.get("frames")
        if isinstance(frames, list) and any(
            isinstance(frame, dict) and {"name", "labels"} <= frame.keys() for frame in frames
        ):
            found.append((file, frames, whole.get("config") or {}))
    return found


def _outline(polygon: dict[str, Any]) -> Float[np.ndarray, "N 2"]:
    """Two vertices of type C are a curve's control points. A last pair leads back to the start."""
    points = np.asarray(polygon["vertices"], float).reshape(-1, 2)
    types, parts, index = polygon.get("types") or "", [points[:0]], 0
    while index < len(points):
        if types[index : index + 2] == "CC":
            parts.append(_BEZIER @ points.take(range(index - 1, index + 3), 0, mode="wrap"))
            index += 2
        else:
            parts.append(points[index : index + 1])
            index += 1
    return np.concatenate(parts)


def _fill(polygons: list[dict[str, Any]], size: Size) -> Region:
    """BDD100K's own tool fills polygons whether or not they are marked as closed."""
    return from_polygons([_outline(polygon) for polygon in polygons], size)


def _shape(label: dict[str, Any], depth: int, in_video: bool, listed: set[str]) -> Shape | None:
    if rle := label.get("rle"):
        region: Any = functools.partial(from_rle, rle)
    elif polygons := label.get("poly2d"):
        region = functools.partial(_fill, polygons)
    elif box := label.get("box2d"):
        return box_shape(box["x1"], box["y1"], box["x2"] + 1, box["y2"] + 1)
    else:
        return None
    name, attributes = str(label["category"]).strip(), label.get("attributes") or {}
    crowd = flag(attributes.get("crowd") or attributes.get("Crowd") or 0, "crowd")
    ignored = flag(attributes.get("ignored") or 0, "ignored") or str(label.get("id")) == "-1"
    if ignored or (name in _BDD100K_IGNORED and name not in listed):
        name = IGNORE
    identity = None if label.get("id") is None else str(label["id"])
    score = score_of(label.get("score"))
    place = depth if score is None else 0
    return Shape(name, region, identity if in_video else None, crowd, score, place, identity)


def _leaves(categories: list[dict[str, Any]]) -> Iterator[ListedClass]:
    for entry in categories:
        yield from (
            _leaves(entry["subcategories"]) if entry.get("subcategories") else [listed_class(entry)]
        )


def _size(*sizes: Any) -> Size | None:
    return next((frame_size(size["height"], size["width"]) for size in sizes if size), None)


def _document(
    file: File, frames: list[Any], config: dict[str, Any], source: MaskSource
) -> Document:
    classes = list(_leaves(config.get("categories") or []))
    listed = {each.name for each in classes}
    document = Document(file, [], lists_unlabelled=True, usual_size=_BDD100K_SIZE)
    for frame in frames:
        path, video = inner_path(frame["name"], source), frame.get("videoName")
        folder, name = folder_and_frame(path)
        labels = frame.get("labels") or []
        shapes = [_shape(label, depth, bool(video), listed) for depth, label in enumerate(labels)]
        of_masks = (frame_size(*label["rle"]["size"]) for label in labels if label.get("rle"))
        size = _size(frame.get("size"), config.get("imageSize")) or next(of_masks, None)
        position = frame.get("frameIndex") if video else None
        origin = Origin(path, None if position is None else whole_number(position))
        document.has_videos |= bool(video)
        sequence = inner_path(video, source) if video else folder
        document.add(sequence, name, Sheet([*filter(None, shapes)], size, origin))
    classes += map(ListedClass, sorted({shape.name for shape in document.shapes()} - listed))
    document.classes = [
        each._replace(is_thing=not is_amorphous(each.name)) if each.is_thing is None else each
        for each in classes
    ]
    return document


def _parse(source: MaskSource) -> list[Document]:
    documents = []
    for file, frames, config in _files(source):
        with reading_fields(file):
            documents.append(_document(file, frames, config, source))
    return documents


class ScalabelWriter(ShapeWriter):
    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        entry: dict[str, Any] = {"name": self.image_name(sequence, frame)}
        if not self.is_still(sequence, frame):
            entry |= {"videoName": sequence, "frameIndex": self.number(sequence, frame)}
        entry["size"] = {"height": size[0], "width": size[1]}
        self.spool.add("frames", json.dumps(entry | {"labels": [*map(self._label, segments)]}))

    def _label(self, segment: Segment) -> dict[str, Any]:
        (left, top, width, height), void = segment.box(), segment.label == VOID
        name = IGNORE if void else self.labels.names[segment.label]
        return {
            "id": str(segment.track_id or name),
            "category": name,
            "score": segment.score,
            "attributes": {
                "crowd": self.is_thing(segment) and not segment.track_id,
                "ignored": void,
            },
            "box2d": {"x1": left, "y1": top, "x2": left + width - 1, "y2": top + height - 1},
            "rle": segment.rle(),
        }

    def finish(self) -> None:
        classes = zip(self.labels.names, self.labels.is_thing, self.labels.colors)
        categories = [dict(zip(("name", "isThing", "color"), entry)) for entry in classes]
        config = json.dumps({"categories": categories})
        self.save_pieces(
            "labels.json", json_object(config=[config], frames=json_list(self.spool.read("frames")))
        )


SCALABEL = shape_format(
    _parse,
    ScalabelWriter,
    lambda source: bool(_files(source)),
    Holds(scores=True, shared_ids=False),
)
