"""YouTube-VIS and OVIS: a JSON file of videos, and of objects with a mask or null a frame."""

import collections
import json
from collections.abc import Iterator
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
from vps_jax.formats.regions import Segment, compressed, frame_size
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.formats.shapes import (
    Document,
    Sheet,
    folder_and_frame,
    inner_path,
    number_name,
    shape_format,
)
from vps_jax.formats.spool import json_list, json_object
from vps_jax.structures import Size


def _listings(source: MaskSource) -> list[Listing]:
    return find_listings(source, "videos", lambda x: bool({"segmentations", "bboxes"} & x.keys()))


def _add_videos(
    document: Document, listing: Listing, source: MaskSource, names: Any
) -> dict[Any, list[Sheet]]:
    sheets = {}
    for video in listing.content["videos"]:
        video_id, size = id_of(video["id"]), frame_size(video["height"], video["width"])
        paths = [inner_path(path, source) for path in video["file_names"]]
        name = video.get("name") or (paths and folder_and_frame(paths[0])[0]) or video_id
        if video_id in sheets:
            raise UserError(f"two videos have the id {video_id}.")
        sheets[video_id] = [
            document.add(
                inner_path(str(name), source),
                folder_and_frame(path)[1],
                Sheet([], size, Origin(path, position, None, video_id, names)),
            )
            for position, path in enumerate(paths)
        ]
    return sheets


def _add_results(
    document: Document, listing: Listing, source: MaskSource
) -> dict[Any, list[Sheet]]:
    """Bare results have only the ids of the truth's videos. Without those, they count from 1."""
    frames = collections.defaultdict(list)
    places = {
        name: number for number, name in enumerate(dict.fromkeys(x for x, _ in source.wanted), 1)
    }
    for key in source.wanted:
        frames[source.origins.get(key, Origin()).video_id or places[key[0]]].append(key)
    sheets, document.sparse = {}, True
    for annotation in listing.annotations:
        if (video_id := id_of(annotation["video_id"])) not in sheets:
            masks = annotation.get("segmentations") or ()
            size = next((frame_size(*x["size"]) for x in masks if isinstance(x, dict)), None)
            name = inner_path(str(video_id), source)
            keys = frames.get(video_id) or [(name, number_name(n)) for n in range(len(masks))]
            origin = Origin(video_id=video_id, categories=source.categories)
            sheets[video_id] = [document.add(*key, Sheet([], size, origin)) for key in keys]
    return sheets


def _document(listing: Listing, source: MaskSource) -> Document:
    classes, names = read_classes(listing, source)
    # The benchmarks list their val and test videos, and withhold the annotations.
    is_withheld = not listing.annotations
    document = Document(listing.file, classes, lists_unlabelled=is_withheld, has_videos=True)
    if listing.content:
        videos = _add_videos(document, listing, source, names)
    else:
        videos = _add_results(document, listing, source)
    for index, annotation in enumerate(listing.annotations):
        if (video_id := id_of(annotation["video_id"])) not in videos:
            raise UserError(f"an annotation has the video_id {video_id}, which isn't listed.")
        sheets, identity = videos[video_id], annotation.get("track_id", annotation.get("id"))
        identity = (index,) if identity is None else id_of(identity)
        masks, boxes = (
            annotation.get(x) or [None] * len(sheets) for x in ("segmentations", "bboxes")
        )
        if len(masks) != len(sheets):
            raise UserError(
                f"an object has {len(masks)} masks, and video {video_id} {len(sheets)} frames."
            )
        for sheet, mask, box in zip(
            sheets, masks, boxes if not any(masks) else [None] * len(masks)
        ):
            if shape := read_shape(annotation, mask, box, names):
                sheet.shapes.append(shape._replace(identity=identity))
    return document


def _parse(source: MaskSource) -> list[Document]:
    return read_documents(_listings(source), source, _document)


class YtvisWriter(ShapeWriter):
    """Writes a whole file, and beside it the bare results that the benchmarks' servers take."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._categories = thing_categories(destination)
        self._objects: dict[tuple[str, int, int], None] = {}  # Sequence, class and track id.

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        self.check_one_size(sequence, size)
        self.spool.add(sequence, self.image_name(sequence, frame))
        for x in filter(self.is_thing, segments):
            self._objects[key := (sequence, x.label, x.track_id)] = None
            self.spool.add(
                key,
                json.dumps(
                    [self.lengths[sequence], x.score, x.plain_rle(), x.region.area, x.box()]
                ),
            )

    def _annotations(self, video_ids: dict[str, Any], as_results: bool) -> Iterator[str]:
        """The benchmarks' tools want lists of counts in labels, and strings in results."""
        for number, (sequence, label, track_id) in enumerate(self._objects, 1):
            (height, width), length = self.sizes[sequence], self.lengths[sequence]
            columns: dict[str, list[Any]] = {
                x: [None] * length for x in ("segmentations", "areas", "bboxes")
            }
            scores = []
            for position, score, *values in map(
                json.loads, self.spool.read((sequence, label, track_id))
            ):
                scores.append(score)
                for column, value in zip(columns.values(), values):
                    column[position] = value
            if as_results:
                columns["segmentations"] = [x and compressed(x) for x in columns["segmentations"]]
            fields = {
                "id": number,
                "video_id": video_ids[sequence],
                "category_id": self._categories[label]["id"],
                "track_id": track_id,
                "iscrowd": int(not track_id),
                "score": round(sum(scores) / len(scores), 4),
            }
            yield json.dumps(
                fields | {"height": height, "width": width, "length": length} | columns
            )

    def finish(self) -> None:
        ids = Ids(
            (key[0], self.destination.origin(*key).video_id) for key in self.destination.frames
        )
        video_ids = {sequence: ids.take(sequence) for sequence in self.sizes}
        videos = (
            json.dumps(
                {"id": video_ids[name], "name": name, "height": height, "width": width}
                | {"length": self.lengths[name], "file_names": list(self.spool.read(name))}
            )
            for name, (height, width) in self.sizes.items()
        )
        self.save_pieces("results.json", json_list(self._annotations(video_ids, as_results=True)))
        listing = json_object(
            info=["{}"],
            licenses=["[]"],
            categories=[json.dumps(list(self._categories.values()))],
            videos=json_list(videos),
            annotations=json_list(self._annotations(video_ids, as_results=False)),
        )
        self.save_pieces("instances.json", listing)


YTVIS = shape_format(
    _parse,
    YtvisWriter,
    lambda source: bool(_listings(source)),
    Holds(stuff=False, void=False, scores=True),
)
