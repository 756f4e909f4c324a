"""Writes a palette PNG of classes as VOC has it, and one of objects as DAVIS or VOC has it."""

import numpy as np

from vps_jax.formats.base import Destination, Writer
from vps_jax.formats.indexed.legends import VOC_PALETTE
from vps_jax.formats.pixel_codes import track_ids_within
from vps_jax.formats.spool import Spool
from vps_jax.io.images import encode_palette_png
from vps_jax.structures import VOID, Panoptic


def encode_objects(panoptic: Panoptic) -> bytes:
    ids = np.where(
        panoptic.classes == VOID, VOID, track_ids_within(panoptic, VOID - 1, "a palette PNG")
    )
    return encode_palette_png(ids.astype(np.uint8).take(panoptic.slots), VOC_PALETTE)


class IndexedWriter(Writer):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._names, self._palette = Spool(), VOC_PALETTE.copy()
        colors = destination.labels.colors
        if len({*colors, tuple(VOC_PALETTE[VOID].tolist())}) > len(colors):  # Tools go by colour.
            self._palette[: len(colors)] = colors

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        still = self.is_still(sequence, frame)
        name = sequence if still else f"{sequence}/{frame}"
        if any(self.destination.labels.is_thing):
            folder = "SegmentationObject" if still else "Annotations"
            self.save(f"{folder}/{name}.png", encode_objects(panoptic))
        classes = panoptic.classes.astype(np.uint8).take(panoptic.slots)
        self.save(f"SegmentationClass/{name}.png", encode_palette_png(classes, self._palette))
        self._names.add("", f"{name}\n")

    def finish(self) -> None:
        self.save_pieces("ImageSets/Segmentation/default.txt", self._names.read(""))
        entries = zip(self.destination.labels.names, self._palette.tolist())
        lines = (f"{name}:{red},{green},{blue}::\n" for name, (red, green, blue) in entries)
        self.save_pieces("labelmap.txt", ("# label:color_rgb:parts:actions\n", *lines))
