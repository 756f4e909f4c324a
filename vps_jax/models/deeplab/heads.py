"""The network's outputs at stride 4, and how their cells lie on the frame.

A frame's sides are multiples of 32. A map with even sides has its values at the middles of 4×4
cells. One with odd sides is corner-aligned: value i lies on pixel 4i, and the last is outside.
"""

from typing import NamedTuple

from jaxtyping import Array, Float, Float32, Shaped

from vps_jax.ops.resize import resize_planes
from vps_jax.structures import OUTPUT_STRIDE, Size

APPEARANCE_STRIDE = 8


class Heads(NamedTuple):
    """Vectors are (dy, dx) in input pixels."""

    logits: Float[Array, "*B h w K"]
    heatmap: Float[Array, "*B h w 1"]
    offsets: Float[Array, "*B h w 2"]  # To the instance's centre.
    appearance: Float[Array, "*B _ _ D"]  # The backbone's features at APPEARANCE_STRIDE.
    flow: Float[Array, "*B _ _ 2"] | None = None  # Never corner-aligned.
    next_offsets: Float[Array, "*B h w 2"] | None = None  # To the centre in the last frame.


def is_corner_aligned(head: Shaped[Array, "*B h w C"]) -> bool:
    return head.shape[-3] % 2 == 1


def frame_size(head: Shaped[Array, "*B h w C"]) -> Size:
    height, width = (OUTPUT_STRIDE * (side - is_corner_aligned(head)) for side in head.shape[-3:-1])
    return height, width


def enlarge(head: Shaped[Array, "*B h w C"]) -> Float32[Array, "*B C H W"]:
    """A head's output at the frame's size, with its channels first."""
    height, width = frame_size(head)
    if not is_corner_aligned(head):
        return resize_planes(head, (height, width))
    return resize_planes(head, (height + 1, width + 1), align_corners=True)[..., :-1, :-1]


def at_cell_middles(head: Float[Array, "h w C"]) -> Float[Array, "_ _ C"]:
    """A head's output with one value at the middle of each 4×4 cell of the frame."""
    if not is_corner_aligned(head):
        return head
    middle = (OUTPUT_STRIDE - 1) / 2 / OUTPUT_STRIDE
    head = head[:-1] + middle * (head[1:] - head[:-1])
    return head[:, :-1] + middle * (head[:, 1:] - head[:, :-1])
