"""COCO's instances: one JSON file of images, and of objects as polygons or run lengths."""

import json
from typing import Any

from vps_jax.errors import UserError
from vps_jax.formats.base import Destination, Holds, MaskSource, Origin
from vps_jax.formats.coco_fields import (
    Ids,
    Listing,
    find_listings,
    id_of,
    read_classes,
    read_documents,
    read_shape,
    thing_categories,
)
from vps_jax.formats.pairing import is_still
from vps_jax.formats.regions import Segment, frame_size
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.formats.shapes import Document, Sheet, folder_and_frame, inner_path, shape_format
from vps_jax.formats.spool import json_list, json_object
from vps_jax.io.json_files import whole_number
from vps_jax.structures import Size

# What tools call an object's lasting id, in an annotation or in its `attributes`.
_ID_FIELDS = ("track_id", "instance_id", "ins_id", "object_id")


def _is_annotation(entry: dict[str, Any]) -> bool:
    return "image_id" in entry and bool({"segmentation", "bbox"} & entry.keys())


def _listings(source: MaskSource) -> list[Listing]:
    """COCO's own download has its people again in a file of key points."""
    listings = find_listings(source, "images", _is_annotation)
    return [x for x in listings if "/person_keypoints_" not in x.file.path] or listings


def _identity(annotation: dict[str, Any]) -> Any:
    attributes = annotation.get("attributes")
    for fields in annotation, attributes if isinstance(attributes, dict) else {}:
        for name in _ID_FIELDS:
            if fields.get(name) not in (None, "", -1):
                return id_of(fields[name])
    return None


def _add_images(
    document: Document, listing: Listing, source: MaskSource, names: Any
) -> dict[Any, Sheet]:
    videos = {
        id_of(x["id"]): x.get("name") or x.get("file_name")
        for x in listing.content.get("videos") or ()
    }
    sheets = {}
    for image in listing.content["images"]:
        path = inner_path(image["file_name"], source)
        sequence, frame = folder_and_frame(path)
        if (video := image.get("video_id")) is not None:
            document.has_videos = True
            sequence = inner_path(str(videos.get(id_of(video)) or sequence or video), source)
        position = image.get("frame_id") if video is not None else None
        position = None if position is None else whole_number(position)
        origin = Origin(path, position, id_of(image["id"]), categories=names)
        size = frame_size(image["height"], image["width"]) if image.get("height") else None
        if origin.image_id in sheets:
            raise UserError(f"two images have the id {origin.image_id}.")
        sheets[origin.image_id] = document.add(sequence, frame, Sheet([], size, origin))
    return sheets


def _add_results(document: Document, listing: Listing, source: MaskSource) -> dict[Any, Sheet]:
    """Bare results have only the ids of the truth's images or, without a truth, numbers."""
    keys = {id_of(x.image_id): key for key, x in source.origins.items() if x.image_id is not None}
    keys = keys or {id_of(key[1].lstrip("0") or 0): key for key in source.wanted if is_still(*key)}
    sheets, document.sparse = {}, True
    for annotation in listing.annotations:
        if (image_id := id_of(annotation["image_id"])) not in sheets:
            key = keys.get(image_id, ("", inner_path(f"{image_id:0>6}", source)))
            mask = annotation.get("segmentation")
            size = frame_size(*mask["size"]) if isinstance(mask, dict) else None
            sheets[image_id] = document.add(*key, Sheet([], size, Origin(image_id=image_id)))
    return sheets


def _document(listing: Listing, source: MaskSource) -> Document:
    classes, names = read_classes(listing, source)
    document = Document(listing.file, classes, lists_unlabelled=True)
    if listing.content:
        sheets = _add_images(document, listing, source, names)
    else:
        sheets = _add_results(document, listing, source)
    for annotation in listing.annotations:
        if (image_id := id_of(annotation["image_id"])) not in sheets:
            raise UserError(f"an annotation has the image_id {image_id}, which isn't listed.")
        outline = annotation.get("segmentation"), annotation.get("bbox")
        if shape := read_shape(annotation, *outline, names):
            sheets[image_id].shapes.append(shape._replace(identity=_identity(annotation)))
    return document


def _parse(source: MaskSource) -> list[Document]:
    return read_documents(_listings(source), source, _document)


class CocoInstancesWriter(ShapeWriter):
    """Track ids are also among the `attributes`, where CVAT and Datumaro look for them."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._categories = thing_categories(destination)
        self._images = Ids((key, destination.origin(*key).image_id) for key in destination.frames)
        self._videos: dict[str, int] = {}
        self._count = 0

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        image_id, still = self._images.take((sequence, frame)), self.is_still(sequence, frame)
        image = {"id": image_id, "file_name": self.image_name(sequence, frame)}
        image |= {"height": size[0], "width": size[1]}
        if not still:
            image["video_id"] = self._videos.setdefault(sequence, len(self._videos) + 1)
            image["frame_id"] = self.number(sequence, frame)
        self.spool.add("images", json.dumps(image))
        for segment in filter(self.is_thing, segments):
            self._count += 1
            annotation = {
                "id": self._count,
                "image_id": image_id,
                "category_id": self._categories[segment.label]["id"],
                "segmentation": segment.rle(),
                "area": segment.region.area,
                "bbox": segment.box(),
                "iscrowd": int(not segment.track_id),
                "score": segment.score,
            }
            if segment.track_id and not still:
                annotation["track_id"] = segment.track_id
                annotation["attributes"] = {"track_id": segment.track_id}
            self.spool.add("annotations", json.dumps(annotation))

    def finish(self) -> None:
        videos = [{"id": number, "name": name} for name, number in self._videos.items()]
        listing = json_object(
            info=["{}"],
            licenses=["[]"],
            categories=[json.dumps(list(self._categories.values()))],
            videos=[json.dumps(videos)],
            images=json_list(self.spool.read("images")),
            annotations=json_list(self.spool.read("annotations")),
        )
        self.save_pieces(
            f"annotations/instances_{self.destination.split or 'default'}.json", listing
        )
        self.path_of("images").mkdir(exist_ok=True)  # Datumaro, and so CVAT, demands this folder.


COCO_INSTANCES = shape_format(
    _parse,
    CocoInstancesWriter,
    lambda source: bool(_listings(source)),
    Holds(stuff=False, void=False, scores=True),
)
