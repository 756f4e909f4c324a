"""Overlapping windows of an array, from slices alone: their gradient needs no scatter."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Shaped


def pad_for_windows(
    x: Shaped[Array, "..."], axes: tuple[int, ...], step: int, margin: int
) -> Shaped[Array, "..."]:
    """Pads with zeros, so that every tile of `step` along `axes` has `margin` on both sides."""
    padding = [(0, 0)] * x.ndim
    for axis in axes:
        padding[axis] = (margin, -x.shape[axis] % step + margin + -2 * margin % step)
    return jnp.pad(x, padding)


def window_parts(
    x: Shaped[Array, "..."], axis: int, step: int, margin: int
) -> list[Shaped[Array, "..."]]:
    """Of a padded array: part i holds the i-th value of every window, with those along `axis`."""
    length, tiles = step + 2 * margin, (x.shape[axis] - 2 * margin) // step
    x = x.reshape(*x.shape[:axis], -1, step, *x.shape[axis + 1 :])
    return [
        lax.index_in_dim(lax.slice_in_dim(x, tile, tile + tiles, axis=axis), place, axis + 1, False)
        for tile, place in (divmod(i, step) for i in range(length))
    ]


def local_mean(x: Float[Array, "..."], axes: tuple[int, int] = (-2, -1)) -> Float[Array, "..."]:
    """Means over 3×3 windows of `axes`, without the border."""
    for axis in axes:
        a, b, c = (lax.slice_in_dim(x, i, i + x.shape[axis] - 2, axis=axis) for i in range(3))
        x = a + b + c
    return x / 9
