"""Trackers by name."""

import functools

from vps_jax.registry import Registry, instance_of
from vps_jax.tracking import clips, memory, mutual, next_frame
from vps_jax.tracking.base import Tracker, Tracking, last_frame

__all__ = ["TRACKERS", "Tracker", "Tracking"]

_BUILT_IN = {
    "memory": Tracker(memory.empty, memory.step),
    "flow": Tracker(last_frame, mutual.step, needs="flow"),
    "clip": Tracker(last_frame, clips.step, needs="previous_slots"),
    "next_frame": Tracker(last_frame, next_frame.step, needs="carried_slots"),
    "iou": Tracker(last_frame, functools.partial(mutual.step, warp=False)),
    # The papers' rows without tracking: each frame numbers its own instances from 1.
    "none": Tracker(lambda like: None, lambda state, detection: (state, detection.panoptic)),
}
TRACKERS = Registry("trackers", _BUILT_IN, instance_of(Tracker))
