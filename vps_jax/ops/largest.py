"""Choosing the largest values without a sort."""

import math

import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def among_largest(values: Array, count: int) -> Array:
    """1 for the `count` largest magnitudes along the last axis, and else 0. Ties share their due.

    Positive float32 values are ordered as their bits are: the threshold is found a bit at a time.
    """
    bits = lax.bitcast_convert_type(jnp.abs(lax.stop_gradient(values)), jnp.int32)

    def tally(chosen: Array) -> Array:
        """Parts are added first, in the comparison's own loop, so that less is written."""
        parts = jnp.split(chosen.astype(jnp.int32), math.gcd(chosen.shape[-1], 8), -1)
        return jnp.sum(sum(parts), -1, jnp.float32, keepdims=True)

    def try_bit(index: Array, threshold: Array) -> Array:
        raised = threshold | (1 << 30) >> index
        return jnp.where(tally(bits >= raised) >= count, raised, threshold)

    threshold = lax.fori_loop(0, 31, try_bit, jnp.zeros_like(bits[..., :1]))
    above, tied = bits > threshold, bits == threshold
    return above + tied * ((count - tally(above)) / tally(tied))
