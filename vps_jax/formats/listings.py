"""What COCO panoptic and its video relatives share: segment-id PNGs, and a JSON file of them."""

import collections
import functools
import json
import pathlib
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vps_jax.errors import UserError, name_some
from vps_jax.formats.base import Destination, Masks, MaskSource, Reader, Writer
from vps_jax.formats.frame_files import Rewriter, find_frame_files
from vps_jax.formats.numbering import category_numberings, choose_numbering
from vps_jax.formats.pairing import Key, folder_and_name
from vps_jax.formats.segment_ids import decode_rgb_ids, describe_segments, encode_rgb_ids
from vps_jax.formats.spool import Spool
from vps_jax.io.files import File
from vps_jax.io.json_files import reading_fields, whole_number
from vps_jax.structures import Panoptic

Annotation = dict[str, Any]  # One frame's entry in the JSON file, with its `segments_info`.
NamedAnnotations = list[tuple[str, Annotation]]  # Each with the path of the PNG that it describes.


class Listing(NamedTuple):
    """The JSON file that has `annotations`."""

    file: File
    content: dict[str, Any]

    @property
    def first_annotation(self) -> Annotation:
        """Its fields tell the formats apart."""
        return self.content["annotations"][0]


def find_listings(source: MaskSource) -> list[Listing]:
    listings = []
    for file, content in source.json_files:
        if isinstance(content, dict) and (annotations := content.get("annotations")):
            if not isinstance(annotations, list) or not isinstance(annotations[0], dict):
                raise UserError(f"{file.path}: `annotations` must be a list of objects.")
            listings.append(Listing(file, content))
    return listings


def find_listing(source: MaskSource) -> Listing | None:
    if len(listings := find_listings(source)) > 1:
        raise UserError(f"keep just one of {name_some([x.file.path for x in listings])}.")
    return listings[0] if listings else None


def by_file_name(annotations: list[Annotation], keys: list[Key]) -> NamedAnnotations:
    """A `file_name` usually leaves out the PNGs' folder, which is then that of the frame."""
    sequence_of = {frame: sequence for sequence, frame in keys}
    named = []
    for annotation in annotations:
        path = annotation["file_name"]
        folder, frame = folder_and_name(path)
        if not folder and frame in sequence_of:
            path = f"{sequence_of[frame]}/{path}"
        named.append((path, annotation))
    return named


def _by_image_id(source: MaskSource, annotations: list[Annotation]) -> dict[str, str]:
    """The frame's path for each `file_name`, if every annotation has the id of a true image."""
    paths = {
        str(x.image_id): f"{'/'.join(key)}.png"
        for key, x in source.origins.items()
        if x.image_id is not None
    }
    if not all(str(x.get("image_id")) in paths and "file_name" in x for x in annotations):
        return {}
    return {posixpath.basename(x["file_name"]): paths[str(x["image_id"])] for x in annotations}


def by_position(annotations: list[Annotation], keys: list[Key], of: str = "") -> NamedAnnotations:
    """Gives the nth annotation to the nth frame, as VPSNet's and VIPSeg's scorers do."""
    if len(annotations) != len(keys):
        where = f" of {of}" if of else ""
        raise UserError(
            f"{len(annotations)} annotations for the {len(keys)} labelled frames{where}."
        )
    return [(f"{'/'.join(key)}.png", annotation) for key, annotation in zip(keys, annotations)]


def read_listed(
    source: MaskSource,
    name_annotations: Callable[[list[Any], list[Key]], NamedAnnotations],
    prefer_train_ids: bool = False,
) -> Masks:
    """`name_annotations` takes the file's `annotations` and the frames, and says which is whose."""
    listing = find_listing(source)
    pngs = list(find_frame_files(source, ".png", "pan_pred").values())
    wrapper = posixpath.basename(listing.file.path).removesuffix(".json") if listing else ""
    pairing = source.pairing(pngs, ".png", wrapper)
    if listing is None:
        raise UserError(
            f"{source.path}: the {source.format} format needs a JSON file with annotations, "
            "such as pred.json."
        )
    content = listing.content
    with reading_fields(listing.file):
        listed = content["annotations"]
        renamed = _by_image_id(source, listed)
    renamed = renamed if len(renamed) == len(listed) else {}
    paths = (
        renamed.get(posixpath.basename(x.path)) or source.path_to_pair(x, wrapper) for x in pngs
    )
    files = pairing.pair(zip(paths, pngs), "prediction")
    with reading_fields(listing.file):
        if renamed:
            named = list(zip(renamed.values(), listed))
        elif not source.wanted and "file_name" in listing.first_annotation:
            named = by_file_name(listed, pairing.keys)
        else:
            named = name_annotations(listed, pairing.keys)
        counts = collections.Counter(path for path, _ in named)
        if repeated := [path for path, count in counts.items() if count > 1]:
            raise UserError(f"two annotations for {name_some(repeated, 3)}.")
        annotations = pairing.pair(named, "annotation")
        segments = {key: annotation["segments_info"] for key, annotation in annotations.items()}
        used = (
            (frame, {whole_number(segment["category_id"]) for segment in entries})
            for (_, frame), entries in segments.items()
        )
        candidates = category_numberings(source.labels)
        numbering = choose_numbering(source, candidates, used, prefer_train_ids)
    frames: dict[Key, Reader] = {
        key: functools.partial(file.decode, decode_rgb_ids, segments[key], numbering.class_of)
        for key, file in files.items()
    }
    category_ids, listing_name = numbering.numbers().tolist(), source.name_of(listing.file)

    def encode(key: Key, panoptic: Panoptic) -> bytes:
        annotations[key]["segments_info"] = describe_segments(panoptic, category_ids)
        return encode_rgb_ids(panoptic)

    class ListingRewriter(Rewriter):
        def finish(self) -> None:
            self.save(listing_name, json.dumps(content))

    rewriter = functools.partial(ListingRewriter, source=source, files=files, encode=encode)
    return Masks(frames, ids_span_classes=True, numbering=numbering.name, rewriter=rewriter)


def with_annotations(fields: dict[str, Any], annotations: Iterable[Iterable[str]]) -> Iterator[str]:
    """The JSON text of an object with `fields` and then `annotations`, piece by piece.

    Each annotation comes as the pieces of its own JSON text, so that the result can be nested.
    """
    yield json.dumps(fields | {"annotations": []}).removesuffix("]}")
    for index, pieces in enumerate(annotations):
        yield ", " if index else ""
        yield from pieces
    yield "]}"


class ListingWriter(Writer):
    """Writes segment-id PNGs, and their annotations at the end."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self.category_ids: Sequence[int] = range(len(destination.labels))
        self.spool = Spool()
        self.sequences: dict[str, None] = {}

    def add(
        self, sequence: str, folder: str, name: str, image_id: int | str, panoptic: Panoptic
    ) -> None:
        """Saves FOLDER/NAME.png, and notes its annotation."""
        self.save(f"{folder}/{name}.png", encode_rgb_ids(panoptic))
        segments = describe_segments(
            panoptic, self.category_ids, is_thing=self.destination.labels.is_thing
        )
        annotation = {"image_id": image_id, "file_name": f"{name}.png", "segments_info": segments}
        self.sequences[sequence] = None
        self.spool.add(sequence, json.dumps(annotation))

    def annotations(self, sequences: Iterable[str]) -> Iterator[list[str]]:
        """The JSON text of each annotation of these sequences, for `with_annotations`."""
        return ([text] for name in sequences for text in self.spool.read(name))

    def save_listing(self, name: str, annotations: Iterable[Iterable[str]]) -> pathlib.Path:
        return self.save_pieces(name, with_annotations({}, annotations))
