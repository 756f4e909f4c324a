"""Mask2Former-VPS's tracker: neighbouring clips share a frame, and ids pass by its masks."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from vps_jax.ops.assignment import cheapest_assignment
from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking.base import TrackerState, assign_ids, instance_iou

IOU_THRESHOLD = 0.3


@jax.jit
def step(state: TrackerState, detection: Detection) -> tuple[TrackerState, Panoptic[Array]]:
    """Matches one to one the two views of the last frame: as it was tracked, and in this clip."""
    assert detection.previous_slots is not None
    previous, current = state.memory, detection.panoptic
    iou = instance_iou(previous, current._replace(slots=detection.previous_slots))
    iou *= iou >= IOU_THRESHOLD
    rows = cheapest_assignment(-iou.T, iou.any(0))
    matched = (jnp.arange(len(iou))[:, None] == rows) & (iou > 0)
    inherited = (previous.track_ids[:, None] * matched).sum(0)
    tracked, next_id = assign_ids(current, inherited, state.next_id)
    return TrackerState(next_id, tracked), tracked
