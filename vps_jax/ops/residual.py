"""The sum at the end of a residual block."""

import jax
from jaxtyping import Array, Float

from vps_jax.ops.cpu.stored import stored


def add_residual(
    shortcut: Float[Array, "*shape"], branch: Float[Array, "*shape"], relu: bool = False
) -> Float[Array, "*shape"]:
    """`shortcut + branch`, followed by a ReLU on request. Use it where blocks form a long chain."""
    total = shortcut + branch
    return stored(jax.nn.relu(total) if relu else total)
