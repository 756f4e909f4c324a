"""Panoptic-DeepLab's context module, decoder and heads."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp

from vps_jax.nn.layers import ConvBN, Linear, SeparableConv
from vps_jax.ops.resize import resize
from vps_jax.structures import Array


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling with separable branches."""

    width: int
    dropout: float
    rates: tuple[int, ...] = (3, 6, 9)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        branches = [ConvBN(self.width, name="pointwise")(x)]
        branches += [SeparableConv(self.width, 3, r, name=f"rate{r}")(x) for r in self.rates]
        pooled = nn.relu(Linear(self.width, name="pool")(x.mean((1, 2), keepdims=True)))
        branches.append(jnp.broadcast_to(pooled, branches[0].shape))
        x = ConvBN(self.width, name="project")(jnp.concatenate(branches, -1))
        return nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)


class Decoder(nn.Module):
    """Features at strides 4 to 32, to one float32 map at stride 4 for each head."""

    aspp_width: int
    dropout: float
    width: int
    skip_widths: tuple[int, ...]  # At strides 16, 8 and 4.
    head_width: int
    heads: tuple[tuple[str, int], ...]  # Name and channels.
    kernel_size: int

    @nn.compact
    def __call__(self, features: Sequence[Array]) -> list[Array]:
        x = ASPP(self.aspp_width, self.dropout, name="aspp")(features[-1])
        for level, (skip, skip_width) in enumerate(zip(features[-2::-1], self.skip_widths)):
            skip = ConvBN(skip_width, name=f"skip{level}")(skip)
            x = jnp.concatenate([resize(x, skip.shape[1:3]), skip], -1)
            x = SeparableConv(self.width, self.kernel_size, name=f"fuse{level}")(x)
        outputs = []
        for name, channels in self.heads:
            hidden = SeparableConv(self.head_width, self.kernel_size, name=f"{name}_head")(x)
            output = Linear(channels, nn.initializers.normal(0.001), name=name)
            outputs.append(output(hidden.astype(jnp.float32)))
        return outputs
