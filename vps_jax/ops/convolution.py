"""Dense convolution. On the CPU, a large 3×3 one takes Winograd's form, F(4×4, 3×3).

That has a quarter of the multiplications, and its gradient is matrix products too.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from vps_jax.ops.windows import pad_for_windows, window_parts
from vps_jax.structures import Array

_TILE = 4
# Below these, the transforms cost more than they save.
_MIN_CHANNELS, _MIN_PIXELS = 64, 512

# Tiles are multiplied as polynomials, at these points and at infinity. They round least.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])


def _powers(count: int) -> np.ndarray:
    """[6, count] from a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


_OF_INPUT = np.linalg.inv(_powers(_TILE + 2)).T.round(12)
_OF_KERNEL = np.kron(_powers(3), _powers(3)).astype(np.float32)
_OF_OUTPUT = np.kron(_powers(_TILE), _powers(_TILE)).T.astype(np.float32)


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _product_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """On the CPU, the kernel's gradient is up to twice as fast with the narrower factor first."""
    x, kernel = saved
    if not x.shape[-2] > x.shape[-1] > grad.shape[-1]:
        return grad @ kernel.mT, x.mT @ grad
    return grad @ kernel.mT, lax.optimization_barrier(grad.mT @ x).mT


_product.defvjp(lambda *factors: (_product(*factors), factors), _product_backward)


def matmul(x: Array, kernel: Array) -> Array:
    """[..., C] by [C, D] as one 2D product, whose gradients need no transposed copies."""
    return _product(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


def conv(x: Array, kernel: Array, stride: int = 1, dilation: int = 1) -> Array:
    """[B, H, W, C] by an odd [k, k, C, D] kernel, with PyTorch's symmetric zero padding."""
    if len(kernel) == 1:
        return matmul(x[:, ::stride, ::stride], kernel[0, 0])
    direct = functools.partial(direct_conv, stride=stride, dilation=dilation)
    large = min(kernel.shape[2:]) >= _MIN_CHANNELS and x[..., 0].size >= _MIN_PIXELS
    if (len(kernel), stride, x.dtype) != (3, 1, jnp.float32) or not large:
        return direct(x, kernel)
    tiled = functools.partial(winograd_conv, dilation=dilation)
    return lax.platform_dependent(x, kernel, cpu=tiled, default=direct)


def direct_conv(x: Array, kernel: Array, stride: int = 1, dilation: int = 1) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2 * dilation,) * 2] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def _transform(x: Array, axis: int, new_axis: int) -> Array:
    """The six values of each window along `axis`, as slices that XLA fuses into one loop."""
    parts = window_parts(x, axis, _TILE, 1)
    rows = ([float(c) * part for c, part in zip(row, parts) if c] for row in _OF_INPUT)
    return jnp.stack([functools.reduce(jnp.add, terms) for terms in rows], new_axis)


@functools.partial(jax.jit, static_argnames="dilation")
def winograd_conv(x: Array, kernel: Array, dilation: int = 1) -> Array:
    """A dilated kernel is a plain one on each of dilation² interleaved grids."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % dilation), (0, -width % dilation), (0, 0)))
    x = x.reshape(batch, -1, dilation, x.shape[2] // dilation, dilation, channels)
    x = pad_for_windows(x, (1, 3), _TILE, 1)
    # Without the barrier, the gradient moves twice as many bytes.
    x = lax.optimization_barrier(_transform(x, 1, 0))
    x = _transform(x, 4, 1)  # [6, 6, B, tiles, d, tiles, d, C]
    kernels = (_OF_KERNEL @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    y = _product(x.reshape(len(kernels), -1, channels), kernels)
    y = _OF_OUTPUT @ y.reshape(len(kernels), -1)
    y = jnp.moveaxis(y.reshape(_TILE, _TILE, *x.shape[2:-1], -1), (0, 1), (2, 5))
    return y.reshape(batch, np.prod(y.shape[1:4]), -1, y.shape[-1])[:, :height, :width]
