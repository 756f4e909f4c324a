"""Overlapping windows of an array, from slices alone: their gradient needs no scatter."""

import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def window_parts(x: Array, axis: int, step: int, margin: int) -> list[Array]:
    """Cuts `axis` into tiles of `step`, each widened by `margin` on both sides, with zeros outside.

    Part i holds the i-th value of every tile, with the tiles along `axis`.
    """
    tiles, length = -(-x.shape[axis] // step), step + 2 * margin
    padding = [(0, 0)] * x.ndim
    padding[axis] = (margin, (tiles + (length - 1) // step) * step - margin - x.shape[axis])
    x = jnp.pad(x, padding).reshape(*x.shape[:axis], -1, step, *x.shape[axis + 1 :])
    return [
        lax.index_in_dim(lax.slice_in_dim(x, tile, tile + tiles, axis=axis), place, axis + 1, False)
        for tile, place in (divmod(i, step) for i in range(length))
    ]
