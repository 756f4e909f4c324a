"""Panoptic-DeepLab's context module, decoder and heads."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from vps_jax.nn.layers import ConvBN, Linear, SeparableConv
from vps_jax.ops.resize import resize
from vps_jax.structures import Size

_SKIP_STRIDES = (16, 8, 4)


def _window_means(x: Float[Array, "B h w C"], window: Size) -> Float[Array, "B _ _ C"]:
    """Average pooling at stride 1, without padding. A window larger than the map gives one mean."""
    if window[0] >= x.shape[1] and window[1] >= x.shape[2]:
        return x.mean((1, 2), keepdims=True)
    for axis, side in zip((1, 2), np.minimum(window, x.shape[1:3])):
        distance = np.arange(x.shape[axis]) - np.arange(x.shape[axis] - side + 1)[:, None]
        band = ((distance >= 0) & (distance < side)).astype(x.dtype)
        x = jnp.moveaxis(jnp.tensordot(band, x, (1, axis)), 0, axis) / int(side)
    return x


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling."""

    width: int
    dropout: float
    rates: tuple[int, ...]  # In cells at stride 32.
    dilation: int  # Multiplies the rates.
    dense: bool  # Plain 3×3 branches, or separable ones.
    pool_norm: bool  # BatchNorm in the pooled branch, or a bias.
    pool_window: Size  # In cells.
    deviation: float  # Of the kernels at the start.

    @nn.compact
    def __call__(self, x: Float[Array, "B h w C"]) -> Float[Array, "B h w D"]:
        conv = functools.partial(ConvBN, self.width, deviation=self.deviation)
        separable = functools.partial(SeparableConv, self.width, deviation=self.deviation)
        atrous = conv if self.dense else separable
        branches = [conv(name="pointwise")(x)] + [
            atrous(3, dilation=rate * self.dilation, name=f"rate{rate}")(x)
            for rate in dict.fromkeys(self.rates)
        ]
        if self.pool_norm:
            pool: nn.Module = conv(name="pool")
        elif self.deviation:
            pool = Linear(self.width, nn.initializers.normal(self.deviation), name="pool")
        else:
            pool = Linear(self.width, name="pool")
        pooled = nn.relu(pool(_window_means(x, self.pool_window)))
        branches.append(resize(pooled, x.shape[1:3], align_corners=True))
        x = conv(name="project")(jnp.concatenate(branches, -1))
        return nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)


class Decoder(nn.Module):
    """The backbone's four levels, to one float32 map at stride 4 for each head."""

    aspp_width: int
    dense_aspp: bool
    pool_norm: bool
    pool_window: Size  # In pixels.
    dropout: float
    width: int
    skip_widths: tuple[int, ...]  # At strides 16, 8 and 4.
    coarsest_skip: int  # The stride of the first skip that is used.
    head_width: int
    heads: tuple[tuple[str, int], ...]  # Name and channels.
    kernel_size: int
    output_stride: int  # Of the backbone's last level.
    align_corners: bool
    rates: tuple[int, ...]  # Of the ASPP.
    scale_rates: bool
    init_deviation: float

    @nn.nowrap
    def _separable(self, width: int, name: str) -> SeparableConv:
        return SeparableConv(width, self.kernel_size, deviation=self.init_deviation, name=name)

    def _fuse(self, features: Sequence[Float[Array, "B _ _ _"]]) -> Float[Array, "B h w D"]:
        stride = self.output_stride
        rows, columns = (max(1, side // stride) + self.align_corners for side in self.pool_window)
        options = (
            self.dropout,
            self.rates,
            32 // stride if self.scale_rates else 1,
            self.dense_aspp,
            self.pool_norm,
            (rows, columns),
            self.init_deviation,
        )
        x = ASPP(self.aspp_width, *options, name="aspp")(features[-1])
        for level, skip in enumerate(features[-2::-1]):
            if _SKIP_STRIDES[level] <= min(self.coarsest_skip, stride // 2):
                width = self.skip_widths[level]
                skip = ConvBN(width, deviation=self.init_deviation, name=f"skip{level}")(skip)
                x = resize(x, skip.shape[1:3], align_corners=self.align_corners)
                x = jnp.concatenate([x, skip], -1)
                x = self._separable(self.width, f"fuse{level}")(x)
        return x

    @nn.compact
    def __call__(
        self,
        features: Sequence[Float[Array, "B _ _ _"]],
        fused: Float[Array, "B h w D"] | None = None,
    ) -> tuple[list[Float32[Array, "B h w _"]], Float[Array, "B h w D"]]:
        """Returns the heads' outputs, and the fused features under them.

        Given another decoder's `fused` features, it runs only its heads.
        """
        fused = self._fuse(features) if fused is None else fused
        outputs = []
        for name, channels in self.heads:
            hidden = self._separable(self.head_width, f"{name}_head")(fused)
            output = Linear(channels, nn.initializers.normal(0.001), name=name)
            outputs.append(output(hidden.astype(jnp.float32)))
        return outputs, fused
