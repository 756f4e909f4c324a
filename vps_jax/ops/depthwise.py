"""Depthwise convolution. XLA's grouped form is ten times slower on the CPU than shifted sums."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def depthwise_conv(x: Array, kernel: Array, dilation: int = 1) -> Array:
    """[B, H, W, C] by an odd [k, k, C] kernel, with zero padding that keeps the size."""
    return lax.platform_dependent(
        x,
        kernel,
        cpu=lambda x, kernel: _shifted_sum(x, kernel, dilation),
        default=lambda x, kernel: grouped_conv(x, kernel, dilation),
    )


def grouped_conv(x: Array, kernel: Array, dilation: int) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel[:, :, None],
        window_strides=(1, 1),
        padding="SAME",
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1],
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
    size = len(kernel)

    # One image and one tap at a time, so that the operands stay in the cache.
    def kernel_grad(pair: tuple[Array, Array]) -> Array:
        padded, image_grad = pair

        def tap(index: Array) -> Array:
            start = (index // size * dilation, index % size * dilation, 0)
            return (lax.dynamic_slice(padded, start, image_grad.shape) * image_grad).sum((0, 1))

        return lax.map(tap, jnp.arange(size * size))

    per_image = lax.map(kernel_grad, (_pad(x, kernel, dilation), grad))
    return _shifted_sum(grad, kernel[::-1, ::-1], dilation), per_image.sum(0).reshape(kernel.shape)


_shifted_sum.defvjp(_forward, _backward)
