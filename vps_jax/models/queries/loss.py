"""Mask2Former's set loss for one clip: Hungarian matching, then losses on sampled points."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray

from vps_jax.ops.assignment import cheapest_assignment
from vps_jax.ops.bilinear import sample_map, sample_masks
from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.reductions import top_k_weights, weighted_sum
from vps_jax.structures import VOID, AnyArray

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT = 2.0, 5.0, 5.0
NO_OBJECT_WEIGHT = 0.1
_OVERSAMPLING = 3
_UNCERTAIN_SHARE = 0.75
_TUBES_A_PASS = 8
_WORST_COST = 1e4  # Stands in for a cost that isn't finite, which the matcher couldn't end on.


class Tubes(NamedTuple):
    """A clip's targets: each object, and each stuff class, over all its frames."""

    slots: Integer[Array, "*B T H W"]
    slot: Integer[Array, "*B N"]  # The slot of each tube.
    classes: Integer[Array, "*B N"]
    present: Bool[Array, "*B N"]  # The rest is padding.
    crowd: Integer[Array, "*B T H W"] | None = None  # 1 where finding an object is no mistake.


def find_tubes(
    slots: Integer[Array, "T H W"],
    classes: Integer[Array, "S"],
    track_ids: Integer[Array, "S"],
    is_thing: Bool[AnyArray, "256"],
    limit: int,
    spare_crowds: bool = False,
) -> Tubes:
    """The `limit` largest. Void and crowd are no targets, and neither is what was cropped away."""
    area = overlap_table(slots, jnp.zeros((), jnp.int32), (len(classes), 1))[:, 0]
    crowd = jnp.asarray(is_thing)[classes] & (track_ids == 0)
    area, slot = lax.top_k(area * (classes != VOID) * ~crowd, limit)
    spared = crowd.astype(jnp.uint8)[slots] if spare_crowds else None
    return Tubes(slots, slot, jnp.where(area > 0, classes[slot], 0), area > 0, spared)


def _dice_loss(overlap: Array, predicted: Array, true: Array) -> Array:
    return 1 - (2 * overlap + 1) / (predicted + true + 1)


def matching_costs(
    class_logits: Float[Array, "Q _"],
    logits: Float[Array, "Q P"],
    classes: Integer[Array, "N"],
    targets: Float[Array, "N P"],
) -> Float[Array, "Q N"]:
    """The cost of giving each target to each query, from their masks at the same points."""
    cross_entropy = (
        jax.nn.softplus(logits).mean(1, keepdims=True) - logits @ targets.T / logits.shape[1]
    )
    masks = jax.nn.sigmoid(logits)
    dice = _dice_loss(masks @ targets.T, masks.sum(1, keepdims=True), targets.sum(1))
    likelihood = jax.nn.softmax(class_logits)[:, classes]
    return MASK_WEIGHT * cross_entropy + DICE_WEIGHT * dice - CLASS_WEIGHT * likelihood


def assign(costs: Float[Array, "Q N"], present: Bool[Array, "N"]) -> Integer[Array, "N"]:
    """Each target's query in the cheapest one-to-one assignment, and Q for padding. Q ≥ N."""
    return cheapest_assignment(jnp.where(jnp.isfinite(costs), costs, _WORST_COST).T, present)


def mask_losses(
    logits: Float[Array, "*#B P"], targets: Float[Array, "*#B P"], chosen: Float[Array, "*#B P"]
) -> tuple[Float[Array, "*B"], Float[Array, "*B"]]:
    """Binary cross-entropy and Dice loss of each mask, over the points that are `chosen`."""

    def total(x: Array) -> Array:
        return checkpoint_name(weighted_sum(x, chosen), "kept")

    masks = jax.nn.sigmoid(logits)
    cross_entropy = total(jax.nn.softplus(logits) - logits * targets) / total(jnp.ones_like(chosen))
    return cross_entropy, _dice_loss(total(masks * targets), total(masks), total(targets))


def choose_points(logits: Float[Array, "*B P"], count: int) -> Float[Array, "*B P"]:
    """Importance sampling: weight 1 for the most uncertain candidates, and for the fresh points."""
    candidates = _OVERSAMPLING * count
    certain = top_k_weights(logits[..., :candidates], logits.shape[-1] - count)
    return 1 - jnp.pad(certain, [(0, 0)] * (logits.ndim - 1) + [(0, logits.shape[-1] - candidates)])


def _on_crowds(
    logits: Float[Array, "L Q TP"], crowd: Integer[Array, "T H W"], points: Float[Array, "P 2"]
) -> Bool[Array, "L Q"]:
    """The queries whose masks, sampled at `points` of each frame, lie mostly on crowds."""
    inside = jnp.hstack([sample_masks(frame, jnp.ones(1, frame.dtype), points) for frame in crowd])
    return ((logits > 0) * (2 * inside - 1)).sum(-1) > 0


def class_loss(
    class_logits: Float[Array, "Q _"],
    queries: Integer[Array, "N"],
    tubes: Tubes,
    spared: Bool[Array, "Q"] | bool = False,
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The weighted sum of cross-entropies over all queries, and the sum of its weights.

    A `spared` query without a tube has no weight.
    """
    no_object = class_logits.shape[1] - 1
    wanted = jnp.full(len(class_logits), no_object)
    wanted = wanted.at[queries].set(tubes.classes, mode="drop")
    weights = jnp.where(wanted == no_object, jnp.where(spared, 0, NO_OBJECT_WEIGHT), 1)
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels(class_logits, wanted)
    return (cross_entropy * weights).sum(), weights.sum()


def clip_loss(
    class_logits: Float[Array, "L Q _"],
    mask_embeddings: Float[Array, "L Q C"],
    features: Float[Array, "T h w C"],
    tubes: Tubes,
    key: PRNGKeyArray,
    most_tubes: Integer[Array, ""],
    points: int,
) -> dict[str, Float[Array, "L"]]:
    """Sums for each of the decoder's L outputs, which the caller normalises over the batch.

    The products of `features` with `mask_embeddings` are the mask logits. No clip of
    the batch has more tubes than `most_tubes`. Every mask chooses its points from one random pool,
    so the features are sampled once and no whole mask is built.
    """
    fresh = points - int(_UNCERTAIN_SHARE * points)
    pool = jax.random.uniform(key, (_OVERSAMPLING * points + fresh, 2))
    sampled = jnp.stack([sample_map(frame, pool) for frame in features])  # [T, P, C]

    def logits_at(mask_embeddings: Array, rows: Array) -> Array:
        return jnp.einsum("lnc,pc->lnp", mask_embeddings, rows)

    def targets_at(slot: Array, count: int) -> Array:
        return jnp.stack([sample_masks(frame, slot, pool[:count]) for frame in tubes.slots], 1)

    true = targets_at(tubes.slot, points).reshape(len(tubes.slot), -1)
    predicted = logits_at(mask_embeddings, jnp.concatenate(sampled[:, :points]))
    costs = jax.vmap(matching_costs, (0, 0, None, None))(
        class_logits, predicted, tubes.classes, true
    )
    queries = jax.vmap(assign, (0, None))(lax.stop_gradient(costs), tubes.present)

    rows = jnp.concatenate(sampled)

    def mask_sums(start: Array) -> Array:
        numbers = start + jnp.arange(_TUBES_A_PASS)
        slot, present, chosen = (
            jnp.take(x, numbers, -1, fill_value=0) for x in (tubes.slot, tubes.present, queries)
        )
        targets = targets_at(slot, len(pool))
        embeddings = jnp.take_along_axis(mask_embeddings, chosen[..., None], 1, mode="clip")
        logits = logits_at(embeddings, rows).reshape(-1, *targets.shape)
        weights = checkpoint_name(choose_points(logits, points), "kept")
        losses = jnp.stack(mask_losses(logits, targets, weights))
        return (losses * present[:, None]).sum((2, 3))

    # Left to itself, JAX would keep a copy of `rows` for each pass.
    @functools.partial(jax.checkpoint, policy=jax.checkpoint_policies.save_only_these_names("kept"))
    def unless_padding(start: Array) -> Array:
        return lax.cond(
            start < most_tubes, mask_sums, lambda _: jnp.zeros((2, len(mask_embeddings))), start
        )

    cross_entropy, dice = lax.map(
        unless_padding, jnp.arange(0, len(tubes.slot), _TUBES_A_PASS)
    ).sum(0)
    spared = jnp.zeros(class_logits.shape[:2], bool)
    if tubes.crowd is not None:
        spared = _on_crowds(predicted, tubes.crowd, pool[:points])
    classes, class_weights = jax.vmap(class_loss, (0, 0, None, 0))(
        class_logits, queries, tubes, spared
    )
    return {"class": classes, "class_weights": class_weights, "mask": cross_entropy, "dice": dice}
