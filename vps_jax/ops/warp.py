"""Backward warping: the result at x is the source at x + flow(x)."""

import jax
import jax.numpy as jnp

from vps_jax.structures import Array


def _targets(flow: Array) -> tuple[Array, Array, Array]:
    """Where each pixel reads, held inside the image, and whether it fell inside."""
    _, height, width = flow.shape
    y = jnp.arange(height)[:, None] + flow[0]
    x = jnp.arange(width) + flow[1]
    inside = (y >= -0.5) & (y < height - 0.5) & (x >= -0.5) & (x < width - 0.5)
    return jnp.clip(y, 0, height - 1), jnp.clip(x, 0, width - 1), inside


@jax.jit
def warp_slots(slots: Array, flow: Array) -> Array:
    """Nearest warp of [H, W] slots by [2, H, W] (dy, dx). What comes from outside is void."""
    y, x, inside = _targets(flow)
    index = jnp.round(y).astype(jnp.int32) * slots.shape[1] + jnp.round(x).astype(jnp.int32)
    return jnp.where(inside, jnp.take(slots.ravel(), index, mode="clip"), 0)


def warp_image(image: Array, flow: Array) -> tuple[Array, Array]:
    """Bilinear warp of [C, H, W] by [2, H, W] (dy, dx), and the [H, W] pixels read inside."""
    channels, height, width = image.shape
    y, x, inside = _targets(flow)
    top, left = jnp.minimum(jnp.floor(y), height - 2), jnp.minimum(jnp.floor(x), width - 2)
    corner = top.astype(jnp.int32) * width + left.astype(jnp.int32)
    flat = image.reshape(channels, -1)

    def row(start: Array) -> Array:
        west, east = (jnp.take(flat, start + step, axis=1, mode="clip") for step in (0, 1))
        return west + (east - west) * (x - left)

    north, south = row(corner), row(corner + width)
    return north + (south - north) * (y - top), inside
