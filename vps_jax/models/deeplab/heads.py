"""The network's outputs at stride 4, and how their cells lie on the frame.

A frame's sides are multiples of 32. A map with even sides has its values at the middles of 4×4
cells. One with odd sides is corner-aligned: value i lies on pixel 4i, and the last is outside.
"""

from typing import NamedTuple

from vps_jax.ops.resize import resize_planes
from vps_jax.structures import OUTPUT_STRIDE, Array, Size

APPEARANCE_STRIDE = 8


class Heads(NamedTuple):
    """Vectors are (dy, dx) in input pixels."""

    logits: Array  # [B, h, w, K]
    heatmap: Array  # [B, h, w, 1]
    offsets: Array  # [B, h, w, 2] to the instance's centre.
    appearance: Array  # The backbone's features at APPEARANCE_STRIDE.
    flow: Array | None = None  # [B, H/4, W/4, 2], never corner-aligned.
    next_offsets: Array | None = None  # [B, h, w, 2] to the instance's centre in the last frame.


def is_corner_aligned(head: Array) -> bool:
    return head.shape[-3] % 2 == 1


def frame_size(head: Array) -> Size:
    height, width = (OUTPUT_STRIDE * (side - is_corner_aligned(head)) for side in head.shape[-3:-1])
    return height, width


def enlarge(head: Array) -> Array:
    """[..., h, w, C] to float32 [..., C, H, W] at the frame's size."""
    height, width = frame_size(head)
    if not is_corner_aligned(head):
        return resize_planes(head, (height, width))
    return resize_planes(head, (height + 1, width + 1), align_corners=True)[..., :-1, :-1]


def at_cell_middles(head: Array) -> Array:
    """[h, w, C] as [H/4, W/4, C] with half-pixel centres."""
    if not is_corner_aligned(head):
        return head
    middle = (OUTPUT_STRIDE - 1) / 2 / OUTPUT_STRIDE
    head = head[:-1] + middle * (head[1:] - head[:-1])
    return head[:, :-1] + middle * (head[:, 1:] - head[:, :-1])
