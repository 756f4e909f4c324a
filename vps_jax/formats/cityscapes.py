"""Cityscapes: results are COCO panoptic under cityscapesScripts' names; truth is instanceIds."""

import functools

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.base import Format
from vps_jax.formats.coco import COCO, CocoWriter
from vps_jax.formats.pixel_codes import check_classes
from vps_jax.io.images import decode_values
from vps_jax.structures import VOID, LabelSpace, Panoptic

_LAST_LABEL_ID = 33


def decode_instance_ids(content: bytes, labels: LabelSpace) -> Panoptic:
    """A value is 1000 × label id + object number, or a label id alone: stuff, or a crowd."""
    train_ids = np.full(_LAST_LABEL_ID + 1, VOID)
    train_ids[list(labels.label_ids)] = range(len(labels))

    def decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        label_ids = np.where(values < 1000, values, values // 1000)
        if label_ids.max() > _LAST_LABEL_ID:
            raise UserError(f"{values[label_ids.argmax()]} isn't a value of gtFine's instanceIds.")
        return check_classes(train_ids[label_ids], values * (values >= 1000), labels)

    return Panoptic.from_codes(decode_values(content), decode)


CITYSCAPES = Format(
    COCO.read,
    functools.partial(CocoWriter, stem="cityscapes_panoptic"),
    None,
    COCO.classes,
    COCO.holds,
)
