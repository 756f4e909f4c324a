"""Reductions along a long last axis, which avoid XLA's slow sort and its slow fused sums."""

import functools
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int32


def count_in_parts(mask: Bool[Array, "*B N"]) -> Float32[Array, "*B 1"]:
    """Parts are added first, in the loop that computes the mask, so that less is written."""
    parts = jnp.split(mask.astype(jnp.int32), math.gcd(mask.shape[-1], 8), -1)
    return jnp.sum(functools.reduce(jnp.add, parts), -1, jnp.float32, keepdims=True)


def kth_largest_by_bits(values: Int32[Array, "*B N"], *, k: int) -> Int32[Array, "*B 1"]:
    """Finds it a bit at a time, from the highest. No value may be negative."""

    def try_bit(index: Array, threshold: Array) -> Array:
        raised = threshold | (1 << 30) >> index
        return jnp.where(count_in_parts(values >= raised) >= k, raised, threshold)

    return lax.fori_loop(0, 31, try_bit, jnp.zeros_like(values[..., :1]))


def unfused_weighted_sum(
    values: Float[Array, "*#B N"], weights: Float[Array, "*#B N"]
) -> Float[Array, "*B"]:
    """Without `where`, XLA would take all the arithmetic before it into the slower summing loop."""
    return jnp.where(weights > 0, values * weights, 0).sum(-1)
