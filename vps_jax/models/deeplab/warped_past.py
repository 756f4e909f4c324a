"""Pasts made by warping one frame, so that their flow is known.

A photometric loss finds only motion that is small beside the texture, and a few drives may hold
little else. These pairs teach the rest. The things move apart from the background, as one layer.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt8

from vps_jax.ops.warp import warp_image

# Motions are from `reach` down to this many halvings of it. With more small ones, the embeddings
# learn to favour standing still, and follow fast objects worse than untrained ones do.
_OCTAVES = 2
_MAX_STRETCH = 0.25


class _Motion(NamedTuple):
    """An affine motion, as [2, H, W] flows of (dy, dx) in pixels."""

    to_past: Float[Array, "2 H W"]
    to_present: Float[Array, "2 H W"]


def _draw_motion(key: PRNGKeyArray, size: tuple[int, ...], reach: float) -> _Motion:
    """A shift that is mostly sideways, a zoom and some shear: what a moving camera sees."""
    octave, zoom, *others = jax.random.uniform(key, (8,), minval=-1)
    share = 2 ** (_OCTAVES * (octave - 1) / 2)
    shift = share * reach * jnp.stack([0.3 * others[0], others[1]])[:, None, None]
    shear = jnp.stack(others[2:]).reshape(2, 2)
    stretch = share * min(_MAX_STRETCH, reach / max(size)) * (zoom * jnp.eye(2) + 0.5 * shear)
    (a, b), (c, d) = matrix = jnp.eye(2) + stretch
    inverse = jnp.array([[d, -b], [-c, a]]) / (a * d - b * c)

    def times(matrix: Array, points: Array) -> Array:
        return (matrix[..., None, None] * points).sum(1)  # A matrix unit would round these.

    points = jnp.indices(size) - jnp.array(size)[:, None, None] / 2
    return _Motion(times(matrix, points) + shift - points, times(inverse, points - shift) - points)


def warped_past(
    key: PRNGKeyArray,
    image: UInt8[Array, "H W 3"],
    things: Bool[Array, "H W"],
    frames: int,
    reach: float,
) -> tuple[UInt8[Array, "{frames} H W 3"], Float[Array, "2 H W"]]:
    """The frames before `image`, oldest first, and its flow to the last of them.

    A shift is at most `reach` pixels a frame.
    """
    near, far = (_draw_motion(x, things.shape, reach) for x in jax.random.split(key))
    planes = jnp.moveaxis(image, -1, 0).astype(jnp.float32)
    front = jnp.concatenate([planes, things[None]])
    # Another part of the picture fills in behind the things, or each would be there twice.
    back = jnp.where(things, planes[:, ::-1, ::-1], planes)
    past: list[Array] = []
    for _ in range(frames):
        front, back = warp_image(front, near.to_present)[0], warp_image(back, far.to_present)[0]
        past.insert(0, back + front[3] * (front[:3] - back))
    images = jnp.moveaxis(jnp.stack(past), 1, -1).round().astype(jnp.uint8)
    return images, jnp.where(things, near.to_past, far.to_past)
