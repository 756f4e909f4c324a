"""Keeps XLA's CPU back end from computing a value again for each use.

It would add up a whole chain of residual blocks again for every block of the chain, and it drops
optimisation barriers before it decides that. A division is something that it never repeats.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from vps_jax.ops.cpu.switch import cpu_form


@jax.custom_vjp
def _divided_by_one(x: Shaped[Array, "*shape"]) -> Shaped[Array, "*shape"]:
    """The divisor depends on `x`, or the compiler would remove the division."""
    return x / jnp.where(jnp.isnan(x), 2, 1).astype(x.dtype)


_divided_by_one.defvjp(
    lambda x: (_divided_by_one(x), None), lambda _, grad: (_divided_by_one(grad),)
)


@cpu_form(_divided_by_one)
def stored(x: Shaped[Array, "*shape"]) -> Shaped[Array, "*shape"]:
    """Exactly `x`. It is computed once, and so is its gradient."""
    return x
