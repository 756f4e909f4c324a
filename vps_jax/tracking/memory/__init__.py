"""The `memory` tracker: it keeps lost tracks, predicts where they are, and weighs all evidence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking.base import TrackerState, assign_ids
from vps_jax.tracking.memory import cuts, objects, tracks

CAPACITY = 256  # Tracks, visible or lost; or as many as a frame has slots, if that is more.


class Memory(NamedTuple):
    tracks: tracks.Tracks
    last: Panoptic[Array]  # With coarse slots.
    scene: cuts.Scene


def empty(like: Detection, capacity: int | None = None) -> Memory:
    slots = jax.eval_shape(objects.coarse_slots, like.panoptic)
    last = jax.tree.map(jnp.zeros_like, like.panoptic._replace(slots=slots))
    rows = capacity or max(CAPACITY, len(last.classes))
    known = tracks.empty(rows, jax.eval_shape(objects.measure, like, slots))
    return Memory(known, last, cuts.empty(like))


@jax.jit
def step(
    state: TrackerState,
    detection: Detection,
    settings: tracks.Settings = tracks.Settings(),  # noqa: B008
) -> tuple[TrackerState, Panoptic[Array]]:
    known, last, scene = state.memory
    scene, is_cut = cuts.detect_cut(scene, detection)
    known = known._replace(ids=known.ids * ~is_cut)
    slots = objects.coarse_slots(detection.panoptic)
    seen, overlap = objects.measure(detection, slots), objects.mask_overlap(last, slots, detection)
    known, belief = tracks.match_probabilities(known, seen, overlap, detection.seconds, settings)
    pairs = tracks.match(belief)
    tracked, next_id = assign_ids(detection.panoptic, known.ids @ pairs, state.next_id)
    known = tracks.update(known, seen, pairs, tracked.track_ids, detection.seconds, settings.noise)
    # A track's class is its vote's, so that a flicker doesn't split it.
    classes = jnp.where(pairs.any(0), known.classes @ pairs, tracked.classes)
    tracked = tracked._replace(classes=classes)
    return TrackerState(next_id, Memory(known, tracked._replace(slots=slots), scene)), tracked
