"""The sampling step of multi-scale deformable attention."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from vps_jax.ops.bilinear import Cells, sample_pixels, with_zero_border


def _sample_level(
    values: Float[Array, "N H W C"], points: Float[Array, "N Q P 2"], weights: Float[Array, "N Q P"]
) -> Float[Array, "N Q C"]:
    pixels, cells, width = with_zero_border(values, points)
    first_pixel = jnp.arange(len(values))[:, None, None] * (len(pixels) // len(values))
    cells = cells._replace(top_left=first_pixel + cells.top_left)

    @jax.checkpoint  # Reading again for the gradient is faster than keeping what was read.
    def add_point(total: Array, point: tuple[Cells, Array]) -> tuple[Array, None]:
        cells, weight = point
        return total + sample_pixels(pixels, cells, width, weight), None

    by_point = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), (cells, weights))
    return lax.scan(add_point, jnp.zeros((*points.shape[:2], values.shape[-1])), by_point)[0]


def deformable_sample(
    levels: Sequence[Float[Array, "N _ _ C"]],
    points: Float[Array, "N Q L P 2"],
    weights: Float[Array, "N Q L P"],
) -> Float[Array, "N Q C"]:
    """For each of Q queries, the weighted sum of P bilinear samples from each of L levels.

    Points are (x, y), from 0 to 1 across each map. A map is zero outside.
    """
    samples = (_sample_level(x, points[:, :, i], weights[:, :, i]) for i, x in enumerate(levels))
    return functools.reduce(jnp.add, samples)
