"""FlowNet's correlation layer."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vps_jax.ops.windows import pad_for_windows, window_parts

_TILE = 4


def _tiles(x: Float[Array, "B H W C"], margin: int) -> Float[Array, "B rows columns side side C"]:
    """Tiles of 4×4 pixels, each with `margin` more on every side."""
    x = pad_for_windows(x, (1, 2), _TILE, margin)
    rows = jnp.stack(window_parts(x, 1, _TILE, margin), 3)
    return jnp.stack(window_parts(rows, 2, _TILE, margin), 4)


@functools.partial(jax.jit, static_argnames="radius")
def correlation(
    first: Float[Array, "B H W C"], second: Float[Array, "B H W C"], radius: int
) -> Float[Array, "B H W displacements"]:
    """The mean over channels of first(x) · second(x + d), and zero outside the map.

    The (2·radius + 1)² displacements run over dy, then dx. Each tile meets its whole neighbourhood
    in one matrix product, and each pixel then keeps its own part.
    """
    batch, height, width, channels = first.shape
    side = 2 * radius + 1
    pairs = jnp.einsum("bhwyxc,bhwijc->bhwyxij", _tiles(first, 0), _tiles(second, radius))
    pairs = jnp.stack([pairs[:, :, :, y, :, y : y + side] for y in range(_TILE)], 2)
    pairs = jnp.stack([pairs[..., x, :, x : x + side] for x in range(_TILE)], 4)
    costs = pairs.reshape(batch, pairs.shape[1] * _TILE, -1, side * side)
    return costs[:, :height, :width] / channels
