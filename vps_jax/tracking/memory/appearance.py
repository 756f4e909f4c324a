"""Evidence from how objects look, calibrated on the video itself.

No model says how far apart two of its embeddings may be. So we keep the mean and spread of log
distances within tracks and between them. A cue that doesn't tell them apart then carries no weight.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import ShapeDtypeStruct, lax
from jaxtyping import Array, Bool, Float

_DECAY = 0.99  # Of the statistics, from one frame to the next.
_PRIOR_COUNT = 3.0  # The prior that a cue is useless weighs as much as this many pairs.
_UPDATE_RATE = 0.4  # The newest frame's share in a track's embedding.
_MAX_EVIDENCE = 4.0  # In log odds.


class Cue(NamedTuple):
    embeddings: Float[Array, "T D"]  # A running mean for each track.
    moments: Float[Array, "2 3"]  # Count, sum and sum of squares, within tracks and between them.


def empty(tracks: int, like: Float[Array | ShapeDtypeStruct, "S D"]) -> Cue:
    return Cue(jnp.zeros((tracks, like.shape[1])), jnp.zeros((2, 3)))


def log_distances(cue: Cue, embeddings: Float[Array, "S D"]) -> Float[Array, "T S"]:
    """The log of the squared distance from each track's embedding to each object's."""
    products = jnp.matmul(cue.embeddings, embeddings.T, precision=lax.Precision.HIGHEST)
    squares = (cue.embeddings**2).sum(1)[:, None] + (embeddings**2).sum(1) - 2 * products
    return jnp.log(jnp.maximum(squares, 1e-5))


def evidence(cue: Cue, distances: Float[Array, "T S"]) -> Float[Array, "T S"]:
    """The log odds that a pair is one object, if both kinds of distance are normal."""
    count, total, squares = cue.moments.T
    mean = total / jnp.maximum(count, 1e-6)
    variance = ((squares - mean * total + _PRIOR_COUNT) / (count + _PRIOR_COUNT)).mean()
    slope = (
        jnp.maximum(mean[1] - mean[0], 0) / variance * count.min() / (count.min() + _PRIOR_COUNT)
    )
    return jnp.clip(slope * (mean.mean() - distances), -_MAX_EVIDENCE, _MAX_EVIDENCE)


def calibrate(
    cue: Cue, distances: Float[Array, "T S"], same: Bool[Array, "T S"], other: Bool[Array, "T S"]
) -> Cue:
    """Learns from the pairs known to be the same object, and known not to be."""
    moments = [[(pairs * distances**power).sum() for power in range(3)] for pairs in (same, other)]
    return cue._replace(moments=_DECAY * cue.moments + jnp.array(moments))


def remember(
    cue: Cue, embeddings: Float[Array, "T D"], seen: Bool[Array, "T"], born: Bool[Array, "T"]
) -> Cue:
    """Updates the embeddings of the tracks that were seen again, or born."""
    share = jnp.where(born, 1, _UPDATE_RATE * seen)[:, None]
    return cue._replace(embeddings=cue.embeddings + share * (embeddings - cue.embeddings))
