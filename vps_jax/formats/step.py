"""STEP: SEQUENCE/FRAME.png, with the class in R and the track id as 256·G + B.

DeepLab2 calls the same files three_channel_png.
"""

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats.frame_files import file_per_frame
from vps_jax.formats.pixel_codes import check_classes, paint_codes, track_ids_within
from vps_jax.io.images import decode_colors, has_palette
from vps_jax.structures import LabelSpace, Panoptic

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
        if not grey and has_palette(content) and (ids * ~labels.thing_table[classes]).any():
            raise UserError(
                "this palette's colours aren't classes and track ids. If its indices are the "
                "classes, save them as a grey PNG."
            )
        return check_classes(classes, ids * ~grey, labels)

    return Panoptic.from_codes(decode_colors(content, allow_grey=True), decode)


def encode_step(panoptic: Panoptic) -> bytes:
    ids = track_ids_within(panoptic, _MAX_TRACK_ID, "a STEP PNG")
    return paint_codes(panoptic, panoptic.classes | ids & 0xFF00 | (ids & 255) << 16)


STEP = file_per_frame(".png", decode_unchecked, encode_step, recognise=False)
