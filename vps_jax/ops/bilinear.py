"""Bilinear sampling, for warps, deformable attention and losses on sampled points.

A map is read as a flat list of pixels, through a function of the caller's. So each caller keeps
the layout that suits it, and a mask can be sampled without being built.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, Integer, Shaped

from vps_jax.structures import Size

# Rows and columns of zeros before and after a map. With them, no corner needs a bounds check.
_BORDER = (1, 2)


class Cells(NamedTuple):
    """Where points lie between the pixels of a map."""

    top_left: Int32[Array, "*P"]  # The flat index of the pixel above and to the left.
    down: Float[Array, "*P"]  # From that pixel to the point, 0 to 1.
    across: Float[Array, "*P"]


def locate(y: Float[Array, "*P"], x: Float[Array, "*P"], size: Size) -> Cells:
    """For points that are given in pixels, and lie within a map of `size`."""
    height, width = size
    top, left = jnp.minimum(jnp.floor(y), height - 2), jnp.minimum(jnp.floor(x), width - 2)
    return Cells(top.astype(jnp.int32) * width + left.astype(jnp.int32), y - top, x - left)


def interpolate(weighted_read: Callable[[Array, Array], Array], cells: Cells, width: int) -> Array:
    """Sums `weighted_read(flat index, bilinear weight)` over the four pixels around each point."""
    reads = (
        weighted_read(cells.top_left + row_step + step, row_share * share)
        for row_step, row_share in ((0, 1 - cells.down), (width, cells.down))
        for step, share in ((0, 1 - cells.across), (1, cells.across))
    )
    return functools.reduce(jnp.add, reads)


def with_zero_border(
    maps: Shaped[Array, "N H W *C"], points: Float[Array, "*P 2"]
) -> tuple[Shaped[Array, "pixels *C"], Cells, int]:
    """Prepares to sample maps that are zero outside, as PyTorch's `grid_sample` does.

    Points are (x, y), from 0 to 1 across a map, and may lie outside it. Returns the pixels of all
    the maps with a border of zeros, the points' cells in the first map, and a map's new width.
    """
    _, height, width, *channels = maps.shape
    maps = jnp.pad(maps, [(0, 0), _BORDER, _BORDER] + [(0, 0)] * len(channels))
    x = jnp.clip(points[..., 0] * width + 0.5, 0, width + 1)
    y = jnp.clip(points[..., 1] * height + 0.5, 0, height + 1)
    _, height, width, *_ = maps.shape
    return maps.reshape(-1, *channels), locate(y, x, (height, width)), width


def sample_pixels(
    pixels: Float[Array, "pixels C"],
    cells: Cells,
    width: int,
    scale: Float[Array, "*P"] | float = 1,
) -> Float[Array, "*P C"]:
    """A flat map at the points of `cells`, each multiplied by its `scale`."""

    def read(index: Array, weight: Array) -> Array:
        return (scale * weight)[..., None] * jnp.take(pixels, index, axis=0, mode="clip")

    return interpolate(read, cells, width)


def sample_map(values: Float[Array, "H W C"], points: Float[Array, "P 2"]) -> Float[Array, "P C"]:
    """A map that is zero outside, at (x, y) points from 0 to 1 across it."""
    return sample_pixels(*with_zero_border(values[None], points))


def sample_masks(
    slots: Integer[Array, "H W"], wanted: Integer[Array, "N"], points: Float[Array, "P 2"]
) -> Float[Array, "N P"]:
    """`sample_map` of the mask of each `wanted` slot. Outside the map is slot 0, void."""
    pixels, cells, width = with_zero_border(slots[None], points)

    def read(index: Array, weight: Array) -> Array:
        return (jnp.take(pixels, index, mode="clip") == wanted[:, None]) * weight

    return interpolate(read, cells, width)
