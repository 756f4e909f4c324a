"""ViP-DeepLab's tracker: the network groups this frame's pixels to the last frame's centres."""

import jax
from jaxtyping import Array

from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking.base import TrackerState, assign_ids
from vps_jax.tracking.mutual import associate


@jax.jit
def step(state: TrackerState, detection: Detection) -> tuple[TrackerState, Panoptic[Array]]:
    carried = state.memory._replace(slots=detection.carried_slots)
    inherited = associate(carried, detection.panoptic, threshold=0)
    tracked, next_id = assign_ids(detection.panoptic, inherited, state.next_id)
    return TrackerState(next_id, tracked), tracked
