"""Panoptic-DeepLab's training targets, built on the device from one frame's slots."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, Shaped

from vps_jax.ops.overlap import overlap_table
from vps_jax.structures import VOID, AnyArray

SMALL_INSTANCE_WEIGHT = 3.0


class Targets(NamedTuple):
    semantic: Integer[Array, "*B H W"]
    semantic_weight: Float[Array, "*B H W"]
    heatmap: Float[Array, "*B H W"]
    heatmap_weight: Shaped[Array, "*B H W"]  # 0 on void and crowd.
    offsets: Float[Array, "*B 2 H W"]  # (dy, dx) in pixels, to the instance's centre.
    offset_weight: Shaped[Array, "*B H W"]  # 0 outside instances.


def _moments(
    slots: Integer[Array, "H W"], count: int
) -> tuple[Float[Array, "S"], Float[Array, "S"], Float[Array, "S"]]:
    """The area, mean row and mean column of each of `count` slots."""
    height, width = slots.shape
    ys, xs = jnp.arange(height), jnp.arange(width)
    by_row = overlap_table(slots, ys[:, None], (count, height)).astype(jnp.float32)
    by_column = overlap_table(slots, xs, (count, width)).astype(jnp.float32)
    area = by_row.sum(1)
    divisor = jnp.maximum(area, 1)
    return area, (by_row * ys).sum(1) / divisor, (by_column * xs).sum(1) / divisor


def _offsets(
    slots: Integer[Array, "H W"], y: Float[Array, "S"], x: Float[Array, "S"]
) -> Float[Array, "2 H W"]:
    """From each pixel to its slot's point."""
    height, width = slots.shape
    return jnp.stack([y[slots] - jnp.arange(height)[:, None], x[slots] - jnp.arange(width)])


def make_targets(
    slots: Integer[Array, "H W"],
    classes: Integer[Array, "S"],
    track_ids: Integer[Array, "S"],
    is_thing: Bool[AnyArray, "256"],
    sigma: int,
    small_area: int,
) -> Targets:
    """`sigma` is the spread of a centre's Gaussian. It and `small_area` are in pixels."""
    area, center_y, center_x = _moments(slots, len(classes))
    thing = jnp.asarray(is_thing)[classes]
    instance = thing & (track_ids != 0) & (area > 0)
    known = classes != VOID
    weight = known * jnp.where(instance & (area < small_area), SMALL_INSTANCE_WEIGHT, 1.0)
    return Targets(
        semantic=classes[slots],
        semantic_weight=weight[slots],
        heatmap=_heatmap(center_y, center_x, instance, slots.shape, sigma),
        heatmap_weight=(instance | known & ~thing)[slots],
        offsets=_offsets(slots, center_y, center_x),
        offset_weight=instance[slots],
    )


def _rarity(
    groups: Integer[Array, "B H W"], weights: Shaped[Array, "B H W"], power: float
) -> Float[Array, "B H W"]:
    """Factors with a mean of 1 on the pixels of `weights`: larger in small groups."""
    area = jnp.bincount(
        groups.ravel(), (weights > 0).ravel().astype(jnp.float32), length=256 * len(groups)
    )
    factors = (area + 1e-3 * groups[0].size) ** -power
    return (factors * area.sum() / jnp.maximum(factors @ area, 1e-9))[groups]


def balanced(targets: Targets, slots: Integer[Array, "B H W"], power: float) -> Targets:
    """A batch's targets, reweighted so that rare classes and small objects count for more."""
    classes, objects = targets.semantic_weight, targets.offset_weight
    in_batch = slots + 256 * jnp.arange(len(slots))[:, None, None]
    return targets._replace(
        semantic_weight=classes * _rarity(targets.semantic, classes, power),
        offset_weight=objects * _rarity(in_batch, objects, power),
    )


def with_earlier_centers(
    targets: Targets, pair: Integer[Array, "2 H W"], num_slots: int
) -> Targets:
    """The second frame's targets, with offsets to where each instance was in the first.

    `pair` has both frames' slots, under one table. An instance that the first lacks has no weight.
    """
    area, center_y, center_x = _moments(pair[0], num_slots)
    return targets._replace(
        offsets=_offsets(pair[1], center_y, center_x),
        offset_weight=targets.offset_weight * (area > 0)[pair[1]],
    )


def _heatmap(
    y: Float[Array, "S"],
    x: Float[Array, "S"],
    present: Bool[Array, "S"],
    size: tuple[int, ...],
    sigma: int,
) -> Float[Array, "H W"]:
    """The maximum of Gaussians at the truncated centres, cut off at 3σ + 1.

    A Gaussian is a row times a column, so each is drawn as one row and then spread vertically.
    """
    reach = 3 * sigma + 1
    distance = jnp.arange(size[1]) - jnp.floor(x)[:, None]
    profiles = jnp.exp(-(distance**2) / (2 * sigma**2)) * (jnp.abs(distance) <= reach)
    rows = jnp.zeros((size[0] + 2 * reach, size[1]))
    rows = rows.at[y.astype(jnp.int32) + reach].max(profiles * present[:, None])
    heatmap = jnp.zeros(size)
    for shift in range(2 * reach + 1):
        falloff = float(np.exp(-((shift - reach) ** 2) / (2 * sigma**2)))
        heatmap = jnp.maximum(heatmap, rows[shift : shift + size[0]] * falloff)
    return heatmap
