"""Depthwise convolution. XLA's grouped form is ten times slower on the CPU than shifted sums."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from vps_jax.ops.convolution import direct_conv
from vps_jax.structures import Array

_BLOCK = 512


def depthwise_conv(x: Array, kernel: Array, dilation: int = 1) -> Array:
    """[B, H, W, C] by an odd [k, k, C] kernel, with zero padding that keeps the size."""
    return lax.platform_dependent(
        x,
        kernel,
        cpu=lambda x, kernel: _shifted_sum(x, kernel, dilation),
        default=lambda x, kernel: direct_conv(x, kernel[:, :, None], dilation=dilation),
    )


def _pad(x: Array, kernel: Array, dilation: int) -> Array:
    margin = len(kernel) // 2 * dilation
    return jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _shifted_sum(x: Array, kernel: Array, dilation: int) -> Array:
    _, height, width, _ = x.shape
    padded = _pad(x, kernel, dilation)
    taps = range(len(kernel))
    return sum(
        padded[:, i * dilation : i * dilation + height, j * dilation : j * dilation + width]
        * kernel[i, j]
        for i in taps
        for j in taps
    )


def _forward(x: Array, kernel: Array, dilation: int) -> tuple[Array, tuple[Array, Array]]:
    return _shifted_sum(x, kernel, dilation), (x, kernel)


def _backward(dilation: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    x, kernel = saved
    size, channels = len(kernel), x.shape[-1]
    # With both maps as rows of pixels at one width, a tap is an offset. The sum is taken a block
    # of rows at a time, so that the operands stay in the cache.
    padded, span = _pad(x, kernel, dilation), (size - 1) * dilation
    offsets = dilation * (jnp.arange(size)[:, None] * padded.shape[2] + jnp.arange(size)).ravel()
    rows, grads = (
        jnp.pad(x.reshape(-1, channels), ((0, _BLOCK), (0, 0)))
        for x in (padded, jnp.pad(grad, ((0, 0), (0, span), (0, span), (0, 0))))
    )

    def block(start: Array) -> Array:
        part = lax.dynamic_slice_in_dim(grads, start, _BLOCK)
        return lax.map(
            lambda at: (lax.dynamic_slice_in_dim(rows, at, _BLOCK) * part).sum(0), start + offsets
        )

    sums = lax.map(block, jnp.arange(0, len(grads) - _BLOCK, _BLOCK)).sum(0)
    return _shifted_sum(grad, kernel[::-1, ::-1], dilation), sums.reshape(kernel.shape)


_shifted_sum.defvjp(_forward, _backward)
