"""Panoptic-DeepLab's three losses, at the input's resolution."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from vps_jax.models.deeplab.heads import enlarge
from vps_jax.models.deeplab.targets import Targets
from vps_jax.ops.reductions import top_k_weights


def semantic_loss(
    logits: Float[Array, "B h w K"], targets: Targets, top_fraction: float
) -> Float[Array, ""]:
    """Bootstrapped cross-entropy: the mean over each image's `top_fraction` of hardest pixels."""
    logits = enlarge(logits)
    is_target = targets.semantic[:, None] == jnp.arange(logits.shape[1])[:, None, None]
    cross_entropy = jax.nn.logsumexp(logits, axis=1) - (logits * is_target).sum(1)
    cross_entropy = (cross_entropy * targets.semantic_weight).reshape(len(logits), -1)
    count = max(1, int(top_fraction * cross_entropy.shape[1]))
    return (cross_entropy * top_k_weights(cross_entropy, count)).sum(1).mean() / count


def weighted_mean(
    errors: Float[Array, "B H W"], weights: Shaped[Array, "B H W"]
) -> Float[Array, ""]:
    return (errors * weights).sum() / jnp.maximum(weights.sum(dtype=jnp.float32), 1)


def background_loss(
    logits: Float[Array, "B h w K"], background: Bool[Array, "B H W"], is_thing: Bool[Array, "K"]
) -> Float[Array, ""]:
    """Cross-entropy of "some stuff class" on `background` pixels, as a mean over all pixels.

    Where only objects are labelled, nothing else keeps them from spreading over the rest.
    """
    stuff = jax.nn.logsumexp(logits, axis=-1, where=~is_thing)
    things = jax.nn.logsumexp(logits, axis=-1, where=is_thing)
    thing_logit = enlarge((things - stuff)[..., None])[:, 0]
    return (jax.nn.softplus(thing_logit) * background).mean()


def center_loss(
    heatmap: Float[Array, "B h w 1"], targets: Targets, peak_weight: float = 0
) -> Float[Array, ""]:
    """Mean squared error of the centre heatmap."""
    error = enlarge(heatmap)[:, 0] - targets.heatmap
    return weighted_mean(
        jnp.square(error) * (1 + peak_weight * targets.heatmap), targets.heatmap_weight
    )


def offset_loss(offsets: Float[Array, "B h w 2"], targets: Targets) -> Float[Array, ""]:
    """Mean absolute error of the offsets, in input pixels."""
    error = enlarge(offsets) - targets.offsets
    return weighted_mean(jnp.abs(error).mean(1), targets.offset_weight)
