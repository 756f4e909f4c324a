"""Centres from the offsets alone. With few objects to learn from, those beat the heatmap."""

import jax.numpy as jnp
import numpy as np

from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.warp import warp_image
from vps_jax.structures import OUTPUT_STRIDE, Array

_DOUBLINGS = 3
_SIGMA = 3  # Pixels, of a vote.
_HALF_SURE = 540  # Votes on one spot. 60 of them pass the usual threshold of 0.1.


def followed(offsets: Array) -> Array:
    """[h, w, 2] offsets to where eight hops along them end. In large objects, one falls short."""
    planes = jnp.moveaxis(offsets.astype(jnp.float32), -1, 0)
    for _ in range(_DOUBLINGS):
        planes += warp_image(planes, planes / OUTPUT_STRIDE)[0]
    return jnp.moveaxis(planes, 0, -1)


def vote_heatmap(offsets: Array, voters: Array) -> Array:
    """[H, W] from 0 to 1, high where the [2, H, W] offsets of many [H, W] `voters` lead."""
    size, reach = voters.shape, 3 * _SIGMA
    rows, columns = (
        jnp.clip(jnp.round(place + offset), 0, side - 1)
        for place, offset, side in zip(jnp.indices(size, sparse=True), offsets, size)
    )
    votes: Array = jnp.pad(overlap_table(rows, columns, size, voters.astype(jnp.float32)), reach)
    bell = np.exp(-((np.arange(2 * reach + 1) - reach) ** 2) / (2 * _SIGMA**2)).tolist()
    votes = sum(share * votes[i : i + size[0]] for i, share in enumerate(bell))
    votes = sum(share * votes[:, i : i + size[1]] for i, share in enumerate(bell))
    return votes / (votes + _HALF_SURE)
