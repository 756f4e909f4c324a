"""Stitches ViP-DeepLab's raw output, whose ids hold only within a pair of frames, into tracks."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from vps_jax.datasets.pairing import Key
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import Panoptic

Reader = Callable[[], Panoptic]


def _with_ids(read: Reader, ids: np.ndarray) -> Panoptic:
    panoptic = read()
    return panoptic._replace(track_ids=ids[: len(panoptic.classes)])


def stitch(frames: Mapping[Key, Reader], earlier_views: Mapping[Key, Reader]) -> dict[Key, Reader]:
    """`earlier_views` gives each frame but a sequence's first under the last frame's own ids."""
    from vps_jax.tracking.mutual import associate  # Other formats needn't wait for this import.

    def read(key: Key) -> list[Panoptic]:
        return [x[key]().with_round_table() for x in (frames, earlier_views) if key in x]

    stitched: dict[Key, Reader] = {}
    tracks: dict[tuple[int, int], int] = {}  # By the last frame's own class and id.
    next_id = 1
    for key, (own, *views) in zip(frames, thread_map(read, frames)):
        ids = np.zeros_like(own.track_ids)
        for view in views:
            # An object that the last frame lacks has no track yet.
            known = [tracks.get(pair, 0) for pair in zip(view.classes, view.track_ids)]
            view = view._replace(track_ids=np.array(known, np.int32))
            ids += np.asarray(associate(view, own, threshold=0))
        born = np.flatnonzero((own.track_ids != 0) & (ids == 0))
        ids[born] = next_id + np.arange(len(born))
        next_id += len(born)
        tracks = dict(zip(zip(own.classes, own.track_ids), ids))
        stitched[key] = functools.partial(_with_ids, frames[key], ids)
    return stitched
