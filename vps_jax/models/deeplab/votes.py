"""Centres from the offsets alone. With few objects to learn from, those beat the heatmap."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.warp import warp_image
from vps_jax.structures import OUTPUT_STRIDE

_DOUBLINGS = 3
_SIGMA = 3  # The spread of a vote's Gaussian, in pixels.
_VOTES_FOR_HALF = 540  # On one spot, for a height of 0.5. 60 pass the usual threshold of 0.1.


def follow_offsets(offsets: Float[Array, "h w 2"]) -> Float32[Array, "h w 2"]:
    """Where eight hops along the offsets end. In large objects, a single hop falls short."""
    planes = jnp.moveaxis(offsets.astype(jnp.float32), -1, 0)
    for _ in range(_DOUBLINGS):
        planes += warp_image(planes, planes / OUTPUT_STRIDE)[0]
    return jnp.moveaxis(planes, 0, -1)


def vote_heatmap(
    offsets: Float[Array, "2 H W"], voters: Float[Array, "H W"]
) -> Float[Array, "H W"]:
    """From 0 to 1, and high where the offsets of many pixels lead. `voters` weighs the pixels."""
    size, reach = voters.shape, 3 * _SIGMA
    rows, columns = (
        jnp.clip(jnp.round(place + offset), 0, side - 1)
        for place, offset, side in zip(jnp.indices(size, sparse=True), offsets, size)
    )
    votes = jnp.pad(overlap_table(rows, columns, size, voters.astype(jnp.float32)), reach)
    bell = np.exp(-((np.arange(2 * reach + 1) - reach) ** 2) / (2 * _SIGMA**2)).tolist()
    votes = functools.reduce(jnp.add, [w * votes[i : i + size[0]] for i, w in enumerate(bell)])
    votes = functools.reduce(jnp.add, [w * votes[:, i : i + size[1]] for i, w in enumerate(bell)])
    return votes / (votes + _VOTES_FOR_HALF)
