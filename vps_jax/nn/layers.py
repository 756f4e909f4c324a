"""Convolutions, normalisation and attention. Layers compute in the type of their input."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt8

from vps_jax.errors import UserError
from vps_jax.nn.remat import Unit, outermost
from vps_jax.ops.attention import attend
from vps_jax.ops.convolution import conv, depthwise_conv, matmul
from vps_jax.ops.normalization import normalize_channels

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

# Variable collections of BatchNorm statistics.
FIXED_STATS = "batch_stats"
LIVE_STATS = "live_stats"

_he_normal = nn.initializers.he_normal()
_xavier = nn.initializers.xavier_uniform()


def normalize_images(images: UInt8[Array, "*B 3"], dtype: jnp.dtype) -> Float[Array, "*B 3"]:
    """RGB to the input of backbones that were trained on ImageNet."""
    return ((images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_STD)).astype(dtype)


def center_images(images: UInt8[Array, "*B 3"], dtype: jnp.dtype) -> Float[Array, "*B 3"]:
    """RGB to DeepLab2's input, from −1 to 1."""
    return (images / 127.5 - 1).astype(dtype)


class BatchNorm(nn.Module):
    """Trains exactly when its statistics are passed in LIVE_STATS rather than FIXED_STATS.

    So the trainer freezes any part of a model by path, and no layer takes a `train` flag.
    The outermost module's `batch_norm_epsilon` and `batch_norm_decay` replace PyTorch's defaults.
    """

    @property
    def decay(self) -> float:
        return getattr(outermost(self), "batch_norm_decay", 0.9)

    @property
    def epsilon(self) -> float:
        return getattr(outermost(self), "batch_norm_epsilon", 1e-5)

    @nn.compact
    def __call__(self, x: Float[Array, "*B C"]) -> Float[Array, "*B C"]:
        shape = x.shape[-1:]
        live = self.has_variable(LIVE_STATS, "mean")
        collection = LIVE_STATS if live else FIXED_STATS
        running_mean = self.variable(collection, "mean", jnp.zeros, shape)
        running_var = self.variable(collection, "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        values = x.astype(jnp.float32)
        if live:
            axes = tuple(range(x.ndim - 1))
            mean = values.mean(axes)
            var = jnp.maximum(jnp.square(values).mean(axes) - jnp.square(mean), 0)
            running_mean.value += (1 - self.decay) * (mean - running_mean.value)
            running_var.value += (1 - self.decay) * (var - running_var.value)
        scale = self.param("scale", nn.initializers.ones, shape) * lax.rsqrt(var + self.epsilon)
        shift = self.param("bias", nn.initializers.zeros, shape) - mean * scale
        return (values * scale + shift).astype(x.dtype)


class Conv(nn.Module):
    features: int
    size: int = 1
    bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W D"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        x = conv(x, self.param("kernel", nn.initializers.lecun_normal(), shape))
        return x + self.param("bias", nn.initializers.zeros, shape[-1:]) if self.bias else x


class ConvBN(Unit):
    """Convolution with PyTorch's symmetric padding, BatchNorm and, by default, ReLU."""

    features: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    relu: bool = True
    deviation: float = 0  # Of the kernel at the start. 0 is He's initialisation.

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w D"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        init = nn.initializers.normal(self.deviation) if self.deviation else _he_normal
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        x = BatchNorm(name="bn")(conv(x, kernel, self.stride, self.dilation))
        return nn.relu(x) if self.relu else x


class SeparableConv(Unit):
    """Depthwise convolution, BatchNorm, ReLU, then a 1×1 ConvBN."""

    features: int
    size: int = 5
    dilation: int = 1
    deviation: float = 0  # As in ConvBN.

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W D"]:
        init = nn.initializers.normal(self.deviation or (2 / self.size**2) ** 0.5)
        kernel = self.param("depthwise", init, (self.size, self.size, x.shape[-1]))
        x = depthwise_conv(x, kernel.astype(x.dtype), dilation=self.dilation)
        pointwise = ConvBN(self.features, deviation=self.deviation, name="pointwise")
        return pointwise(nn.relu(BatchNorm(name="bn")(x)))


class Linear(nn.Module):
    features: int
    kernel_init: nn.initializers.Initializer = _xavier
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Float[Array, "*B C"]) -> Float[Array, "*B D"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = self.param("bias", self.bias_init, (self.features,))
        return matmul(x, kernel.astype(x.dtype)) + bias.astype(x.dtype)


class LayerNorm(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "*B C"]) -> Float[Array, "*B C"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return normalize_channels(x, scale, self.param("bias", nn.initializers.zeros, x.shape[-1:]))


def layer_norm(x: Float[Array, "*B C"], name: str) -> Float[Array, "*B C"]:
    """A LayerNorm, as the submodule `name` of the calling module."""
    return LayerNorm(name=name)(x)


def _gelu(x: Array) -> Array:
    return nn.gelu(x, approximate=False)


def mlp(
    x: Float[Array, "*B C"], hidden: int, activation: Callable[[Array], Array] = _gelu
) -> Float[Array, "*B C"]:
    """Two layers, as `mlp_in` and `mlp_out` of the calling module."""
    return Linear(x.shape[-1], name="mlp_out")(activation(Linear(hidden, name="mlp_in")(x)))


class Attention(nn.Module):
    """Multi-head attention from N queries to M keys and values."""

    heads: int
    matching_init: nn.initializers.Initializer = _xavier  # Of the query's and the key's kernels.

    @nn.compact
    def __call__(
        self,
        query: Float[Array, "B N D"],
        key: Float[Array, "B M D"],
        value: Float[Array, "B M D"],
        mask: Bool[Array, "B N M"] | None = None,
    ) -> Float[Array, "B N D"]:
        """`mask` is true where a query may read a key."""
        width = query.shape[-1]
        if width % self.heads:
            raise UserError(f"a width of {width} can't be split over {self.heads} heads.")
        q = Linear(width, self.matching_init, name="query")(query)
        k = Linear(width, self.matching_init, name="key")(key)
        v = Linear(width, name="value")(value)
        bias = None if mask is None else jnp.where(mask[:, None], 0, -1e30)
        return Linear(width, name="output")(attend(q, k, v, self.heads, bias))
