"""Waymo's cameras, and its Label message to and from `Panoptic`."""

from typing import Any

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.pixel_codes import check_classes
from vps_jax.io.images import decode_values, encode_image
from vps_jax.structures import MAX_TRACK_ID, VOID, LabelSpace, Panoptic

# By their numbers in the files, from left to right.
CAMERAS = {4: "SIDE_LEFT", 2: "FRONT_LEFT", 1: "FRONT", 3: "FRONT_RIGHT", 5: "SIDE_RIGHT"}

# A pixel is divisor × (class + 1) + an id that holds within the image. 0 is void.
_MIN_DIVISOR = 1000


def decode_label(label: Any, labels: LabelSpace, is_truth: bool = True) -> Panoptic:
    """Track ids are the global ones. In the truth, an object that isn't tracked is crowd."""
    global_ids = {x.local_id: x.global_id for x in label.objects if x.is_tracked or not is_truth}
    if label.divisor < 1:
        raise UserError("the label has no divisor.")

    def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers, local_ids = np.divmod(codes, label.divisor)
        ids = np.array([global_ids.get(local, 0) for local in local_ids.tolist()]) & MAX_TRACK_ID
        return check_classes(np.where(numbers == 0, VOID, numbers - 1), ids, labels)

    return Panoptic.from_codes(decode_values(label.png), decode)


def encode_label(panoptic: Panoptic, label: Any, labels: LabelSpace) -> None:
    """Fills a Label message."""
    global_ids, local_ids = np.unique(np.pad(panoptic.track_ids, (1, 0)), return_inverse=True)
    label.divisor = max(_MIN_DIVISOR, len(global_ids))
    if label.divisor * (len(labels) + 1) >= 2**16:
        raise UserError(f"{len(global_ids) - 1} objects in one image don't fit Waymo's 16-bit PNG.")
    codes = (label.divisor * (panoptic.classes + 1) + local_ids[1:]) * (panoptic.classes != VOID)
    label.png = encode_image(codes.astype(np.uint16)[panoptic.slots])
    for local_id, global_id in enumerate(global_ids.tolist()[1:], 1):
        label.objects.add(local_id=local_id, global_id=global_id)
