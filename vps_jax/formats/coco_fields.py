"""The fields that COCO's instances and YouTube-VIS share."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from vps_jax.errors import UserError
from vps_jax.formats.base import Destination, MaskSource
from vps_jax.formats.categories import IGNORE, ListedClass, find_class, listed_class
from vps_jax.formats.regions import from_polygons, from_rle
from vps_jax.formats.shapes import Document, Shape, box_shape, score_of
from vps_jax.io.files import File
from vps_jax.io.json_files import flag, reading_fields, whole_number


class Listing(NamedTuple):
    """A file of annotations, and what names its images or videos."""

    file: File
    annotations: list[dict[str, Any]]
    content: dict[str, Any]  # Empty for bare results, which refer to the truth's.


def find_listings(
    source: MaskSource, media: str, is_annotation: Callable[[dict[str, Any]], bool]
) -> list[Listing]:
    """Whole files, or else bare lists of results. `media` is `images` or `videos`."""

    def fits(annotations: Any) -> bool:
        first = annotations[0] if isinstance(annotations, list) and annotations else None
        return isinstance(first, dict) and is_annotation(first)

    headed = [
        Listing(file, content.get("annotations") or [], content)
        for file, content in source.json_files
        if isinstance(content, dict)
        and media in content
        and (media == "images") == ("images" in content)
    ]
    empty = [x for x in headed if not x.annotations and "categories" in x.content]
    if whole := [x for x in headed if fits(x.annotations)]:
        # A test split lists its frames without labelling them.
        return whole + [
            x
            for x in empty
            if x.content.get("annotations") == [] and "test" not in x.file.path.rpartition("/")[2]
        ]
    content = empty[0].content if len(empty) == 1 else {}
    bare = [Listing(file, results, content) for file, results in source.json_files if fits(results)]
    return bare or [x for x in empty if x.content.get("annotations") == []]


def read_documents(
    listings: list[Listing], source: MaskSource, read: Callable[[Listing, MaskSource], Document]
) -> list[Document]:
    """A missing or misshapen field is reported as its file's."""
    documents = []
    for listing in listings:
        with reading_fields(listing.file):
            documents.append(read(listing, source))
    return documents


def id_of(value: Any) -> int | str:
    """An image's or video's. Files write one id as 7, 7.0 and "7", but "07" may be another."""
    text = str(value).strip().removesuffix(".0")
    return int(text) if re.fullmatch("0|[1-9][0-9]{0,17}", text) else text


def read_classes(
    listing: Listing, source: MaskSource
) -> tuple[list[ListedClass], Mapping[int, str]]:
    """The classes, and their names by category id.

    Roboflow lists a parent of all the classes among them, which is left out.
    """
    if "categories" not in listing.content:
        if not source.categories:
            raise UserError("lists no categories. Name its classes with --classes.")
        return [], source.categories
    entries = listing.content["categories"]
    by_id = {whole_number(entry["id"]): listed_class(entry) for entry in entries}
    if len(by_id) < len(entries):
        raise UserError("two categories have one id.")
    used = {str(annotation.get("category_id")) for annotation in listing.annotations}
    parents = {entry.get("supercategory") for entry in entries}
    unused_parents = {
        whole_number(entry["id"])
        for entry in entries
        if entry.get("supercategory") == "none"
        and entry["name"] in parents
        and str(entry["id"]) not in used
    }
    classes = [by_id[number] for number in sorted(by_id.keys() - unused_parents)]
    return classes, {number: each.name for number, each in by_id.items()}


def read_shape(
    annotation: dict[str, Any], segmentation: Any, box: Any, names: Mapping[int, str]
) -> Shape | None:
    """None for an annotation that has neither a mask nor a box."""
    if (number := whole_number(annotation["category_id"])) not in names:
        raise UserError(f"the category_id {number} isn't listed.")
    if not segmentation or (isinstance(segmentation, list) and not any(segmentation)):
        if not box:
            return None
        left, top, width, height = map(float, box)
        return box_shape(left, top, left + width, top + height)
    if isinstance(segmentation, list) and isinstance(segmentation[0], int | float):
        segmentation = [segmentation]
    fill: Any = from_rle if isinstance(segmentation, dict) else from_polygons
    # CVAT, which adds `attributes`, flags every run-length mask as a crowd.
    crowd = flag(annotation.get("iscrowd") or 0, "iscrowd") and "attributes" not in annotation
    name = IGNORE if flag(annotation.get("ignore") or 0, "ignore") else names[number]
    region = functools.partial(fill, segmentation)
    return Shape(name, region, crowd=crowd, score=score_of(annotation.get("score")))


def thing_categories(destination: Destination) -> dict[int, dict[str, Any]]:
    """The entry of each thing class. Its id is the truth's or the data set's, or counts from 1."""
    labels = destination.labels
    listed = next((x.categories for x in destination.origins.values() if x.categories), {})
    own = {find_class(labels, name): number for number, name in listed.items()}
    things = [label for label, thing in enumerate(labels.is_thing) if thing]
    if not all(label in own for label in things):
        own = dict(enumerate(labels.label_ids)) or {label: n for n, label in enumerate(things, 1)}
    return {
        label: {
            "id": own[label],
            "name": labels.names[label],
            "supercategory": "",
            "color": labels.colors[label],
        }
        for label in things
    }


class Ids:
    """Numbers images or videos as the truth does, or else from 1."""

    def __init__(self, given: Iterable[tuple[Any, int | str | None]]) -> None:
        known = dict(given)
        is_whole = None not in known.values() and len(set(known.values())) == len(known)
        self._known, self._count = known if is_whole else {}, 0

    def take(self, key: Any) -> int | str | None:
        self._count += 1
        return self._known.get(key, self._count)
