"""PQ by panopticapi's rules, and VPQ, which is PQ of tubes over sliding windows of frames."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Int64, Integer, Real

from vps_jax.errors import UserError
from vps_jax.metrics.base import Metric, Overlaps, Totals, class_of, id_of, mean_or_none, ratio
from vps_jax.structures import UNSCORED_ID, VOID, LabelSpace


class VPQ(Metric):
    """VPQ over windows of each length in `windows`, counted in frames given to `update`.

    A tube is a class with a track id. With `ids_span_classes` a predicted tube is an id alone,
    under the class of its first frame in the window, as VPSNet's and VIPSeg's scorers have it.
    """

    def __init__(
        self,
        labels: LabelSpace,
        windows: Sequence[int] = (1, 2, 3, 4),
        ids_span_classes: bool = False,
    ) -> None:
        super().__init__(labels)
        if not windows or min(windows) < 1:
            raise UserError(f"windows must be lengths of 1 or more, not {windows}.")
        self.windows = tuple(windows)
        self.ids_span_classes = ids_span_classes
        # For each window, [4, classes]: the sum of IoUs, TP, FP and FN. PQ needs window 1.
        self._counts = {window: np.zeros((4, len(labels))) for window in {1, *windows}}
        self._recent: dict[Hashable, collections.deque[Overlaps]] = {}

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        recent = self._recent.setdefault(sequence, collections.deque(maxlen=max(self.windows) - 1))
        frames = [*recent, overlaps]
        recent.append(overlaps)
        for window, counts in self._counts.items():
            if window <= len(frames):
                counts += self._match(Overlaps(*map(np.concatenate, zip(*frames[-window:]))))

    @staticmethod
    def _tubes(
        keys: Int64[np.ndarray, "N"], by_id: bool
    ) -> tuple[Int64[np.ndarray, "tubes"], Integer[np.ndarray, "N"]]:
        """Each tube's key, and each entry's tube."""
        names = np.where(id_of(keys) != 0, -id_of(keys), keys) if by_id else keys
        _, first, tube = np.unique(names, return_index=True, return_inverse=True)
        return keys[first], tube

    def _match(self, overlaps: Overlaps) -> Real[np.ndarray, "4 K"]:
        """For each class in one window: the sum of the matches' IoUs, TP, FP and FN."""
        true_keys, row = self._tubes(overlaps.truth, by_id=False)
        keys, column = self._tubes(overlaps.prediction, self.ids_span_classes)
        true_class, predicted_class = class_of(true_keys), class_of(keys)
        areas = np.bincount(row * len(keys) + column, overlaps.area, len(true_keys) * len(keys))
        table = areas.reshape(len(true_keys), len(keys))

        void = true_class == VOID
        crowd = self.labels.thing_table[true_class] & (id_of(true_keys) == 0)
        unscored = void | crowd | (id_of(true_keys) == UNSCORED_ID)
        same_class = true_class[:, None] == predicted_class
        area, on_void = table.sum(0), table[void].sum(0)
        union = table.sum(1, keepdims=True) + area - table - on_void
        matched = same_class & ~unscored[:, None] & (2 * table > union)
        ignored = 2 * (on_void + (table * same_class)[crowd].sum(0)) > area
        false_positive = ~matched.any(0) & ~ignored & (predicted_class != VOID)
        false_negative = ~matched.any(1) & ~unscored

        def per_class(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(classes, weights, len(self.labels))

        found = true_class[np.nonzero(matched)[0]]
        ious = per_class(found, table[matched] / union[matched])
        errors = per_class(predicted_class[false_positive]), per_class(true_class[false_negative])
        return np.stack([ious, per_class(found), *errors])

    def _merge(self, other: Self) -> None:
        if (self.windows, self.ids_span_classes) != (other.windows, other.ids_span_classes):
            raise UserError("can't merge VPQ with different settings.")
        if shared := self._recent.keys() & other._recent.keys():
            raise UserError(
                f"both metrics saw sequence {shared.pop()!r}; split by whole sequences."
            )
        self._recent |= {name: frames.copy() for name, frames in other._recent.items()}
        for window, counts in self._counts.items():
            counts += other._counts[window]

    def totals(self) -> Totals:
        return {f"window {window}": counts for window, counts in self._counts.items()}

    def _by_class(self, totals: Totals) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """VPQ for each window, and PQ, SQ and RQ. A class that never occurs has NaN."""

        def quality(iou: np.ndarray, tp: np.ndarray, *errors: np.ndarray) -> np.ndarray:
            return ratio(iou, tp + sum(errors) / 2)

        iou, tp, fp, fn = totals["window 1"]
        rq = quality(tp, tp, fp, fn)
        stills = {"pq": quality(iou, tp, fp, fn), "sq": iou / np.maximum(tp, 1) + 0 * rq, "rq": rq}
        return {str(w): quality(*totals[f"window {w}"]) for w in self.windows}, stills

    def _scores(self, by_class: tuple[Totals, Totals], group: Any, suffix: str) -> dict[str, Any]:
        by_window, stills = ({k: mean_or_none(x[group]) for k, x in p.items()} for p in by_class)
        return {
            f"vpq{suffix}": mean_or_none(list(by_window.values())),
            f"vpq{suffix}_by_window": by_window,
            **{key + suffix: value for key, value in stills.items()},
        }

    def summary(self, totals: Totals) -> dict[str, Any]:
        things, by_class = np.array(self.labels.is_thing), self._by_class(totals)
        scores: dict[str, Any] = {}
        for suffix, group in ("", slice(None)), ("_things", things), ("_stuff", ~things):
            scores |= self._scores(by_class, group, suffix)
        return scores

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        by_class = self._by_class(totals)
        return {name: self._scores(by_class, [i], "") for i, name in enumerate(self.labels.names)}
