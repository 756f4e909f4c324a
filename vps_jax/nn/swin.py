"""Swin Transformer, as a backbone."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer, Shaped

from vps_jax.nn.layers import Linear, layer_norm, mlp
from vps_jax.nn.remat import Unit
from vps_jax.ops.attention import attend
from vps_jax.ops.convolution import matmul
from vps_jax.ops.residual import add_residual

HEAD_WIDTH = 32
_LAST_DROP_PATH = 0.3


def _to_windows(x: Shaped[Array, "B H W C"], side: int) -> Shaped[Array, "B windows tokens C"]:
    """Cuts a map into squares of side² tokens."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // side, side, width // side, side, channels)
    return x.swapaxes(2, 3).reshape(batch, -1, side * side, channels)


def _from_windows(
    x: Float[Array, "B windows tokens C"], size: tuple[int, ...], side: int
) -> Float[Array, "B H W C"]:
    height, width = size
    x = x.reshape(len(x), height // side, width // side, side, side, -1)
    return x.swapaxes(2, 3).reshape(len(x), height, width, -1)


def _bias_rows(side: int) -> Integer[np.ndarray, "tokens tokens"]:
    """The row of the relative position bias table, for each query and key of a window."""
    y, x = np.divmod(np.arange(side * side), side)
    return (y[:, None] - y + side - 1) * (2 * side - 1) + x[:, None] - x + side - 1


def _seam_mask(
    size: tuple[int, ...], side: int, shift: int
) -> Float[Array, "windows 1 tokens tokens"]:
    """An attention bias of −100 between tokens that only the cyclic shift made neighbours."""
    rows, columns = (np.digitize(np.arange(n), [n - side, n - shift]) for n in size)
    region = _to_windows(jnp.asarray(3 * rows[:, None] + columns)[None, ..., None], side)[0]
    return jnp.where(region != region.swapaxes(1, 2), -100.0, 0.0)[:, None]


class WindowAttention(nn.Module):
    heads: int
    window: int
    shift: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
        _, height, width, channels = x.shape
        side = self.window
        x = jnp.pad(x, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
        padded = x.shape[1:3]
        x = _to_windows(jnp.roll(x, (-self.shift, -self.shift), (1, 2)), side)
        query, key, value = (Linear(channels, name=name)(x) for name in ("query", "key", "value"))
        table_shape = ((2 * side - 1) ** 2, self.heads)
        table = self.param("position_bias", nn.initializers.normal(0.02), table_shape)
        bias = table.T[:, _bias_rows(side)]
        if self.shift:
            bias += _seam_mask(padded, side, self.shift)
        x = _from_windows(attend(query, key, value, self.heads, bias), padded, side)
        x = jnp.roll(x, (self.shift, self.shift), (1, 2))[:, :height, :width]
        return Linear(channels, name="output")(x)


class Block(Unit):
    heads: int
    window: int
    shift: int
    drop_path: float

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B H W C"]:
        attention = WindowAttention(self.heads, self.window, self.shift, name="attention")
        drop = nn.Dropout(self.drop_path, (1, 2, 3), deterministic=not self.has_rng("dropout"))
        x = add_residual(x, drop(attention(layer_norm(x, "attention_norm"))))
        return add_residual(x, drop(mlp(layer_norm(x, "mlp_norm"), 4 * x.shape[-1])))


class Swin(nn.Module):
    """Images, whose sides are multiples of 32, to features at strides 4, 8, 16 and 32."""

    width: int
    depths: tuple[int, ...]
    window: int

    @nn.compact
    def __call__(self, x: Float[Array, "B H W 3"]) -> list[Float[Array, "B _ _ _"]]:
        x = nn.Conv(self.width, (4, 4), (4, 4), dtype=x.dtype, name="stem")(x)
        x = layer_norm(x, "stem_norm")
        features = []
        drop_paths = iter(np.linspace(0, _LAST_DROP_PATH, sum(self.depths)).tolist())
        for level, depth in enumerate(self.depths):
            if level:
                corners = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
                x = layer_norm(jnp.concatenate(corners, -1), f"merge{level - 1}_norm")
                shape = (x.shape[-1], x.shape[-1] // 2)
                kernel = self.param(f"merge{level - 1}_kernel", nn.initializers.normal(0.02), shape)
                x = matmul(x, kernel.astype(x.dtype))
            for index in range(depth):
                shift = index % 2 * (self.window // 2)
                heads = x.shape[-1] // HEAD_WIDTH
                x = Block(
                    heads, self.window, shift, next(drop_paths), name=f"layer{level}_{index}"
                )(x)
            features.append(layer_norm(x, f"stage{level + 1}_norm"))
        return features
