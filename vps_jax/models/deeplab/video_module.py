"""The lightweight Transformer between the backbone and the decoders (paper, section 3.1).

From a plain random start, attention can't tell one place from another, and training soon teaches
the module to ignore the past. So it starts out reading the same place, and what looks alike there.
Its layers also need a lower rate than the decoders. At theirs, Adam grows one constant vector in
each, until the LayerNorms leave nothing else: see `optimizer.rate_factors` in the recipes.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from vps_jax.nn.layers import Attention, Linear, layer_norm, mlp
from vps_jax.ops.resize import resize

_PEAK_LOGIT = 8  # At the start, between a place and itself.
_TOKEN_GAIN = 0.3  # Keeps the tokens from drowning their positions.


def _smooth_positions(key: PRNGKeyArray, shape: tuple[int, int, int]) -> Float[Array, "h w D"]:
    """Random waves with a mean square of 1. Places within an eighth of the height are alike."""
    rows, columns, depth = shape
    frequency_key, phase_key = jax.random.split(key)
    frequencies = jax.random.normal(frequency_key, (2, depth)) / max(1, rows / 8)
    phases = jax.random.uniform(phase_key, (depth,), maxval=2 * jnp.pi)
    places = jnp.stack(jnp.indices((rows, columns)), -1)
    return math.sqrt(2) * jnp.cos(places @ frequencies + phases)


def _matching_kernel(key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "D D"]:
    """The same for queries and keys, so that a logit is the likeness of its two tokens."""
    return jnp.eye(*shape) * math.sqrt(_PEAK_LOGIT / math.sqrt(shape[0]))


class VideoModule(nn.Module):
    """Refines stride-32 features by attention over the frame, and then over its past."""

    attention: str  # "space", "global" or "local"
    width: int  # d
    heads: int
    position_grid: tuple[int, int]
    pure: bool = False  # A plain Transformer block at the backbone's width, with nothing around it.

    def setup(self) -> None:
        self.reduction = Linear(
            self.width, nn.initializers.variance_scaling(_TOKEN_GAIN**2, "fan_avg", "uniform")
        )

    def reduce(self, features: Float[Array, "*B C"]) -> Float[Array, "*B D"]:
        """Backbone features to the tokens that the memory holds."""
        return features if self.pure else self.reduction(features)

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "B h w C"],
        tokens: Float[Array, "B h w D"],
        past: Float[Array, "B S h w D"] | None,
    ) -> Float[Array, "B h w C"]:
        """`tokens` are the reduced `features`. `past` has those of earlier frames, oldest first."""
        batch, height, width, depth = tokens.shape
        grid = self.param("position", _smooth_positions, (*self.position_grid, depth))
        position = resize(grid, (height, width)).reshape(-1, depth).astype(tokens.dtype)

        tokens = tokens.reshape(batch, -1, depth)
        placed = tokens + position
        x = tokens + Attention(self.heads, name="space")(placed, placed, tokens)
        x = layer_norm(x, "space_norm")

        if past is not None:
            frames = past.shape[1] + 1
            # One vector for each age, oldest first; the last is the current frame's.
            init = nn.initializers.normal(0.02)
            ages = self.param("time_embedding", init, (frames, 1, depth)).astype(x.dtype)
            values = jnp.concatenate([past.reshape(batch, -1, *x.shape[1:]), tokens[:, None]], 1)
            query, keys = x + position + ages[-1], values + position + ages
            if self.attention == "global":  # Each token reads the whole past.
                keys, values = (m[:, :-1].reshape(batch, -1, depth) for m in (keys, values))
            else:  # Each token reads its own position in every frame.
                query = query.reshape(-1, 1, depth)
                keys, values = (m.swapaxes(1, 2).reshape(-1, frames, depth) for m in (keys, values))
            recalled = Attention(self.heads, _matching_kernel, name="time")(query, keys, values)
            x = layer_norm(x + recalled.reshape(x.shape), "time_norm")

        if self.pure:
            return layer_norm(x + mlp(x, depth, nn.relu), "mlp_norm").reshape(features.shape)
        x = layer_norm(x + mlp(x, depth), "mlp_norm")
        # Starting at zero, the module leaves a trained image model as it is.
        update = Linear(features.shape[-1], nn.initializers.zeros, name="expansion")(x)
        return nn.relu(features + update.reshape(features.shape))
