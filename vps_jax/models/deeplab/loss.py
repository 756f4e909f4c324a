"""Panoptic-DeepLab's three losses, at the input's resolution."""

import jax
import jax.numpy as jnp

from vps_jax.models.deeplab.heads import enlarge
from vps_jax.models.deeplab.targets import Targets
from vps_jax.ops.reductions import top_k_weights
from vps_jax.structures import Array


def semantic_loss(logits: Array, targets: Targets, top_fraction: float) -> Array:
    """Weighted cross-entropy of [B, h, w, K] logits over each image's hardest pixels."""
    logits = enlarge(logits)
    is_target = targets.semantic[:, None] == jnp.arange(logits.shape[1])[:, None, None]
    entropy = jax.nn.logsumexp(logits, axis=1) - (logits * is_target).sum(1)
    entropy = (entropy * targets.semantic_weight).reshape(len(logits), -1)
    count = max(1, int(top_fraction * entropy.shape[1]))
    return (entropy * top_k_weights(entropy, count)).sum(1).mean() / count


def _weighted_mean(errors: Array, weights: Array) -> Array:
    return (errors * weights).sum() / jnp.maximum(weights.sum(dtype=jnp.float32), 1)


def background_loss(logits: Array, background: Array, is_thing: Array) -> Array:
    """Cross-entropy of "some stuff class" on [B, H, W] pixels, as a mean over all pixels.

    Where only objects are labelled, nothing else keeps them from spreading over the rest.
    """
    stuff = jax.nn.logsumexp(logits, axis=-1, where=~is_thing)
    things = jax.nn.logsumexp(logits, axis=-1, where=is_thing)
    odds = enlarge((things - stuff)[..., None])[:, 0]
    return (jax.nn.softplus(odds) * background).mean()


def center_loss(heatmap: Array, targets: Targets, peak_weight: float = 0) -> Array:
    """Mean squared error of a [B, h, w, 1] heatmap."""
    error = enlarge(heatmap)[:, 0] - targets.heatmap
    return _weighted_mean(
        jnp.square(error) * (1 + peak_weight * targets.heatmap), targets.heatmap_weight
    )


def offset_loss(offsets: Array, targets: Targets) -> Array:
    """Mean absolute error of [B, h, w, 2] offsets in input pixels."""
    error = enlarge(offsets) - targets.offsets
    return _weighted_mean(jnp.abs(error).mean(1), targets.offset_weight)
