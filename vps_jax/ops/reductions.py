"""Choosing and summing values along the last axis, for losses that train on the hardest points."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int32

from vps_jax.ops.cpu.reductions import count_in_parts, kth_largest_by_bits, unfused_weighted_sum
from vps_jax.ops.cpu.switch import cpu_form


@cpu_form(count_in_parts)
def _count(mask: Bool[Array, "*B N"]) -> Float32[Array, "*B 1"]:
    return mask.sum(-1, jnp.float32, keepdims=True)


@cpu_form(kth_largest_by_bits)
def _kth_largest(values: Int32[Array, "*B N"], *, k: int) -> Int32[Array, "*B 1"]:
    return lax.top_k(values, k)[0][..., -1:]


def top_k_weights(values: Float32[Array, "*B N"], k: int) -> Float32[Array, "*B N"]:
    """1 for the `k` largest magnitudes and 0 for the rest. Ties share the last places equally."""
    # Positive floats are ordered as their bits are.
    bits = lax.bitcast_convert_type(jnp.abs(lax.stop_gradient(values)), jnp.int32)
    threshold = _kth_largest(bits, k=k)
    above, tied = bits > threshold, bits == threshold
    return above + tied * ((k - _count(above)) / _count(tied))


@cpu_form(unfused_weighted_sum)
def weighted_sum(
    values: Float[Array, "*#B N"], weights: Float[Array, "*#B N"]
) -> Float[Array, "*B"]:
    """No weight may be negative."""
    return (values * weights).sum(-1)
