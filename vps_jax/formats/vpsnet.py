"""VPSNet's files for Cityscapes-VPS.

Results are pan_pred/FRAME.png of segment ids, and pred.json with an annotation for each labelled
frame, in the truth's order. The truth comes as cls and inst PNGs, or as panoptic_inst PNGs.
"""

import functools
import zipfile

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.base import Format, Holds, MaskSource
from vps_jax.formats.listings import ListingWriter, by_position, find_listing, read_listed
from vps_jax.formats.pairing import shortest_name
from vps_jax.formats.pixel_codes import check_classes
from vps_jax.io.files import File
from vps_jax.io.images import decode_colors, decode_values
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs


def decode_cls_and_inst(colors_file: File, instances_file: File, labels: LabelSpace) -> Panoptic:
    """As the authors do: classes by colour, and each instance's class by its commonest colour."""
    colors, instances = colors_file.decode(decode_colors), instances_file.decode(decode_values)
    if colors.shape != instances.shape:
        raise UserError(f"{colors_file.path} and {instances_file.path} differ in size.")
    class_of_color = {r + (g << 8) + (b << 16): i for i, (r, g, b) in enumerate(labels.colors)}
    codes = instances.astype(np.int64) << 24 | colors
    starts, lengths = find_runs(codes)
    areas = np.bincount(np.unique(codes.ravel()[starts], return_inverse=True)[1], lengths)

    def decode(distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = distinct >> 24
        painted = np.array(
            [class_of_color.get(code & 0xFFFFFF, VOID) for code in distinct.tolist()]
        )
        classes, ids = np.where(labels.thing_table[painted], VOID, painted), np.zeros_like(values)
        for value in np.unique(values[values >= 1000]):
            mask = values == value
            winner = painted[mask][areas[mask].argmax()]  # A tie goes to the lowest colour.
            if labels.thing_table[winner]:
                classes[mask], ids[mask] = winner, winner * 1000 + value % 1000
        return classes, ids

    return Panoptic.from_codes(codes, decode)


def decode_panoptic_inst(content: bytes, labels: LabelSpace) -> Panoptic:
    """A value is 1000 × class + object number, or a class alone."""

    def decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return check_classes(np.where(values < 1000, values, values // 1000), values, labels)

    return Panoptic.from_codes(decode_values(content), decode)


def _recognise(source: MaskSource) -> bool:
    listing = find_listing(source)
    if listing and "segments_info" in listing.first_annotation:
        return True
    return bool(source.find(r"pan_pred/(.+)\.png"))


class VpsnetWriter(ListingWriter):
    """Also packs both parts as submission.zip, which is what the benchmark's server takes."""

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        name = shortest_name(sequence, frame)
        self.add(sequence, "pan_pred", name, name, panoptic)

    def finish(self) -> None:
        listing = self.save_listing("pred.json", self.annotations(self.sequences))
        if not self.destination.split:
            return
        pngs, partial = listing.with_name("pan_pred"), listing.with_name(".submission.zip")
        with zipfile.ZipFile(partial, "w") as outer:
            outer.write(listing, listing.name)
            with outer.open("pan_pred.zip", "w") as member, zipfile.ZipFile(member, "w") as inner:
                for path in sorted(pngs.rglob("*.png")):
                    inner.write(path, path.relative_to(pngs))
        partial.replace(listing.with_name("submission.zip"))


# Where class numbers could be train ids or label ids, VPSNet's own scorer reads train ids.
VPSNET = Format(
    functools.partial(read_listed, name_annotations=by_position, prefer_train_ids=True),
    VpsnetWriter,
    _recognise,
    holds=Holds(scores=True, shared_ids=False),
)
