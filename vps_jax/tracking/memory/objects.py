"""Reduces a frame's pixels to a few numbers an object, reading only a coarse grid of them."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Integer, Shaped

from vps_jax.ops.overlap import overlap_table, table_iou
from vps_jax.ops.warp import warp_slots
from vps_jax.structures import OUTPUT_STRIDE, Detection, Panoptic

_GRID_POINTS = 1 << 17  # At most: every fourth row and column of 1024×2048.
_STRAY = 0.1  # The share of a mask that lies beyond its bulk, on each side.


class Objects(NamedTuple):
    """What the tracker measures of each of a frame's S slots."""

    present: Bool[Array, "S"]  # An instance with a point of the grid on it.
    classes: Integer[Array, "S"]
    weight: Float[Array, "S"]  # Its share of the frame times its score.
    measures: Float[Array, "5 S"]  # See `motion`.
    at_edge: Bool[Array, "S"]  # It touches the frame's border.
    embeddings: tuple[Float[Array, "S _"], ...]  # One for each cue to appearance.


def _stride(size: tuple[int, ...]) -> int:
    return math.ceil(math.sqrt(size[0] * size[1] / _GRID_POINTS))


def coarse(pixels: Shaped[Array, "H W *C"]) -> Shaped[Array, "h w *C"]:
    """The pixels at the points of the grid."""
    stride = _stride(pixels.shape)
    return pixels[::stride, ::stride]


def coarse_slots(panoptic: Panoptic[Array]) -> Integer[Array, "h w"]:
    """The slots on the grid. An object that lies between its points takes the one before it."""
    slots, stride = coarse(panoptic.slots), _stride(panoptic.slots.shape)
    if stride == 1:
        return slots
    is_missed = (panoptic.track_ids != 0).at[slots].set(False)

    def with_missed() -> Array:
        missed = jnp.where(is_missed[panoptic.slots], panoptic.slots, 0)
        padded = jnp.pad(missed, [(0, -side % stride) for side in missed.shape])
        found = padded.reshape(len(slots), stride, -1, stride).max((1, 3))
        return jnp.where(found != 0, found, slots)

    return lax.cond(is_missed.any(), with_missed, lambda: slots)


def _span(counts: Integer[Array, "S length"]) -> tuple[Integer[Array, "S"], Integer[Array, "S"]]:
    """Where each row of counts starts and stops, without specks far from its bulk.

    Models give stray pixels to the nearest object, however far away that is.
    """
    length, before = counts.shape[1], jnp.cumsum(counts, 1)
    low, high = (
        (before < share * before[:, -1:]).sum(1, keepdims=True) for share in (_STRAY, 1 - _STRAY)
    )
    places, reach = jnp.arange(length), high - low + 1
    kept = (counts > 0) & (places >= low - reach) & (places <= high + reach)
    start = jnp.where(kept, places, length - 1).min(1)
    return start, jnp.maximum(jnp.where(kept, places, 0).max(1), start) + 1


def measure(detection: Detection, slots: Integer[Array, "h w"]) -> Objects:
    """`slots` are the detection's `coarse_slots`."""
    _, classes, ids, scores = detection.panoptic
    unit = math.sqrt(slots.size)
    centers, sides, at_edge = [], [], jnp.zeros(len(ids), bool)
    for length, places in zip(slots.shape, jnp.indices(slots.shape, sparse=True)):
        counts = overlap_table(slots, places, (len(ids), length))
        start, stop = _span(counts)
        centers.append((start + stop - length) / 2 / unit)
        sides.append(jnp.log((stop - start) / unit))
        at_edge |= (start == 0) | (stop == length)
    area = counts.sum(1)
    share = jnp.maximum(area, 1) / slots.size

    embeddings = []
    if detection.embeddings is not None:
        vectors = jnp.nan_to_num(detection.embeddings.astype(jnp.float32), posinf=0, neginf=0)
        embeddings.append(vectors / (jnp.linalg.norm(vectors, axis=1, keepdims=True) + 1e-20))
    if detection.image is not None:
        colors = coarse(detection.image).reshape(-1, 3) / 255
        sums = jnp.zeros((len(ids), 3)).at[slots.ravel()].add(colors)
        embeddings.append(sums / jnp.maximum(area, 1)[:, None])
    return Objects(
        present=(ids != 0) & (area > 0),
        classes=classes,
        weight=share * scores,
        measures=jnp.stack([*centers, *sides, jnp.log(share) - sum(sides)]),
        at_edge=at_edge,
        embeddings=tuple(embeddings),
    )


class Overlap(NamedTuple):
    """IoUs of the last frame's L masks with this frame's."""

    still: Float[Array, "L S"]
    moved: Float[Array, "L S"] | None  # As the model thinks that the pixels moved.


def mask_overlap(
    last: Panoptic[Array], slots: Integer[Array, "h w"], detection: Detection
) -> Overlap:
    """From the last frame's coarse slots, and this frame's."""

    def iou(before: Array, after: Array) -> Array:
        shape = len(last.classes), len(detection.panoptic.classes)
        is_object = (last.track_ids != 0)[:, None] & (detection.panoptic.track_ids != 0)
        return table_iou(overlap_table(before, after, shape)) * is_object

    moved = None
    if detection.previous_slots is not None:
        moved = iou(last.slots, coarse(detection.previous_slots))
    elif detection.carried_slots is not None:
        moved = iou(coarse(detection.carried_slots), slots)
    elif detection.flow is not None:
        stride = _stride(detection.panoptic.slots.shape)
        rows, columns = (jnp.arange(side) * stride // OUTPUT_STRIDE for side in slots.shape)
        flow = jnp.moveaxis(detection.flow.astype(jnp.float32), -1, 0)[:, rows][:, :, columns]
        moved = iou(warp_slots(last.slots, flow / stride), slots)
    return Overlap(iou(last.slots, slots), moved)
