"""Scaled dot-product attention."""

import jax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.attention import unfused_attention
from vps_jax.ops.cpu.switch import cpu_form


def attend(
    query: Float[Array, "*B N D"],
    key: Float[Array, "*B M D"],
    value: Float[Array, "*B M D"],
    heads: int,
    bias: Float[Array, "... N M"] | None = None,
) -> Float[Array, "*B N D"]:
    """Multi-head attention from N queries to M keys, with one or more batch axes.

    `bias` is added to the float32 logits. Before N and M it may have an axis for the heads, and
    before that one for the last batch axis.
    """
    q, k, v = (x.reshape(*x.shape[:-1], heads, -1) for x in (query, key, value))
    return _attend_by_head(q, k, v, bias).reshape(query.shape)


@cpu_form(unfused_attention)
def _attend_by_head(query: Array, key: Array, value: Array, bias: Array | None) -> Array:
    attention = jax.nn.dot_product_attention
    for _ in query.shape[:-4]:  # It takes one batch axis.
        attention = jax.vmap(attention, (0, 0, 0, None))
    return attention(query, key, value, bias)
