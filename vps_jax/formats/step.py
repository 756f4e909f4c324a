"""STEP: SEQUENCE/FRAME.png, with the class in R and the track id as 256·G + B.

DeepLab2 calls the same files three_channel_png.
"""

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.formats.frame_files import file_per_frame
from vps_jax.formats.pixel_codes import check_classes, paint_codes, track_ids_within
from vps_jax.io.images import decode_colors, has_palette
from vps_jax.structures import VOID, LabelSpace, Panoptic

_MAX_TRACK_ID = 2**16 - 1


def _unpack(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class numbers and track ids of the colour codes R + 256·G + 65536·B."""
    return codes & 255, (codes & 0xFF00) + (codes >> 16)


def decode_unchecked(content: bytes) -> Panoptic:
    """With the classes as the file numbers them."""
    return Panoptic.from_codes(decode_colors(content), _unpack)


def decode_step(content: bytes, labels: LabelSpace) -> Panoptic:
    return Panoptic.from_codes(
        decode_colors(content), lambda codes: check_classes(*_unpack(codes), labels)
    )


def decode_step_or_grey(content: bytes, labels: LabelSpace) -> Panoptic:
    """STEP's encoding or, if every pixel is grey, classes without objects."""

    def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes, ids = _unpack(codes)
        grey = (codes == classes * 0x010101).all()
        is_unknown = (classes >= len(labels)) & (classes != VOID)
        is_odd = is_unknown | (ids * ~labels.thing_table[classes] != 0)
        if not grey and is_odd.any() and has_palette(content):
            raise UserError(
                "a palette's indices could be classes or objects. Say which in classes.json, as "
                '{"palette": "classes", "categories": [...]} or with "objects", or give each class '
                "its `color` there. A grey PNG holds classes."
            )
        if not grey and is_unknown.any():
            raise UserError(
                f"unknown class {name_some(np.unique(classes[is_unknown]).tolist())} in red. "
                "If the colours stand for classes, give each class its `color` in classes.json."
            )
        return check_classes(classes, ids * ~grey, labels)

    return Panoptic.from_codes(decode_colors(content, allow_grey=True), decode)


def color_codes(panoptic: Panoptic) -> np.ndarray:
    """Each slot's R + 256·G + 65536·B."""
    ids = track_ids_within(panoptic, _MAX_TRACK_ID, "a STEP PNG")
    return panoptic.classes | ids & 0xFF00 | (ids & 255) << 16


def encode_step(panoptic: Panoptic) -> bytes:
    return paint_codes(panoptic, color_codes(panoptic))


STEP = file_per_frame(".png", decode_unchecked, encode_step, recognise=False)
