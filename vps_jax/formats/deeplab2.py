"""DeepLab2's two-channel outputs: the class in the first channel, and the id in the second."""

import io
import tokenize

import numpy as np

from vps_jax.errors import UserError
from vps_jax.formats import step
from vps_jax.formats.frame_files import file_per_frame
from vps_jax.io.images import check_frame_size
from vps_jax.structures import Panoptic


def decode_two_channel_png(content: bytes) -> Panoptic:
    """B counts as the id's high byte, so a file with three channels keeps its segments too."""
    panoptic = step.decode_unchecked(content)
    return panoptic._replace(track_ids=panoptic.track_ids >> 8 | (panoptic.track_ids & 255) << 8)


def encode_two_channel_png(panoptic: Panoptic) -> bytes:
    if panoptic.track_ids.max() > 255:
        raise UserError("over 255 tracks don't fit two_channel_png. Use three_channel_png.")
    return step.encode_step(panoptic._replace(track_ids=panoptic.track_ids << 8))


def _decode_array(content: bytes) -> Panoptic:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise UserError(f"not a whole .npy array of numbers ({error}).") from None
    if array.ndim != 3 or array.shape[2] not in (2, 3) or array.dtype.kind not in "iu":
        raise UserError(f"{array.dtype} {array.shape}, where H×W×3 integers are expected.")
    check_frame_size(*array.shape[:2])
    return Panoptic.from_maps(array[..., 0], array[..., 1])


def _encode_array(panoptic: Panoptic) -> bytes:
    """DeepLab2's arrays have a third channel, of zeros."""
    channels = np.stack([panoptic.classes, panoptic.track_ids, np.zeros_like(panoptic.classes)], -1)
    np.save(content := io.BytesIO(), channels.astype(np.int32)[panoptic.slots])
    return content.getvalue()


TWO_CHANNEL_PNG = file_per_frame(
    ".png", decode_two_channel_png, encode_two_channel_png, recognise=False
)
TWO_CHANNEL_NUMPY_ARRAY = file_per_frame(".npy", _decode_array, _encode_array)
