"""Bilinear resizing with half-pixel centres and no antialiasing, as PyTorch does it."""

import jax
import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array, Size


def resize(x: Array, size: Size, axes: tuple[int, int] = (-3, -2)) -> Array:
    """Resizes `axes`, which are height and width, to `size`."""
    # Width first: the large pass then runs along whole rows, and fuses with what follows.
    for axis, length in reversed(list(zip(axes, size))):
        axis %= x.ndim
        factor, remainder = divmod(length, x.shape[axis])
        if remainder:
            shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
            x = jax.image.resize(x, shape, "bilinear", antialias=False)
        elif factor > 1:
            x = _enlarge(x, axis, factor)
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


def resize_planes(x: Array, size: Size) -> Array:
    """[..., h, w, C] to float32 [..., C, H, W]. Work on a few channels vectorises in planes."""
    return resize(jnp.moveaxis(x.astype(jnp.float32), -1, -3), size, axes=(-2, -1))


def shrink(x: Array, factor: int, axes: tuple[int, int] = (-2, -1)) -> Array:
    """Means over squares of `factor` pixels."""
    for axis in (axis % x.ndim for axis in axes):
        x = x.reshape(*x.shape[:axis], -1, factor, *x.shape[axis + 1 :]).mean(axis + 1)
    return x
