"""COCO panoptic: NAME/FRAME.png of segment ids, and NAME.json whose annotations name the PNGs."""

import functools
import json
import posixpath

from vps_jax.errors import UserError
from vps_jax.formats.base import Destination, Format, Holds, Masks, MaskSource, Origin, Reader
from vps_jax.formats.categories import (
    ListedClass,
    class_named,
    coco_categories,
    label_space,
    listed_class,
)
from vps_jax.formats.listings import (
    Listing,
    ListingWriter,
    by_file_name,
    find_listings,
    read_listed,
)
from vps_jax.formats.pairing import Key, folder_and_name, is_still, shortest_name
from vps_jax.formats.segment_ids import decode_true_rgb_ids
from vps_jax.formats.shapes import inner_path
from vps_jax.formats.splits import split_of_listing
from vps_jax.formats.spool import json_list, json_object
from vps_jax.io.files import search_path
from vps_jax.io.json_files import reading_fields, whole_number
from vps_jax.structures import LabelSpace, Panoptic


def _recognise(source: MaskSource) -> bool:
    return any(
        {"file_name", "segments_info"} <= listing.first_annotation.keys()
        and not listing.file.path.endswith("/pred.json")  # VPSNet's may have file names too.
        for listing in find_listings(source)
    )


def _whole_listings(source: MaskSource) -> list[Listing]:
    return [
        x
        for x in find_listings(source)
        if "categories" in x.content and "segments_info" in x.first_annotation
    ]


def _classes(source: MaskSource) -> LabelSpace | None:
    classes: list[ListedClass] = []
    for file, content in _whole_listings(source):
        with reading_fields(file):
            classes += map(
                listed_class, sorted(content["categories"], key=lambda x: whole_number(x["id"]))
            )
    return label_space(classes)


def _read_labels(source: MaskSource, listings: list[Listing]) -> Masks:
    """Each listing by its own categories. PNGs in folders of their own are a video's."""
    pngs = {search_path(file): file for file in source.find(r"(.+)\.png").values()}
    frames: dict[Key, Reader] = {}
    origins, untracked = {}, set()
    for file, content in listings:
        stem, split = (
            search_path(file).removesuffix(".json"),
            split_of_listing(source.tree.inner_path(file)),
        )
        with reading_fields(file):
            names = {whole_number(x["id"]): x["name"].strip() for x in content["categories"]}
            class_of = {number: class_named(source.labels, name) for number, name in names.items()}
            images = {image["id"]: image["file_name"] for image in content.get("images", ())}
            for annotation in content["annotations"]:
                path = inner_path(annotation["file_name"], source)
                places = stem, f"{stem}/{posixpath.basename(stem)}", posixpath.dirname(stem)
                if not (png := next(filter(None, (pngs.get(f"{x}/{path}") for x in places)), None)):
                    raise UserError(f"{path} isn't in the folder that is named after this file.")
                folder = posixpath.dirname(path)
                key = posixpath.join(split, folder or "frames"), folder_and_name(path)[1]
                untracked |= set() if folder else {key[0]}
                decode = decode_true_rgb_ids, annotation["segments_info"], source.labels, class_of
                frames[key] = functools.partial(png.decode, *decode)
                image = images.get(image_id := annotation.get("image_id"))
                origins[key] = Origin(
                    inner_path(image, source) if image else "", None, image_id, None, names, png
                )
    return Masks(frames, origins=origins, untracked=untracked)


def _read(source: MaskSource) -> Masks:
    if source.is_truth and (listings := _whole_listings(source)):
        return _read_labels(source, listings)
    return read_listed(source, by_file_name)


class CocoWriter(ListingWriter):
    """A submission has its split in its name, and the data set's own category ids."""

    def __init__(self, destination: Destination, stem: str = "panoptic") -> None:
        super().__init__(destination)
        self._stem = stem
        if destination.split:
            self._stem = f"{stem}_{destination.split}"
            self.category_ids = destination.labels.label_ids or self.category_ids

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        name = sequence if is_still(sequence, frame) else shortest_name(sequence, frame)
        origin, (height, width) = self.destination.origin(sequence, frame), panoptic.slots.shape
        image_id = origin.image_id if self.destination.split else None
        if image_id is None:
            image_id = int(name) if name.isdecimal() else name
        self.add(sequence, self._stem, name, image_id, panoptic)
        image = {
            "id": image_id,
            "file_name": origin.image or f"{name}.jpg",
            "height": height,
            "width": width,
        }
        self.spool.add(None, json.dumps(image))

    def finish(self) -> None:
        categories = coco_categories(self.destination.labels)
        listing = json_object(
            categories=[json.dumps([x | {"id": self.category_ids[x["id"]]} for x in categories])],
            images=json_list(self.spool.read(None)),
            annotations=json_list(text for (text,) in self.annotations(self.sequences)),
        )
        self.save_pieces(f"{self._stem}.json", listing)


COCO = Format(_read, CocoWriter, _recognise, _classes, Holds(scores=True, shared_ids=False))
