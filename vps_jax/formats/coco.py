"""COCO panoptic: NAME/FRAME.png of segment ids, and NAME.json whose annotations name the PNGs."""

import functools

from vps_jax.formats.base import Destination, Format, MaskSource
from vps_jax.formats.listings import (
    Annotation,
    ListingWriter,
    NamedAnnotations,
    find_listing,
    read_listed,
)
from vps_jax.formats.pairing import Key, folder_and_name, shortest_name
from vps_jax.structures import Panoptic


def _recognise(source: MaskSource) -> bool:
    listing = find_listing(source)
    return (
        listing is not None
        and "file_name" in listing.first_annotation
        and not listing.file.path.endswith("/pred.json")  # VPSNet's may have file names too.
    )


def _by_file_name(annotations: list[Annotation], keys: list[Key]) -> NamedAnnotations:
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


class CocoWriter(ListingWriter):
    """A submission has its split in its name, and the data set's own category ids."""

    def __init__(self, destination: Destination, stem: str = "panoptic") -> None:
        super().__init__(destination)
        self._stem = stem
        if destination.split:
            self._stem = f"{stem}_{destination.split}"
            self.category_ids = destination.labels.label_ids or self.category_ids

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        name = shortest_name(sequence, frame)
        self.add(sequence, self._stem, name, int(name) if name.isdecimal() else name, panoptic)

    def finish(self) -> None:
        self.save_listing(f"{self._stem}.json", self.annotations(self.sequences))


COCO = Format(
    functools.partial(read_listed, name_annotations=_by_file_name), CocoWriter, _recognise
)
