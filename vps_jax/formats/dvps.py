"""Cityscapes-DVPS's files.

Results are FRAME.png as ViP-DeepLab's eval_dvpq.py reads them: the train id in R, with void one
past the last class, and in G an id of one byte that counts within its class and clip.
"""

import collections
import os

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats import step
from vps_jax.formats.base import Destination, Format, Masks, MaskSource, Writer
from vps_jax.formats.deeplab2 import decode_two_channel_png, encode_two_channel_png
from vps_jax.formats.frame_files import read_frame_files
from vps_jax.formats.numbering import Numbering, pixel_numberings
from vps_jax.formats.pairing import shortest_name
from vps_jax.formats.pixel_codes import check_classes
from vps_jax.io.images import decode_values
from vps_jax.structures import VOID, LabelSpace, Panoptic

TRUE_VOID = 32  # The class number of void in the ground truth.


def decode_instance_train_ids(content: bytes, labels: LabelSpace) -> Panoptic:
    """The ground truth: a value is 1000 × class + object number, and object 0 is real."""

    def decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = values // 1000
        return check_classes(np.where(classes == TRUE_VOID, VOID, classes), values, labels)

    return Panoptic.from_codes(decode_values(content), decode)


def _numbering(source: MaskSource) -> Numbering:
    train_ids = pixel_numberings(source)[0]
    return train_ids._replace(class_of={len(source.labels): VOID, **train_ids.class_of})


def _recognise(source: MaskSource) -> bool:
    """These PNGs could pass for STEP's, so they count only for their own benchmark.

    They must lie in the folder itself, and the first must have train ids and nothing in B.
    """
    if source.benchmark_format != "dvps":
        return False
    files = list(source.find(r"(.+)\.png").values())
    if not files or any(os.path.dirname(file.path) != source.path for file in files):
        return False
    first = files[0].decode(step.decode_unchecked)
    has_train_ids = set(first.classes.tolist()) <= _numbering(source).class_of.keys()
    return has_train_ids and source.numbering != "label_ids" and not (first.track_ids & 255).any()


def _read(source: MaskSource) -> Masks:
    return read_frame_files(source, ".png", decode_two_channel_png, [_numbering(source)])


class DvpsWriter(Writer):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        # For each sequence and class, the file's id for each track id.
        self._file_ids: dict[tuple[str, int], dict[int, int]] = collections.defaultdict(dict)

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        ids = np.zeros_like(panoptic.track_ids)
        for slot in np.flatnonzero(panoptic.track_ids):
            file_ids = self._file_ids[sequence, int(panoptic.classes[slot])]
            ids[slot] = file_ids.setdefault(int(panoptic.track_ids[slot]), len(file_ids) + 1)
        if ids.max() > 255:
            raise UserError("over 255 objects of one class in a clip, which is DVPS's limit.")
        void = len(self.destination.labels)
        classes = np.where(panoptic.classes == VOID, void, panoptic.classes)
        content = encode_two_channel_png(panoptic._replace(classes=classes, track_ids=ids))
        self.save(f"{shortest_name(sequence, frame)}.png", content)


DVPS = Format(_read, DvpsWriter, _recognise)
