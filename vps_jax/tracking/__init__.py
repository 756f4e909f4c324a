"""Trackers by name."""

import functools

from vps_jax.tracking import mutual
from vps_jax.tracking.base import Tracker

TRACKERS = {
    "flow": Tracker(mutual.empty_memory, mutual.step, needs_flow=True),
    "iou": Tracker(mutual.empty_memory, functools.partial(mutual.step, warp=False)),
    # The papers' rows without tracking: each frame numbers its own instances from 1.
    "none": Tracker(lambda like: None, lambda state, detection: (state, detection.panoptic)),
}
