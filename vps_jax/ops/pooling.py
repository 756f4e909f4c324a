"""The max pooling of a ResNet's stem."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.pooling import sliced_max_pool
from vps_jax.ops.cpu.switch import cpu_form


@cpu_form(sliced_max_pool)
def max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B (H+1)//2 (W+1)//2 C"]:
    """3×3 windows at stride 2, with PyTorch's symmetric padding."""
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
