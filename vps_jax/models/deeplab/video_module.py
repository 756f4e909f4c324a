"""The lightweight Transformer between the backbone and the decoders (paper, section 3.1)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from vps_jax.nn.layers import Attention, Linear, layer_norm, mlp
from vps_jax.ops.resize import resize


class VideoModule(nn.Module):
    """Refines stride-32 features by attention over the frame, and then over its past."""

    attention: str  # "space", "global" or "local"
    width: int  # d
    heads: int
    position_grid: tuple[int, int]
    pure: bool = False  # A plain Transformer block at the backbone's width, with nothing around it.

    def setup(self) -> None:
        self.reduction = Linear(self.width)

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
        init = nn.initializers.normal(0.02)
        grid = self.param("position", init, (*self.position_grid, depth))
        position = resize(grid, (height, width)).reshape(-1, depth).astype(tokens.dtype)

        tokens = tokens.reshape(batch, -1, depth)
        placed = tokens + position
        x = tokens + Attention(self.heads, name="space")(placed, placed, tokens)
        x = layer_norm(x, "space_norm")

        if past is not None:
            frames = past.shape[1] + 1
            # One vector for each age, oldest first; the last is the current frame's.
            ages = self.param("time_embedding", init, (frames, 1, depth)).astype(x.dtype)
            values = jnp.concatenate([past.reshape(batch, -1, *x.shape[1:]), tokens[:, None]], 1)
            query, keys = x + position + ages[-1], values + position + ages
            if self.attention == "global":  # Each token reads the whole past.
                keys, values = (m[:, :-1].reshape(batch, -1, depth) for m in (keys, values))
            else:  # Each token reads its own position in every frame.
                query = query.reshape(-1, 1, depth)
                keys, values = (m.swapaxes(1, 2).reshape(-1, frames, depth) for m in (keys, values))
            recalled = Attention(self.heads, name="time")(query, keys, values)
            x = layer_norm(x + recalled.reshape(x.shape), "time_norm")

        if self.pure:
            return layer_norm(x + mlp(x, depth, nn.relu), "mlp_norm").reshape(features.shape)
        x = layer_norm(x + mlp(x, depth), "mlp_norm")
        # Starting at zero, the module leaves a trained image model as it is.
        update = Linear(features.shape[-1], nn.initializers.zeros, name="expansion")(x)
        return nn.relu(features + update.reshape(features.shape))
