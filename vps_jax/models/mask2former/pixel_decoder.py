"""The multi-scale deformable pixel decoder. It computes in float32."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from vps_jax.models.mask2former.positions import sine_positions
from vps_jax.nn.layers import Conv, Linear, layer_norm, mlp
from vps_jax.nn.remat import Unit
from vps_jax.ops.deformable import deformable_sample
from vps_jax.ops.resize import resize
from vps_jax.structures import Array, Size

_POINTS = 4  # For each head and level.


def _split_levels(tokens: Array, sizes: Sequence[Size]) -> list[Array]:
    """[B, N, C] back to a [B, h, w, C] map for each level."""
    parts = jnp.split(tokens, np.cumsum([h * w for h, w in sizes])[:-1], axis=1)
    return [part.reshape(len(tokens), *size, -1) for part, size in zip(parts, sizes)]


def _token_centers(sizes: Sequence[Size]) -> np.ndarray:
    """[N, 2] (x, y), from 0 to 1."""
    grids = [(np.indices(size).reshape(2, -1).T + 0.5) / size for size in sizes]
    return np.concatenate(grids)[:, ::-1].astype(np.float32)


def _star(heads: int, levels: int, key: Array, shape: tuple[int]) -> Array:
    """The first offsets: each head looks its own way, with its points 1 to 4 tokens out."""
    angles = 2 * np.pi * np.arange(heads) / heads
    ways = np.stack([np.cos(angles), np.sin(angles)], -1)
    ways /= np.abs(ways).max(-1, keepdims=True)
    offsets = ways[:, None, None] * np.arange(1, _POINTS + 1)[:, None]
    return jnp.asarray(offsets.repeat(levels, 1).reshape(shape), jnp.float32)


def _group_norm(x: Array, name: str) -> Array:
    return nn.GroupNorm(
        min(32, x.shape[-1] // 8), epsilon=1e-5, use_fast_variance=False, name=name
    )(x)


class EncoderLayer(Unit):
    heads: int
    hidden: int

    @nn.compact
    def __call__(self, x: Array, position: Array, sizes: Sequence[Size]) -> Array:
        batch, tokens, width = x.shape

        def by_head(source: Array, name: str, *shape: int, **inits: Any) -> Array:
            projected = Linear(self.heads * int(np.prod(shape)), name=name, **inits)(source)
            projected = projected.reshape(batch, tokens, self.heads, -1).swapaxes(1, 2)
            return projected.reshape(-1, tokens, *shape)

        zero = {"kernel_init": nn.initializers.zeros}
        star = functools.partial(_star, self.heads, len(sizes))
        offsets = by_head(x + position, "offsets", len(sizes), _POINTS, 2, bias_init=star, **zero)
        weights = nn.softmax(
            by_head(x + position, "weights", len(sizes), _POINTS, **zero), axis=(2, 3)
        )
        points = _token_centers(sizes)[:, None, None] + offsets / np.array(sizes)[:, None, ::-1]
        values = _split_levels(by_head(x, "value", width // self.heads), sizes)
        read = deformable_sample(values, points, weights).reshape(batch, self.heads, tokens, -1)
        x += Linear(width, name="output")(read.swapaxes(1, 2).reshape(x.shape))
        x = layer_norm(x, "attention_norm")
        return layer_norm(x + mlp(x, self.hidden, nn.relu), "mlp_norm")


class PixelDecoder(nn.Module):
    """Backbone features to mask features at stride 4, and levels at strides 32, 16 and 8."""

    width: int
    layers: int
    heads: int
    hidden: int

    @nn.compact
    def __call__(self, features: Sequence[Array]) -> tuple[Array, list[Array]]:
        finest, *coarse = (level.astype(jnp.float32) for level in features)
        sizes = [level.shape[1:3] for level in coarse[::-1]]
        embedding = self.param("level_embedding", nn.initializers.normal(1), (3, self.width))
        tokens, positions = [], []
        for index, level in enumerate(coarse[::-1]):
            level = Conv(self.width, name=f"input{index}")(level)
            tokens.append(
                _group_norm(level, f"input{index}_norm").reshape(len(level), -1, self.width)
            )
            positions.append(
                sine_positions(sizes[index][0], sizes[index][1], self.width) + embedding[index]
            )
        x, position = jnp.concatenate(tokens, 1), jnp.concatenate(positions)
        for index in range(self.layers):
            x = EncoderLayer(self.heads, self.hidden, name=f"layer{index}")(x, position, sizes)
        levels = _split_levels(x, sizes)

        x = Conv(self.width, bias=False, name="lateral")(finest)
        x = _group_norm(x, "lateral_norm") + resize(levels[-1], finest.shape[1:3])
        x = _group_norm(Conv(self.width, 3, bias=False, name="fuse")(x), "fuse_norm")
        return Conv(self.width, name="mask_features")(nn.relu(x)), levels
