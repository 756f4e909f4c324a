"""From the three heads to a panoptic map: centre NMS, grouping and the majority vote."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Integer, ScalarLike

from vps_jax.models.base import within
from vps_jax.models.deeplab.heads import enlarge, frame_size, is_corner_aligned
from vps_jax.models.deeplab.votes import follow_offsets, vote_heatmap
from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.resize import enlarged_argmax
from vps_jax.structures import OUTPUT_STRIDE, VOID, LabelSpace, Panoptic, slot_dtype

_CENTERS_A_PASS = 16


class Centers(NamedTuple):
    """A frame's centres. They own the last N slots of its table."""

    points: Integer[Array, "N 2"]  # (y, x), highest first.
    found: Integer[Array, ""]  # How many are real. The rest is padding.


def _window_max(x: Float[Array, "H W"], window: int) -> Float[Array, "H W"]:
    """The maximum over a square around each pixel."""
    height, width = x.shape
    x = jnp.pad(x, window // 2, constant_values=-jnp.inf)
    x = functools.reduce(jnp.maximum, [x[i : i + height] for i in range(window)])
    return functools.reduce(jnp.maximum, [x[:, i : i + width] for i in range(window)])


@functools.partial(jax.jit, static_argnames=("window", "max_centers"))
def find_centers(
    heatmap: Float[Array, "H W"], threshold: ScalarLike, window: int, max_centers: int
) -> tuple[Integer[Array, "N 2"], Float[Array, "N"]]:
    """Non-maximum suppression: the peaks' (y, x) and heights, highest first, then zeros.

    Of peaks that tie within a window only one stays, as two would cut an object in half.
    """
    height, width = heatmap.shape
    # A cell this small holds only peaks that tie, so the search is over cells and not pixels.
    cell = max(side for side in (1, 2, 4) if side <= window // 2 + 1)
    heatmap = jnp.pad(heatmap, ((0, -height % cell), (0, -width % cell)))
    is_peak = (heatmap > threshold) & (heatmap == _window_max(heatmap, window))
    peaks = jnp.where(is_peak, heatmap, 0)
    bands = functools.reduce(jnp.maximum, [peaks[i::cell] for i in range(cell)])
    best = functools.reduce(jnp.maximum, [bands[:, i::cell] for i in range(cell)])
    scores, index = lax.top_k(jnp.pad(best.ravel(), (0, max_centers)), max_centers)
    row, column = jnp.divmod(index, best.shape[1])
    cells = heatmap.reshape(len(best), cell, -1, cell)
    place = cells[row, :, column].reshape(max_centers, -1).argmax(1)
    centers = jnp.stack([row * cell + place // cell, column * cell + place % cell], -1)

    close = (jnp.abs(centers[:, None] - centers) <= window // 2).all(-1)
    scores = jnp.where(jnp.tril(close, -1).any(1), 0, scores)
    order = jnp.argsort(-scores, stable=True)
    return centers[order], scores[order]


@jax.jit
def group_pixels(
    offsets: Float[Array, "2 H W"], centers: Integer[Array, "N 2"], count: Integer[Array, ""]
) -> Integer[Array, "H W"]:
    """For each pixel, which of the first `count` centres is nearest to where its offset points.

    Passes over a few centres at a time keep memory at one map, and stop at `count`.
    """
    _, height, width = offsets.shape
    y, x = jnp.arange(height)[:, None] + offsets[0], jnp.arange(width) + offsets[1]
    centers = jnp.where(jnp.arange(len(centers))[:, None] < count, centers, 1e9)
    centers = jnp.pad(centers, ((0, -len(centers) % _CENTERS_A_PASS), (0, 0)), constant_values=1e9)

    def distance_to(center_y: Array, center_x: Array) -> Array:
        return jnp.square(y - center_y) + jnp.square(x - center_x)

    def one_pass(number: Array, nearest: Array) -> Array:
        start = number * _CENTERS_A_PASS
        batch = lax.dynamic_slice_in_dim(centers, start, _CENTERS_A_PASS)
        best = distance_to(*(jnp.take(centers[:, i], nearest, mode="clip") for i in (0, 1)))
        for index in range(_CENTERS_A_PASS):
            distance = distance_to(batch[index, 0], batch[index, 1])
            nearest = jnp.where(distance < best, start + index, nearest)
            best = jnp.minimum(distance, best)
        return nearest

    passes = -(-count // _CENTERS_A_PASS)
    return lax.fori_loop(0, passes, one_pass, jnp.zeros((height, width), jnp.int32))


@functools.partial(
    jax.jit, static_argnames=("labels", "nms_window", "max_centers", "fill_void", "by_votes")
)
def postprocess(
    logits: Float[Array, "h w K"],
    heatmap: Float[Array, "h w 1"],
    offsets: Float[Array, "h w 2"],
    labels: LabelSpace,
    extent: Integer[Array, "2"] | None = None,
    center_threshold: ScalarLike = 0.1,
    nms_window: int = 7,
    max_centers: int = 200,
    stuff_area: ScalarLike = 2048,
    fill_void: bool = False,
    by_votes: bool = False,
) -> tuple[Panoptic[Array], Centers]:
    """One frame's stride-4 heads to its full-size result.

    Args:
        logits: of the classes.
        heatmap: high at the centres of instances.
        offsets: (dy, dx) in full-size pixels.
        labels: the K classes.
        extent: the height and width without padding.
        stuff_area: a stuff class with fewer pixels is void, unless `fill_void`.
        fill_void: with no centre, thing pixels take the best stuff class instead of void.
        by_votes: centres are where the offsets lead, and the heatmap isn't read.

    Returns:
        Slots 1 to K for stuff, then one for each centre. Instances count from 1. And the centres.
    """
    num_classes = len(labels)
    size = frame_size(logits)
    inside = within(jnp.array(size) if extent is None else extent, size)
    is_thing = jnp.array(labels.is_thing)

    if by_votes:
        offsets = follow_offsets(offsets)
        things = enlarge(is_thing[logits.argmax(-1, keepdims=True)])[0]
        heatmap = vote_heatmap(enlarge(offsets), things * inside)
    else:
        heatmap = enlarge(heatmap)[0]
    heatmap = jnp.where(inside, heatmap, 0)
    centers, scores = find_centers(heatmap, center_threshold, nms_window, max_centers)
    count = (scores > 0).sum()
    if fill_void:
        logits = jnp.where(is_thing & (count == 0), -1e9, logits)
    semantic = enlarged_argmax(logits, OUTPUT_STRIDE, is_corner_aligned(logits))
    groups = group_pixels(enlarge(offsets), centers, count)

    first_instance = 1 + num_classes
    num_slots = first_instance + max_centers
    thing_slots = jnp.where(count > 0, first_instance + groups, 0)
    slots = jnp.where(inside, jnp.where(is_thing[semantic], thing_slots, 1 + semantic), 0)
    votes = overlap_table(slots, semantic, (num_slots, num_classes))

    slot = jnp.arange(num_slots)
    is_instance = slot >= first_instance
    min_area = jnp.where(is_instance | fill_void, 1, jnp.maximum(stuff_area, 1))
    kept = (slot > 0) & (votes.sum(1) >= min_area)
    panoptic = Panoptic(
        slots=jnp.where(kept, slot, 0).astype(slot_dtype(num_slots))[slots],
        classes=jnp.where(kept, votes.argmax(1), VOID),
        track_ids=jnp.cumsum(kept & is_instance) * (kept & is_instance),
        scores=jnp.concatenate([jnp.ones(first_instance), jnp.minimum(scores, 1)]) * kept,
    )
    return panoptic, Centers(centers, count)


def carry_instances(
    panoptic: Panoptic[Array], offsets: Float[Array, "h w 2"], earlier: Centers
) -> Integer[Array, "H W"]:
    """This frame's things as slots of an earlier frame: those of the centres that they point to."""
    first_instance = len(panoptic.classes) - len(earlier.points)
    slots = first_instance + group_pixels(enlarge(offsets), *earlier)
    carried = (panoptic.slots >= first_instance) & (earlier.found > 0)
    return jnp.where(carried, slots, 0).astype(panoptic.slots.dtype)
