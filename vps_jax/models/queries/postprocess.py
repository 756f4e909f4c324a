"""From classes and masks to a panoptic map, by Mask2Former's own rule."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer

from vps_jax.models.base import within
from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.resize import enlarged_argmax, resize
from vps_jax.structures import OUTPUT_STRIDE, VOID, LabelSpace, Panoptic, slot_dtype

SCORE_THRESHOLD = 0.8
KEPT_SHARE = 0.8  # Of its own mask, that a query must win.


def semantic_logits(
    class_logits: Float[Array, "Q _"], mask_logits: Float[Array, "Q h w"]
) -> Float[Array, "h w K"]:
    """The log of each class's probability times the mask's, summed over the queries."""
    evidence = jnp.einsum(
        "qk,qhw->hwk", jax.nn.softmax(class_logits)[:, :-1], jax.nn.sigmoid(mask_logits)
    )
    return jnp.log(evidence + 1e-20)


def _best_guess(
    class_logits: Float[Array, "Q _"], mask_logits: Float[Array, "Q h w"], labels: LabelSpace
) -> Integer[Array, "H W"]:
    """For pixels that no kept query covers, the slot of the class with the most evidence.

    If that is a thing, the slot is that of the thing query with the strongest claim, however weak.
    """
    is_thing, chances = jnp.array(labels.is_thing), jax.nn.softmax(class_logits)[:, :-1]
    stands_for_thing = is_thing[chances.argmax(-1)]
    evidence = semantic_logits(class_logits, mask_logits)
    evidence = jnp.where(is_thing & ~stands_for_thing.any(), -1e9, evidence)
    best_class = enlarged_argmax(evidence, OUTPUT_STRIDE).astype(jnp.int32)
    claims = chances.max(-1)[:, None, None] * jax.nn.sigmoid(mask_logits)
    query = jnp.where(stands_for_thing[:, None, None], claims, -1).argmax(0)
    query = query.repeat(OUTPUT_STRIDE, 0).repeat(OUTPUT_STRIDE, 1)
    return 1 + jnp.where(is_thing[best_class], len(labels) + query, best_class)


@functools.partial(jax.jit, static_argnames=("labels", "fill_void"))
def postprocess(
    class_logits: Float[Array, "Q _"],
    mask_logits: Float[Array, "Q T h w"],
    labels: LabelSpace,
    extent: Integer[Array, "2"],
    fill_void: bool = False,
) -> Panoptic[Array]:
    """A clip's class logits and stride-4 masks to one table, with [T, H, W] slots.

    Slots 1 to K are stuff, and then each query has one. Padding beyond `extent` is void. So is
    what no confident query covers, unless `fill_void`.
    """
    queries, num_classes = len(class_logits), len(labels)
    size = (mask_logits.shape[2] * OUTPUT_STRIDE, mask_logits.shape[3] * OUTPUT_STRIDE)
    inside = within(extent, size)
    probabilities = jax.nn.softmax(class_logits)
    scores, classes = probabilities[:, :-1].max(-1), probabilities[:, :-1].argmax(-1)
    confident = scores > SCORE_THRESHOLD
    order = jnp.argsort(~confident, stable=True)

    # Only confident queries are enlarged, one at a time. `winner` is 2·query + whether its own
    # mask covers the pixel.
    def compete(turn: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        best, winner, areas = state
        query = order[turn]
        logits = resize(mask_logits[query], size, axes=(1, 2))
        claim, covers = scores[query] * jax.nn.sigmoid(logits), inside & (logits >= 0)
        winner = jnp.where(inside & (claim > best), 2 * query + covers, winner)
        return jnp.maximum(claim, best), winner, areas.at[query].set(covers.sum(dtype=jnp.float32))

    shape = (mask_logits.shape[1], *size)
    start = (jnp.full(shape, -1, jnp.float32), jnp.full(shape, 2 * queries), jnp.zeros(queries))
    _, winner, areas = lax.fori_loop(0, confident.sum(), compete, start)
    won = overlap_table(winner // 2, winner % 2, (queries + 1, 2))[:-1]
    kept = (won[:, 1] > 0) & (won.sum(1) >= KEPT_SHARE * areas)

    is_thing = jnp.asarray(labels.thing_table)
    objects = kept & is_thing[classes]
    slot = kept * jnp.where(objects, 1 + num_classes + jnp.arange(queries), 1 + classes)
    slots = jnp.where(winner % 2 == 1, jnp.append(slot, 0)[winner // 2], 0)
    table_scores = jnp.zeros(1 + num_classes + queries).at[slot].max(scores * kept)
    if fill_void and not all(labels.is_thing):  # With things alone, void is the background.
        guesses = [_best_guess(class_logits, masks, labels) for masks in mask_logits.swapaxes(0, 1)]
        slots = jnp.where(inside & (slots == 0), jnp.stack(guesses), slots)
        areas = overlap_table(slots, jnp.zeros((), jnp.int32), (len(table_scores), 1))
        objects = (areas[-queries:, 0] > 0) & is_thing[classes]
        table_scores = table_scores.at[-queries:].set(scores * objects)

    stuff_classes = jnp.where(is_thing[:num_classes], VOID, jnp.arange(num_classes))
    table = jnp.concatenate([jnp.array([VOID]), stuff_classes, jnp.where(objects, classes, VOID)])
    return Panoptic(
        slots=slots.astype(slot_dtype(len(table))),
        classes=table,
        track_ids=jnp.pad(jnp.cumsum(objects) * objects, (1 + num_classes, 0)),
        scores=table_scores,
    )
