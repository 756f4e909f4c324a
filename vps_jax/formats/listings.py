"""What COCO panoptic and its video relatives share: segment-id PNGs, and a JSON file of them."""

import collections
import functools
import json
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from vps_jax.errors import UserError, name_some
from vps_jax.formats.base import Destination, Masks, MaskSource, Reader, Writer
from vps_jax.formats.frame_files import Rewriter, find_frame_files
from vps_jax.formats.numbering import category_numberings, choose_numbering
from vps_jax.formats.pairing import Key
from vps_jax.formats.segment_ids import decode_rgb_ids, describe_segments, encode_rgb_ids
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


def find_listing(source: MaskSource) -> Listing | None:
    listings = []
    for file, content in source.json_files:
        if isinstance(content, dict) and (annotations := content.get("annotations")):
            if not isinstance(annotations, list) or not isinstance(annotations[0], dict):
                raise UserError(f"{file.path}: `annotations` must be a list of objects.")
            listings.append(Listing(file, content))
    if len(listings) > 1:
        raise UserError(f"keep just one of {name_some([x.file.path for x in listings])}.")
    return listings[0] if listings else None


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
    pngs = [(file.path, file) for file in find_frame_files(source, ".png", "pan_pred").values()]
    pairing = source.pairing((path for path, _ in pngs), ".png")
    if listing is None:
        raise UserError(
            f"{source.path}: the {source.format} format needs a JSON file with annotations, "
            "such as pred.json."
        )
    files = pairing.pair(pngs, "prediction")
    content = listing.content
    with reading_fields(listing.file):
        named = name_annotations(content["annotations"], pairing.keys)
        counts = collections.Counter(path for path, _ in named)
        if repeated := [path for path, count in counts.items() if count > 1]:
            raise UserError(f"two annotations for {name_some(repeated, 3)}.")
        annotations = pairing.pair(named, "annotation")
        segments = {key: annotation["segments_info"] for key, annotation in annotations.items()}
        used = (
            (frame, {whole_number(segment["category_id"]) for segment in listed})
            for (_, frame), listed in segments.items()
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
    """Writes segment-id PNGs. Their annotations wait in a hidden file, to keep memory flat."""

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self.category_ids: Sequence[int] = range(len(destination.labels))
        self._waiting = destination.folder / ".annotations"
        # For each sequence, the byte ranges of that file that hold its annotations, one a line.
        self.sequences: dict[str, list[list[int]]] = collections.defaultdict(list)

    def add(
        self, sequence: str, folder: str, name: str, image_id: int | str, panoptic: Panoptic
    ) -> None:
        """Saves FOLDER/NAME.png, and notes its annotation."""
        self.save(f"{folder}/{name}.png", encode_rgb_ids(panoptic))
        segments = describe_segments(panoptic, self.category_ids)
        annotation = {"image_id": image_id, "file_name": f"{name}.png", "segments_info": segments}
        ranges = self.sequences[sequence]
        with self._waiting.open("ab") as file:
            if not ranges or ranges[-1][1] != file.tell():
                ranges.append([file.tell(), file.tell()])
            ranges[-1][1] += file.write(f"{json.dumps(annotation)}\n".encode())

    def annotations(self, sequences: Iterable[str]) -> Iterator[list[str]]:
        """The JSON text of each annotation of these sequences, for `with_annotations`."""
        for start, end in (span for name in sequences for span in self.sequences[name]):
            with self._waiting.open("rb") as file:
                file.seek(start)
                while file.tell() < end:
                    yield [file.readline().decode().rstrip()]

    def save_listing(self, name: str, annotations: Iterable[Iterable[str]]) -> pathlib.Path:
        folder = self.destination.folder
        folder.mkdir(parents=True, exist_ok=True)
        with (partial := folder / f".{name}.partial").open("w", encoding="utf-8") as file:
            file.writelines(with_annotations({}, annotations))
        self._waiting.unlink(missing_ok=True)
        os.replace(partial, folder / name)
        return folder / name
