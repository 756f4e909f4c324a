"""Keeps XLA's CPU back end from working a value out again for each use.

It would add up a whole chain of residual blocks for every one of them, and it drops optimisation
barriers before it decides that. A division is something that it never repeats.
"""

import jax
import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def _divided_by_one(x: Array) -> Array:
    return x / jnp.where(jnp.isnan(x), 2, 1).astype(x.dtype)


@jax.custom_vjp
def stored(x: Array) -> Array:
    """Exactly `x`. It is computed once, and so is its gradient."""
    return lax.platform_dependent(x, cpu=_divided_by_one, default=lambda x: x)


stored.defvjp(lambda x: (stored(x), None), lambda _, grad: (stored(grad),))
