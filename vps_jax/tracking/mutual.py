"""VPS-Transformer's tracker: warp the last frame's masks, and keep mutual best matches."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Integer, ScalarLike

from vps_jax.ops.resize import resize_planes
from vps_jax.ops.warp import warp_slots
from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking.base import TrackerState, assign_ids, instance_iou

IOU_THRESHOLD = 0.3


@jax.jit
def associate(
    previous: Panoptic[Array], current: Panoptic[Array], threshold: ScalarLike = IOU_THRESHOLD
) -> Integer[Array, "S"]:
    """The id that each current slot inherits, or 0.

    Two instances of one class match if each is the other's best by IoU, above `threshold`.
    """
    iou = instance_iou(previous, current)
    iou *= iou > threshold
    best_previous = iou.argmax(0)
    mutual = (iou.argmax(1)[best_previous] == jnp.arange(iou.shape[1])) & (iou.max(0) > 0)
    return previous.track_ids[best_previous] * mutual


@functools.partial(jax.jit, static_argnames="warp")
def step(
    state: TrackerState, detection: Detection, warp: bool = True
) -> tuple[TrackerState, Panoptic[Array]]:
    previous = state.memory
    if warp:
        assert detection.flow is not None
        flow = resize_planes(detection.flow, previous.slots.shape)
        previous = previous._replace(slots=warp_slots(previous.slots, flow))
    inherited = associate(previous, detection.panoptic)
    tracked, next_id = assign_ids(detection.panoptic, inherited, state.next_id)
    return TrackerState(next_id, tracked), tracked
