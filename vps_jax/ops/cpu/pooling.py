"""Max pooling from slices, as XLA's own pooling has a slow gradient."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def sliced_max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B (H+1)//2 (W+1)//2 C"]:
    if x.shape[1] % 2 or x.shape[2] % 2:
        x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)), "edge")
    for axis in (1, 2):
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = jnp.unstack(pairs, axis=axis + 1)
        first = lax.slice_in_dim(even, 0, 1, axis=axis)
        before = jnp.concatenate([first, lax.slice_in_dim(odd, 0, -1, axis=axis)], axis)
        x = jnp.maximum(jnp.maximum(even, odd), before)
    return x
