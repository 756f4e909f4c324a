"""Backward warping: the result at x is the source at x + flow(x). Flow is (dy, dx) in pixels."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer

from vps_jax.ops.bilinear import interpolate, locate, sample_pixels


def _sources(
    flow: Float[Array, "2 H W"],
) -> tuple[Float[Array, "H W"], Float[Array, "H W"], Bool[Array, "H W"]]:
    """The y and x that each pixel reads, clamped to the image, and whether they were inside."""
    _, height, width = flow.shape
    y = jnp.arange(height)[:, None] + flow[0]
    x = jnp.arange(width) + flow[1]
    inside = (y >= -0.5) & (y < height - 0.5) & (x >= -0.5) & (x < width - 0.5)
    return jnp.clip(y, 0, height - 1), jnp.clip(x, 0, width - 1), inside


@jax.jit
def warp_slots(slots: Integer[Array, "H W"], flow: Float[Array, "2 H W"]) -> Integer[Array, "H W"]:
    """Reads the nearest pixel. What comes from outside the image is void."""
    y, x, inside = _sources(flow)
    index = jnp.round(y).astype(jnp.int32) * slots.shape[1] + jnp.round(x).astype(jnp.int32)
    return jnp.where(inside, jnp.take(slots.ravel(), index, mode="clip"), 0)


def warp_image(
    image: Float[Array, "C H W"], flow: Float[Array, "2 H W"]
) -> tuple[Float[Array, "C H W"], Bool[Array, "H W"]]:
    """Reads bilinearly, and repeats the edges. Also returns which pixels read inside the image."""
    channels, height, width = image.shape
    y, x, inside = _sources(flow)
    planes = image.reshape(channels, -1)

    def read(index: Array, weight: Array) -> Array:
        return jnp.take(planes, index, axis=1, mode="clip") * weight

    return interpolate(read, locate(y, x, (height, width)), width), inside


def warp_features(
    features: Float[Array, "H W C"], flow: Float[Array, "2 H W"]
) -> Float[Array, "H W C"]:
    """Reads bilinearly, with the channels last. What comes from outside the map is zero."""
    height, width, channels = features.shape
    y, x, inside = _sources(flow)
    cells = locate(y, x, (height, width))
    warped = sample_pixels(features.reshape(-1, channels), cells, width, inside.astype(y.dtype))
    return warped.astype(features.dtype)
