"""Winograd's form of a 3×3 convolution, F(4×4, 3×3).

It has a quarter of the multiplications, and its gradient is matrix products too.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.matmul import product
from vps_jax.ops.windows import pad_for_windows, window_parts

_TILE = 4
# Below these, the transforms cost more than they save.
_MIN_CHANNELS, _MIN_PIXELS = 64, 512

# Tiles are multiplied as polynomials, by their values at these points and at infinity. These
# points give the least rounding error.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])


def _powers(count: int) -> Float[np.ndarray, "6 {count}"]:
    """The matrix that takes a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_INPUT_TRANSFORM = np.linalg.inv(_powers(_TILE + 2)).T.round(12)
_KERNEL_TRANSFORM = np.kron(_powers(3), _powers(3)).astype(np.float32)
_OUTPUT_TRANSFORM = np.kron(_powers(_TILE), _powers(_TILE)).T.astype(np.float32)


def suits_winograd(x: Float[Array, "B H W C"], kernel: Float[Array, "k k C D"]) -> bool:
    """Whether this form is the faster one at stride 1. It rounds too much for 16-bit floats."""
    large = min(kernel.shape[2:]) >= _MIN_CHANNELS and x.size // x.shape[-1] >= _MIN_PIXELS
    return large and len(kernel) == 3 and x.dtype == jnp.float32


def _transform_input(x: Array, axis: int, new_axis: int) -> Array:
    """The six values of each window along `axis`, from slices that XLA fuses into one loop."""
    parts = window_parts(x, axis, _TILE, 1)
    rows = ([float(c) * part for c, part in zip(row, parts) if c] for row in _INPUT_TRANSFORM)
    return jnp.stack([functools.reduce(jnp.add, terms) for terms in rows], new_axis)


def winograd_conv(
    x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C D"], *, dilation: int
) -> Float[Array, "B H W D"]:
    """A dilated kernel is a plain one on each of dilation² interleaved grids."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % dilation), (0, -width % dilation), (0, 0)))
    x = x.reshape(batch, -1, dilation, x.shape[2] // dilation, dilation, channels)
    x = pad_for_windows(x, (1, 3), _TILE, 1)
    # Without the barrier, the gradient moves twice as many bytes.
    x = lax.optimization_barrier(_transform_input(x, 1, 0))
    x = _transform_input(x, 4, 1)  # [6, 6, B, tiles, dilation, tiles, dilation, C]
    kernels = (_KERNEL_TRANSFORM @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    y = product(x.reshape(len(kernels), -1, channels), kernels)
    y = _OUTPUT_TRANSFORM @ y.reshape(len(kernels), -1)
    y = jnp.moveaxis(y.reshape(_TILE, _TILE, *x.shape[2:-1], -1), (0, 1), (2, 5))
    return y.reshape(batch, np.prod(y.shape[1:4]), -1, y.shape[-1])[:, :height, :width]
