"""HOTA, the geometric mean of detection and association accuracy, by TrackEval's rules."""

from typing import Any

import numpy as np
from jaxtyping import Float

from vps_jax.metrics.base import mean_or_none, ratio
from vps_jax.metrics.matching import heaviest_matching
from vps_jax.metrics.tracks import TrackMetric, Tracks

# IoUs from 0.05 to 0.95. A quotient of two areas that equals one of them rounds to the same float.
_THRESHOLDS = np.arange(1, 20) / 20


class HOTA(TrackMetric):
    """HOTA, DetA, AssA and LocA of each thing class, as means over 19 thresholds of IoU.

    Each frame is matched once for all thresholds, in favour of tracks that agree in other frames.
    """

    _NAME = "hota"
    # At each threshold: TP, TP + FP + FN, and the sums of the matches' association and IoU.
    _SHAPE = (4, len(_THRESHOLDS))

    def _count(self, tracks: Tracks) -> Float[np.ndarray, "4 thresholds"]:
        truth, prediction, row, column, iou = tracks
        true_track, track, link = tracks.links()
        lengths = np.bincount(truth.track)[true_track] + np.bincount(prediction.track)[track]

        # Before any matching, a pair counts as a match by its share of its two objects' IoUs.
        share = iou / (np.bincount(row, iou)[row] + np.bincount(column, iou)[column] - iou)
        soft_matches = np.bincount(link, share)
        alignment = soft_matches / (lengths - soft_matches)
        matched = heaviest_matching(row, column, alignment[link] * iou)

        iou, link = iou[matched], link[matched]
        objects, counts = len(truth.track) + len(prediction.track), []
        for threshold in _THRESHOLDS:
            hit = iou >= threshold
            hits = np.bincount(link[hit], minlength=len(lengths))
            association = (hits * hits / (lengths - hits)).sum()
            counts.append([hits.sum(), objects - hits.sum(), association, iou[hit].sum()])
        return np.transpose(counts)

    def _scores(self, counts: Float[np.ndarray, "K 4 thresholds"]) -> dict[str, Any]:
        hits, union, association, iou = counts[counts[:, 1, 0] > 0].swapaxes(0, 1)
        deta, assa = hits / union, association / np.maximum(hits, 1)
        # TrackEval's LocA is 1 at a threshold without a match. With no match at all, ours is none.
        loca = np.nan_to_num(ratio(iou, hits), nan=1)[hits[:, 0] > 0]
        scores = {"hota": np.sqrt(deta * assa), "deta": deta, "assa": assa, "loca": loca}
        return {key: mean_or_none(values) for key, values in scores.items()}
