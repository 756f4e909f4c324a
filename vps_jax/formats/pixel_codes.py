"""Helpers for formats that pack classes and ids into pixel values. Both ways are checked."""

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.io.images import encode_image
from vps_jax.structures import VOID, LabelSpace, Panoptic


def check_classes(
    classes: np.ndarray, ids: np.ndarray, labels: LabelSpace
) -> tuple[np.ndarray, np.ndarray]:
    """Refuses unknown classes, and drops the ids of stuff: a stuff class is one segment."""
    unknown = np.unique(classes[((classes < 0) | (classes >= len(labels))) & (classes != VOID)])
    if unknown.size:
        raise UserError(
            f"unknown class {name_some(unknown.tolist())}; "
            f"classes are 0 to {len(labels) - 1}, and {VOID} is void."
        )
    return classes, ids * labels.thing_table[classes]


def track_ids_within(panoptic: Panoptic, limit: int, file_kind: str) -> np.ndarray:
    """The track id of each slot. One that the file can't hold is refused, never wrapped round."""
    ids = np.asarray(panoptic.track_ids)
    if ids.max() > limit:
        raise UserError(f"track id {ids.max()} doesn't fit {file_kind}, whose limit is {limit}.")
    return ids


def paint_codes(panoptic: Panoptic, codes: np.ndarray) -> bytes:
    """A PNG in which each slot has its colour code R + 256·G + 65536·B."""
    rgba = np.asarray(codes, "<u4").take(panoptic.slots).view(np.uint8)
    return encode_image(rgba.reshape(*panoptic.slots.shape, 4))
