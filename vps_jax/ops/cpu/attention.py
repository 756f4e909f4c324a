"""Attention as separate matrix products."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def unfused_attention(
    query: Float[Array, "*B N heads d"],
    key: Float[Array, "*B M heads d"],
    value: Float[Array, "*B M heads d"],
    bias: Float[Array, "... N M"] | None,
) -> Float[Array, "*B N heads d"]:
    """XLA would fuse an einsum with the softmax, into a loop that is ten times slower."""
    q, k, v = (x.swapaxes(-2, -3) for x in (query, key, value))
    logits = jnp.matmul(q * q.shape[-1] ** -0.5, k.mT, preferred_element_type=jnp.float32)
    logits = logits if bias is None else logits + bias
    weights = jnp.exp(logits - lax.stop_gradient(logits).max(-1, keepdims=True))
    mixed = weights.astype(v.dtype) @ v / weights.sum(-1, keepdims=True)
    return mixed.astype(v.dtype).swapaxes(-2, -3)
