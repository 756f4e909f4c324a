"""FlowNet's correlation layer."""

import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def correlation(first: Array, second: Array, radius: int) -> Array:
    """The mean over channels of first(x) · second(x + d), and zero outside the map.

    Both are [B, H, W, C]. The (2·radius + 1)² output channels run over dy, then dx.
    """
    side = 2 * radius + 1
    padded = jnp.pad(second, ((0, 0), (radius, radius), (radius, radius), (0, 0)))

    def at(index: Array) -> Array:
        shifted = lax.dynamic_slice(padded, (0, index // side, index % side, 0), first.shape)
        return (first * shifted).mean(-1)

    return jnp.moveaxis(lax.map(at, jnp.arange(side * side)), 0, -1)
