"""Mask2Former's set loss for one clip: Hungarian matching, then losses on sampled points."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from vps_jax.ops.overlap import overlap_table
from vps_jax.structures import VOID, Array

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT = 2.0, 5.0, 5.0
NO_OBJECT_WEIGHT = 0.1
_OVERSAMPLING = 3
_UNCERTAIN_SHARE = 0.75
_WORST_COST = 1e4  # Stands in for a cost that isn't finite, which the matcher couldn't end on.


class Tubes(NamedTuple):
    """A clip's targets: each object, and each stuff class, over all its frames."""

    slots: Array  # [T, H, W]
    slot: Array  # [N] of each tube.
    classes: Array  # [N]
    present: Array  # [N] bool. The rest is padding.


def find_tubes(
    slots: Array, classes: Array, track_ids: Array, is_thing: Array, limit: int
) -> Tubes:
    """The `limit` largest. Void and crowd are no targets, and neither is what was cropped away."""
    area = overlap_table(slots, jnp.zeros((), jnp.int32), (len(classes), 1))[:, 0]
    crowd = jnp.asarray(is_thing)[classes] & (track_ids == 0)
    area, slot = lax.top_k(area * (classes != VOID) * ~crowd, limit)
    return Tubes(slots, slot, jnp.where(area > 0, classes[slot], 0), area > 0)


def _corners(points: Array, height: int, width: int) -> list[tuple[Array, Array]]:
    """Flat indices and bilinear weights for [..., 2] (x, y) in 0–1. Outside weighs nothing."""
    x, y = points[..., 0] * width - 0.5, points[..., 1] * height - 0.5
    corners = []
    for row in jnp.floor(y), jnp.floor(y) + 1:
        for column in jnp.floor(x), jnp.floor(x) + 1:
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            weight = inside * (1 - jnp.abs(y - row)) * (1 - jnp.abs(x - column))
            corners.append((row.astype(jnp.int32) * width + column.astype(jnp.int32), weight))
    return corners


def sample_map(values: Array, points: Array) -> Array:
    """[h, w, ...] at [P, 2] points, as [P, ...]."""
    flat = values.reshape(-1, *values.shape[2:])
    return sum(
        jnp.take(flat, index, axis=0, mode="clip") * weight.reshape(-1, *[1] * (flat.ndim - 1))
        for index, weight in _corners(points, *values.shape[:2])
    )


def sample_masks(slots: Array, slot: Array, points: Array) -> Array:
    """The masks of `slot` in [H, W] slots, at [P, 2] points, as [..., P]. No mask is built."""
    return sum(
        (jnp.take(slots.ravel(), index, mode="clip") == slot[..., None]) * weight
        for index, weight in _corners(points, *slots.shape)
    )


def _dice(overlap: Array, predicted: Array, true: Array) -> Array:
    return 1 - (2 * overlap + 1) / (predicted + true + 1)


def matching_costs(class_logits: Array, logits: Array, classes: Array, targets: Array) -> Array:
    """[Q, N], from [Q, P] mask logits and [N, P] targets at the same points."""
    entropy = jax.nn.softplus(logits).mean(1, keepdims=True) - logits @ targets.T / logits.shape[1]
    masks = jax.nn.sigmoid(logits)
    dice = _dice(masks @ targets.T, masks.sum(1, keepdims=True), targets.sum(1))
    likelihood = jax.nn.softmax(class_logits)[:, classes]
    return MASK_WEIGHT * entropy + DICE_WEIGHT * dice - CLASS_WEIGHT * likelihood


def assign(costs: Array, present: Array) -> Array:
    """[N] each target's query in the cheapest one-to-one assignment of [Q, N] costs, Q ≥ N."""
    costs = jnp.where(jnp.isfinite(costs), costs, _WORST_COST) * present
    targets, queries = optax.assignment.hungarian_algorithm(costs.T)
    return jnp.zeros(len(present), jnp.int32).at[targets].set(queries)


def mask_losses(logits: Array, targets: Array) -> tuple[Array, Array]:
    """Cross-entropy and dice of each mask, over the points in the last axis."""
    masks = jax.nn.sigmoid(logits)
    entropy = (jax.nn.softplus(logits) - logits * targets).mean(-1)
    return entropy, _dice((masks * targets).sum(-1), masks.sum(-1), targets.sum(-1))


def class_loss(class_logits: Array, queries: Array, tubes: Tubes) -> tuple[Array, Array]:
    """The weighted sum of cross-entropies over all queries, and the sum of its weights."""
    no_object = class_logits.shape[1] - 1
    wanted = jnp.full(len(class_logits), no_object)
    wanted = wanted.at[queries].set(jnp.where(tubes.present, tubes.classes, no_object))
    weights = jnp.where(wanted == no_object, NO_OBJECT_WEIGHT, 1)
    entropy = optax.softmax_cross_entropy_with_integer_labels(class_logits, wanted)
    return (entropy * weights).sum(), weights.sum()


def _one_mask_loss(
    logits: Array, slots: Array, slot: Array, key: Array, count: int
) -> tuple[Array, Array]:
    """For one tube in one frame, mostly at the points where [h, w] logits are least sure."""
    uncertain = int(_UNCERTAIN_SHARE * count)
    drawn = jax.random.uniform(key, (_OVERSAMPLING * count + count - uncertain, 2))
    candidates, fresh = jnp.split(drawn, [_OVERSAMPLING * count])
    _, chosen = lax.top_k(-jnp.abs(sample_map(lax.stop_gradient(logits), candidates)), uncertain)
    points = jnp.concatenate([candidates[chosen], fresh])
    return mask_losses(sample_map(logits, points), sample_masks(slots, slot, points))


def clip_loss(
    class_logits: Array, vectors: Array, features: Array, tubes: Tubes, key: Array, points: int
) -> dict[str, Array]:
    """Sums for one output of the decoder, which the caller normalises over the batch.

    class_logits: [Q, K + 1]. vectors: [Q, C]. features: [T, h, w, C], whose products with the
    vectors are the mask logits.
    """
    shared_key, key = jax.random.split(key)
    shared = jax.random.uniform(shared_key, (points, 2))
    sampled = jnp.concatenate([sample_map(frame, shared) for frame in features])
    targets = jnp.hstack([sample_masks(frame, tubes.slot, shared) for frame in tubes.slots])
    costs = matching_costs(class_logits, vectors @ sampled.T, tubes.classes, targets)
    queries = assign(lax.stop_gradient(costs), tubes.present)

    logits = jnp.einsum("nc,thwc->nthw", vectors[queries], features)
    over_frames = jax.vmap(_one_mask_loss, (0, 0, None, 0, None))
    over_tubes = jax.vmap(over_frames, (0, None, 0, 0, None))
    keys = jax.random.split(key, logits.shape[:2])
    entropy, dice = (
        (x * tubes.present[:, None]).sum()
        for x in over_tubes(logits, tubes.slots, tubes.slot, keys, points)
    )
    classes, class_weights = class_loss(class_logits, queries, tubes)
    return {"class": classes, "class_weights": class_weights, "mask": entropy, "dice": dice}
