"""Layer normalisation."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.rows import on_rows
from vps_jax.ops.cpu.switch import cpu_form

_EPSILON = 1e-5  # PyTorch's.


def _normalize_channels(
    x: Float[Array, "*B C"], scale: Float[Array, "C"], bias: Float[Array, "C"]
) -> Float[Array, "*B C"]:
    """Standardises the last axis in float32, then scales and shifts it. It keeps the type of x."""
    values = x.astype(jnp.float32)
    mean = values.mean(-1)
    variance = jnp.maximum(0, jnp.square(values).mean(-1) - jnp.square(mean))
    factor = lax.rsqrt(variance[..., None] + _EPSILON) * scale
    return ((values - mean[..., None]) * factor + bias).astype(x.dtype)


normalize_channels = cpu_form(on_rows(_normalize_channels))(_normalize_channels)
