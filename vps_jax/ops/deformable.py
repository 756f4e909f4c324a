"""The sampling step of multi-scale deformable attention."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array


def _sample_level(values: Array, points: Array, weights: Array) -> Array:
    """values: [N, h, w, C]. points: [N, Q, P, 2]. weights: [N, Q, P]. Gives [N, Q, C]."""
    count, height, width, channels = values.shape
    # With a frame of zeros around the map, no corner needs a test of its own.
    rows = jnp.pad(values, ((0, 0), (1, 2), (1, 2), (0, 0))).reshape(-1, channels)
    stride = width + 3
    x = jnp.clip(points[..., 0] * width + 0.5, 0, width + 1)
    y = jnp.clip(points[..., 1] * height + 0.5, 0, height + 1)
    left, top = jnp.floor(x), jnp.floor(y)
    first_row = jnp.arange(count)[:, None, None] * (height + 3)
    corners = (first_row + top.astype(jnp.int32)) * stride + left.astype(jnp.int32)

    @jax.checkpoint  # Reading again is faster than keeping what was read.
    def add_point(total: Array, point: tuple[Array, ...]) -> tuple[Array, None]:
        corner, weight, down, across = point
        for row_step, row_share in (0, 1 - down), (stride, down):
            for step, share in (0, 1 - across), (1, across):
                read = jnp.take(rows, corner + row_step + step, axis=0, mode="clip")
                total += (weight * row_share * share)[..., None] * read
        return total, None

    by_point = tuple(jnp.moveaxis(part, -1, 0) for part in (corners, weights, y - top, x - left))
    return lax.scan(add_point, jnp.zeros((*points.shape[:2], channels)), by_point)[0]


def deformable_sample(levels: Sequence[Array], points: Array, weights: Array) -> Array:
    """The weighted sum of bilinear reads from several maps, which are zero outside.

    Args:
        levels: L maps of [N, h, w, C].
        points: [N, Q, L, P, 2] (x, y), from 0 to 1 across each map.
        weights: [N, Q, L, P].

    Returns:
        [N, Q, C].
    """
    return sum(_sample_level(x, points[:, :, i], weights[:, :, i]) for i, x in enumerate(levels))
