"""Matrix products and convolutions. Kernels have odd sides, and padding is PyTorch's: symmetric."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.depthwise import shifted_sum
from vps_jax.ops.cpu.matmul import flat_matmul
from vps_jax.ops.cpu.switch import cpu_form
from vps_jax.ops.cpu.winograd import suits_winograd, winograd_conv


@cpu_form(flat_matmul)
def matmul(x: Float[Array, "*B C"], kernel: Float[Array, "C D"]) -> Float[Array, "*B D"]:
    return jnp.matmul(x, kernel)


def conv(
    x: Float[Array, "B H W C"], kernel: Float[Array, "k k C D"], stride: int = 1, dilation: int = 1
) -> Float[Array, "B (H-1)//{stride}+1 (W-1)//{stride}+1 D"]:
    if len(kernel) == 1:
        return matmul(x[:, ::stride, ::stride], kernel[0, 0])
    if stride == 1 and suits_winograd(x, kernel):
        return _large_conv(x, kernel, dilation=dilation)
    return _grouped_conv(x, kernel, stride, dilation)


@cpu_form(shifted_sum)
def depthwise_conv(
    x: Float[Array, "B H W C"], kernel: Float[Array, "k k C"], *, dilation: int
) -> Float[Array, "B H W C"]:
    return _grouped_conv(x, kernel[:, :, None], 1, dilation)


@cpu_form(winograd_conv)
def _large_conv(
    x: Float[Array, "B H W C"], kernel: Float[Array, "3 3 C D"], *, dilation: int
) -> Float[Array, "B H W D"]:
    return _grouped_conv(x, kernel, 1, dilation)


def _grouped_conv(
    x: Float[Array, "B H W C"], kernel: Float[Array, "k k group D"], stride: int, dilation: int
) -> Float[Array, "B h w D"]:
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2 * dilation,) * 2] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )
