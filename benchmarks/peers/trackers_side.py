"""ByteTrack and OC-SORT from the `trackers` package, in their own environment.

It reads {rate, videos} as JSON, where a frame lists [left, top, right, bottom, score, class].
For each tracker and each of its settings, it prints every box's id, or -1.
"""

import itertools
import json
import sys
from typing import Any

import numpy as np
import supervision as sv
from trackers import ByteTrackTracker, OCSORTTracker


def settings(name: str) -> list[dict[str, Any]]:
    grid = itertools.product((0.0, 0.7, 0.9), (0.02, 0.1, 0.3), (30, 90))
    return [
        {
            "high_conf_det_threshold": score,
            "minimum_iou_threshold": iou,
            "lost_track_buffer": buffer,
        }
        | {"minimum_consecutive_frames": 1}
        | ({"track_activation_threshold": score} if name == "ByteTrack" else {})
        for score, iou, buffer in grid
    ]


def track(kind: type, options: dict[str, Any], video: list[Any], rate: float) -> list[list[int]]:
    """Each class has a tracker of its own."""
    frames = [np.array(frame, float).reshape(-1, 6) for frame in video]
    ids = [np.full(len(boxes), -1) for boxes in frames]
    for label in np.unique(np.concatenate(frames)[:, 5]):
        tracker = kind(frame_rate=rate, **options)
        for boxes, found in zip(frames, ids):
            rows = np.flatnonzero(boxes[:, 5] == label)
            tracked = tracker.update(
                sv.Detections(boxes[rows, :4], confidence=boxes[rows, 4], data={"row": rows})
            )
            if len(tracked):
                found[tracked.data["row"]] = tracked.tracker_id
    return [found.tolist() for found in ids]


if __name__ == "__main__":
    job = json.load(sys.stdin)
    kinds = {"ByteTrack": ByteTrackTracker, "OC-SORT": OCSORTTracker}
    results = {
        name: [
            [track(kind, x, video, job["rate"]) for video in job["videos"]] for x in settings(name)
        ]
        for name, kind in kinds.items()
    }
    json.dump(results, sys.stdout)
