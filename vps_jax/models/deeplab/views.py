"""Test-time augmentation: mirrored and scaled views of a frame, and the mean of their heads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped, UInt8

from vps_jax.config.model_settings import ViewSettings
from vps_jax.models.base import SIZE_MULTIPLE
from vps_jax.models.deeplab.heads import Heads, frame_size, is_corner_aligned
from vps_jax.ops.resize import resize
from vps_jax.structures import Size


class View(NamedTuple):
    size: Size
    mirrored: bool


def views_of(size: Sequence[int], settings: ViewSettings) -> list[View]:
    """The frame as it is comes first. Sides are rounded up to what the network takes."""

    def scaled(scale: float) -> Size:
        height, width = (SIZE_MULTIPLE * math.ceil(x * scale / SIZE_MULTIPLE) for x in size)
        return height, width

    sizes = dict.fromkeys(map(scaled, (1, *settings.scales)))
    return [View(x, mirrored) for x in sizes for mirrored in (False, True)[: 1 + settings.flip]]


def show(
    view: View, image: UInt8[Array, "H W 3"], valid: Bool[Array, "H W"], align_corners: bool
) -> tuple[UInt8[Array, "_ _ 3"], Bool[Array, "_ _"]]:
    """A padded frame, and the pixels that aren't padding, as that view has them."""
    if view.size != valid.shape:
        scaled = jax.image.resize(image.astype(jnp.float32), (*view.size, 3), "bilinear")
        image = scaled.round().astype(jnp.uint8)
        valid = jax.image.resize(valid, view.size, "nearest")
    if view.mirrored:
        image, valid = (_mirror(x, align_corners) for x in (image, valid))
    return image, valid


def _mirror(x: Shaped[Array, "H W *C"], align_corners: bool) -> Shaped[Array, "H W *C"]:
    """Corner-aligned cells lie evenly on W + 1 columns, so those are what is mirrored."""
    return jnp.hstack([jnp.zeros_like(x[:, :1]), x[:, :0:-1]]) if align_corners else x[:, ::-1]


def merge(views: Sequence[View], heads: Sequence[Heads]) -> Heads:
    """Means of the class probabilities, heatmaps and offsets. The rest is the first view's."""
    first = heads[0]
    if len(heads) == 1:
        return first
    cells, aligned = first.logits.shape[-3:-1], is_corner_aligned(first.logits)

    def mean(maps: Sequence[Float[Array, "1 _ _ C"]], are_offsets: bool = False) -> Array:
        total = jnp.zeros(())
        for view, x in zip(views, maps):
            if are_offsets:
                ratio = jnp.array(frame_size(first.logits)) / jnp.array(view.size)
                x = x * ratio * jnp.array([1, -1 if view.mirrored else 1])
            total += resize(x[:, :, ::-1] if view.mirrored else x, cells, align_corners=aligned)
        return total / len(maps)

    next_offsets = [x.next_offsets for x in heads if x.next_offsets is not None]
    return first._replace(
        logits=jnp.log(mean([jax.nn.softmax(x.logits) for x in heads]) + 1e-20),
        heatmap=mean([x.heatmap for x in heads]),
        offsets=mean([x.offsets for x in heads], are_offsets=True),
        next_offsets=mean(next_offsets, are_offsets=True) if next_offsets else None,
    )
