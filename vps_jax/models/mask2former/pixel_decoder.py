"""The multi-scale deformable pixel decoder. It computes in float32."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from vps_jax.models.mask2former.positions import sine_positions
from vps_jax.nn.layers import Conv, Linear, layer_norm, mlp
from vps_jax.nn.remat import Unit
from vps_jax.ops.deformable import deformable_sample
from vps_jax.ops.resize import resize
from vps_jax.structures import Size

_POINTS = 4  # For each head and level.


def _split_levels(
    tokens: Float[Array, "B N C"], sizes: Sequence[Size]
) -> list[Float[Array, "B _ _ C"]]:
    """The tokens of all levels, back as a map for each level."""
    parts = jnp.split(tokens, np.cumsum([h * w for h, w in sizes])[:-1], axis=1)
    return [part.reshape(len(tokens), *size, -1) for part, size in zip(parts, sizes)]


def _token_centers(sizes: Sequence[Size]) -> Float32[np.ndarray, "N 2"]:
    """The (x, y) of each token, from 0 to 1 across its level."""
    grids = [(np.indices(size).reshape(2, -1).T + 0.5) / size for size in sizes]
    return np.concatenate(grids)[:, ::-1].astype(np.float32)


def _initial_offsets(heads: int, levels: int, key: Array, shape: tuple[int]) -> Array:
    """Each head looks in its own direction, with its points 1 to 4 tokens out."""
    angles = 2 * np.pi * np.arange(heads) / heads
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)
    directions /= np.abs(directions).max(-1, keepdims=True)
    offsets = directions[:, None, None] * np.arange(1, _POINTS + 1)[:, None]
    return jnp.asarray(offsets.repeat(levels, 1).reshape(shape), jnp.float32)


def _group_norm(x: Float[Array, "B h w C"], name: str) -> Float[Array, "B h w C"]:
    return nn.GroupNorm(
        min(32, x.shape[-1] // 8), epsilon=1e-5, use_fast_variance=False, name=name
    )(x)


class EncoderLayer(Unit):
    heads: int
    hidden: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B N C"], position: Float[Array, "N C"], sizes: Sequence[Size]
    ) -> Float[Array, "B N C"]:
        batch, tokens, width = x.shape

        def by_head(source: Array, name: str, *shape: int, **inits: Any) -> Array:
            projected = Linear(self.heads * int(np.prod(shape)), name=name, **inits)(source)
            projected = projected.reshape(batch, tokens, self.heads, -1).swapaxes(1, 2)
            return projected.reshape(-1, tokens, *shape)

        zero = {"kernel_init": nn.initializers.zeros}
        initial = functools.partial(_initial_offsets, self.heads, len(sizes))
        offsets = by_head(
            x + position, "offsets", len(sizes), _POINTS, 2, bias_init=initial, **zero
        )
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
    def __call__(
        self, features: Sequence[Float[Array, "B _ _ _"]]
    ) -> tuple[Float32[Array, "B h w C"], list[Float32[Array, "B _ _ C"]]]:
        finest, *coarse = (level.astype(jnp.float32) for level in features)
        sizes = [(level.shape[1], level.shape[2]) for level in coarse[::-1]]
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
