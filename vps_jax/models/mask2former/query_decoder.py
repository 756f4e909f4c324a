"""The masked-attention decoder: each query becomes a class and a mask."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Float32

from vps_jax.models.mask2former.positions import clip_positions
from vps_jax.nn.layers import Attention, Linear, layer_norm, mlp
from vps_jax.nn.remat import Unit
from vps_jax.ops.resize import resize


class DecoderLayer(Unit):
    heads: int
    hidden: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B Q C"],
        position: Float[Array, "Q C"],
        keys: Float[Array, "B N C"],
        values: Float[Array, "B N C"],
        mask: Bool[Array, "B Q N"],
    ) -> Float[Array, "B Q C"]:
        x += Attention(self.heads, name="cross")(x + position, keys, values, mask)
        x = layer_norm(x, "cross_norm")
        x += Attention(self.heads, name="attention")(x + position, x + position, x)
        x = layer_norm(x, "attention_norm")
        return layer_norm(x + mlp(x, self.hidden, nn.relu), "mlp_norm")


class Head(nn.Module):
    """Gives class logits with no-object last, mask embeddings, and the normalised queries."""

    num_classes: int

    @nn.compact
    def __call__(self, queries: Float[Array, "B Q C"]) -> tuple[Float32[Array, "B Q _"], ...]:
        x = normed = layer_norm(queries.astype(jnp.float32), "norm")
        for index in range(3):
            x = Linear(x.shape[-1], name=f"mask{index}")(nn.relu(x) if index else x)
        return Linear(self.num_classes + 1, name="classes")(normed), x, normed


class QueryDecoder(nn.Module):
    num_classes: int
    queries: int
    layers: int
    heads: int
    hidden: int

    @nn.compact
    def __call__(
        self, mask_features: Float[Array, "B T h w C"], levels: Sequence[Float[Array, "B T _ _ C"]]
    ) -> tuple[Float32[Array, "L B Q _"], ...]:
        """The head's three outputs before and after every layer, so L is `layers` + 1.

        They are the K + 1 class logits, the mask embeddings, whose products with `mask_features`
        are the mask logits, and the normalised queries.
        """
        batch, width, dtype = len(mask_features), mask_features.shape[-1], levels[0].dtype
        x, position, embedding = (
            self.param(name, nn.initializers.normal(1), (rows, width)).astype(dtype)
            for name, rows in (
                ("query_features", self.queries),
                ("query_positions", self.queries),
                ("level_embedding", len(levels)),
            )
        )
        memories = []
        for level, vector in zip(levels, embedding):
            values = level.reshape(batch, -1, width) + vector
            keys = values + clip_positions(*level.shape[1:]).astype(dtype)
            # Resizing is linear, so resizing the features once stands for resizing every mask.
            features = resize(mask_features, level.shape[2:4]).reshape(batch, -1, width)
            memories.append((keys, values, features))

        head = Head(self.num_classes, name="head")
        x = jnp.broadcast_to(x, (batch, *x.shape))
        outputs = [head(x)]
        for index in range(self.layers):
            keys, values, features = memories[index % len(levels)]
            inside = jnp.einsum("bqc,bnc->bqn", outputs[-1][1], features) >= 0
            mask = inside | ~inside.any(-1, keepdims=True)  # An empty mask reads everything.
            layer = DecoderLayer(self.heads, self.hidden, name=f"layer{index}")
            x = layer(x, position, keys, values, mask)
            outputs.append(head(x))
        return tuple(jnp.stack(part) for part in zip(*outputs))
