"""Evidence from how objects look, calibrated on the video itself.

No model says how far apart two of its embeddings may be. So we keep the mean and spread of log
distances within tracks and between them. A cue that doesn't tell them apart then carries no weight.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from vps_jax.structures import Array

_KEPT = 0.99  # Of the statistics, from one frame to the next.
_DOUBT = 3.0  # Pairs' worth of belief that a cue is useless.
_RENEWAL = 0.4  # The newest frame's share in a track's look.
_LIMIT = 4.0  # Of the evidence, in log odds.


class Cue(NamedTuple):
    looks: Array  # [tracks, D]
    moments: Array  # [2, 3]: count, sum and sum of squares, for the same object and for others.


def empty(tracks: int, like: Array) -> Cue:
    return Cue(jnp.zeros((tracks, like.shape[1])), jnp.zeros((2, 3)))


def log_distances(cue: Cue, looks: Array) -> Array:
    """[tracks, objects]"""
    products = jnp.matmul(cue.looks, looks.T, precision=lax.Precision.HIGHEST)
    squares = (cue.looks**2).sum(1)[:, None] + (looks**2).sum(1) - 2 * products
    return jnp.log(jnp.maximum(squares, 1e-5))


def evidence(cue: Cue, distances: Array) -> Array:
    """The log odds that a pair is one object, if both kinds of distance are normal."""
    count, total, squares = cue.moments.T
    mean = total / jnp.maximum(count, 1e-6)
    variance = ((squares - mean * total + _DOUBT) / (count + _DOUBT)).mean()
    slope = jnp.maximum(mean[1] - mean[0], 0) / variance * count.min() / (count.min() + _DOUBT)
    return jnp.clip(slope * (mean.mean() - distances), -_LIMIT, _LIMIT)


def calibrate(cue: Cue, distances: Array, same: Array, other: Array) -> Cue:
    """Learns from the pairs known to be the same object, and known not to be."""
    moments = [[(pairs * distances**power).sum() for power in range(3)] for pairs in (same, other)]
    return cue._replace(moments=_KEPT * cue.moments + jnp.array(moments))


def remember(cue: Cue, looks: Array, seen: Array, born: Array) -> Cue:
    """`looks` is [tracks, D], and counts where a track was seen again or born."""
    share = jnp.where(born, 1, _RENEWAL * seen)[:, None]
    return cue._replace(looks=cue.looks + share * (looks - cue.looks))
