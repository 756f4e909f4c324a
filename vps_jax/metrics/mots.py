"""The MOTS benchmark's sMOTSA, IDF1 and id switches, by TrackEval's rules."""

from typing import Any

import numpy as np
from jaxtyping import Float, Integer

from vps_jax.metrics.base import mean_or_none, ratio
from vps_jax.metrics.matching import heaviest_matching
from vps_jax.metrics.tracks import TrackMetric, Tracks


class MOTS(TrackMetric):
    """A match needs an IoU of 0.5 or more.

    An id switch is a match with another predicted track than in the true track's last match,
    however long ago. sMOTSA has no lower bound, and no value for a class without true objects.
    """

    _NAME = "mots"
    # True and predicted objects, matches, the sum of their IoUs, id switches, and IDF1's matches.
    _SHAPE = (6,)

    def _count(self, tracks: Tracks) -> Float[np.ndarray, "6"]:
        close = tracks.iou >= 0.5
        tracks = tracks._replace(
            row=tracks.row[close], column=tracks.column[close], iou=tracks.iou[close]
        )
        true_track, track, link = tracks.links()
        together = np.bincount(link)
        identified = together[heaviest_matching(true_track, track, together)].sum()

        matches = _matches(tracks, link)
        history = link[matches][np.argsort(true_track[link[matches]], kind="stable")]
        switches = ((np.diff(true_track[history]) == 0) & (np.diff(history) != 0)).sum()
        objects = len(tracks.truth.track), len(tracks.prediction.track)
        return np.array([*objects, len(matches), tracks.iou[matches].sum(), switches, identified])

    def _scores(self, counts: Float[np.ndarray, "K 6"]) -> dict[str, Any]:
        true, predicted, matches, iou, switches, identified = counts.T
        return {
            "smotsa": mean_or_none(ratio(iou - (predicted - matches) - switches, true)),
            "idf1": mean_or_none(ratio(2 * identified, true + predicted)),
            "mots_id_switches": int(switches.sum()),
        }


def _matches(tracks: Tracks, link: Integer[np.ndarray, "pairs"]) -> Integer[np.ndarray, "matches"]:
    """Of pairs with an IoU of 0.5 or more, those that are matches.

    Masks don't overlap, so pairs compete only where one object is exactly two halves on the other
    side. The half wins that was matched in the last frame with objects on both sides, or else the
    one with the lower id.
    """
    rivals = []
    for objects in tracks.row, tracks.column:
        shared = np.flatnonzero(np.bincount(objects)[objects] > 1)
        rivals += shared[np.argsort(objects[shared], kind="stable")].reshape(-1, 2).tolist()
    matched = np.ones(len(link), bool)
    if rivals:
        scored_frames = np.intersect1d(tracks.truth.frame, tracks.prediction.frame)
        step = np.searchsorted(scored_frames, tracks.truth.frame[tracks.row])
        for first, second in sorted(rivals):
            last = slice(*np.searchsorted(step, [step[first] - 1, step[first]]))
            matched[first if link[second] in link[last][matched[last]] else second] = False
    return np.flatnonzero(matched)
