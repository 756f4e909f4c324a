"""Bilinear resizing without antialiasing, as PyTorch does it. Centres are half-pixel by default."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Float32, Shaped, UInt8

from vps_jax.ops.cpu.stored import stored


def resize(
    x: Float[Array, "..."],
    size: Sequence[int],
    axes: tuple[int, int] = (-3, -2),
    align_corners: bool = False,
) -> Float[Array, "..."]:
    """Resizes `axes`, which are height and width, to `size`."""
    # Width first: the large pass then runs along whole rows.
    for axis, length in reversed(list(zip(axes, size))):
        axis %= x.ndim
        factor, remainder = divmod(length, x.shape[axis])
        if align_corners:
            x = _between_corners(x, axis, length)
        elif remainder:
            shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
            x = jax.image.resize(x, shape, "bilinear", antialias=False)
        elif factor > 1:
            x = _enlarge(x, axis, factor)
        x = stored(x)
    return x


def _enlarge(x: Array, axis: int, factor: int) -> Array:
    """By a whole factor: every output mixes one input with its two neighbours, by its phase."""
    length = x.shape[axis]
    first, last = (lax.slice_in_dim(x, i, i + 1, axis=axis) for i in (0, length - 1))
    padded = jnp.concatenate([first, x, last], axis)
    before, after = (lax.slice_in_dim(padded, i, i + length, axis=axis) for i in (0, 2))
    shifts = [(phase + 0.5) / factor - 0.5 for phase in range(factor)]
    phases = [x + abs(shift) * ((before if shift < 0 else after) - x) for shift in shifts]
    mixed = jnp.stack(phases, axis + 1)
    return mixed.reshape(*x.shape[:axis], length * factor, *x.shape[axis + 1 :])


def _between_corners(x: Array, axis: int, length: int) -> Array:
    """Keeps the first and last values at the ends."""
    gaps = x.shape[axis] - 1
    if gaps == 0:
        return jnp.repeat(x, length, axis)
    factor, remainder = divmod(length - 1, gaps)
    if remainder or not factor:
        places = np.linspace(0, gaps, length)[:, None]
        weights = np.maximum(0, 1 - np.abs(places - np.arange(gaps + 1))).astype(x.dtype)
        return jnp.moveaxis(jnp.tensordot(weights, x, (1, axis)), 0, axis)
    before, after = (lax.slice_in_dim(x, i, i + gaps, axis=axis) for i in (0, 1))
    mixed = jnp.stack([before + i / factor * (after - before) for i in range(factor)], axis + 1)
    mixed = mixed.reshape(*x.shape[:axis], length - 1, *x.shape[axis + 1 :])
    return jnp.concatenate([mixed, lax.slice_in_dim(x, gaps, None, axis=axis)], axis)


def resize_planes(
    x: Shaped[Array, "*B h w C"], size: Sequence[int], align_corners: bool = False
) -> Float32[Array, "*B C H W"]:
    """Also moves the channels in front of the pixels, where work on a few of them vectorises."""
    return resize(jnp.moveaxis(x.astype(jnp.float32), -1, -3), size, (-2, -1), align_corners)


def enlarged_argmax(
    x: Float[Array, "h w C"], factor: int, align_corners: bool = False
) -> UInt8[Array, "H W"]:
    """The first best channel of `x` enlarged by an even factor, never holding that array.

    The pixels between four inputs mix just those four. With a pixel's place among them as two
    leading axes, the whole search is one vectorised pass over the small planes.
    Corner-aligned, the result has factor · (h − 1) rows: the last corner is left out.
    """
    planes = jnp.moveaxis(x.astype(jnp.float32), -1, 0)
    if not align_corners:
        planes = jnp.pad(planes, ((0, 0), (1, 1), (1, 1)), "edge")
    places = (jnp.arange(factor) + (0 if align_corners else 0.5)) / factor
    across = places[:, None, None]

    def search(down: Array) -> Array:
        best, index = jnp.float32(-jnp.inf), jnp.uint8(0)
        for channel, plane in enumerate(planes):
            row = plane[:-1] + down * (plane[1:] - plane[:-1])
            value = row[:, :-1] + across * (row[:, 1:] - row[:, :-1])
            index = jnp.where(value > best, jnp.uint8(channel), index)
            best = jnp.maximum(value, best)
        return index

    index = lax.map(search, places)  # As a loop, XLA can't repeat it for each use of the result.
    pixels = index.transpose(2, 0, 3, 1).reshape(-1, factor * index.shape[-1])
    margin = factor // 2
    return pixels if align_corners else pixels[margin:-margin, margin:-margin]


def shrink(
    x: Shaped[Array, "..."], factor: int, axes: tuple[int, int] = (-2, -1)
) -> Float[Array, "..."]:
    """Means over squares of `factor` pixels."""
    for axis in (axis % x.ndim for axis in axes):
        x = x.reshape(*x.shape[:axis], -1, factor, *x.shape[axis + 1 :]).mean(axis + 1)
    return x
