"""PQ by panopticapi's rules, and VPQ, which is PQ of tubes over sliding windows of frames."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from vps_jax.errors import UserError
from vps_jax.metrics.base import Metric, Overlaps, class_of, id_of, mean_or_none, ratio
from vps_jax.structures import VOID, LabelSpace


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
    def _tubes(keys: np.ndarray, by_id: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each tube's key, and each entry's tube."""
        names = np.where(id_of(keys) != 0, -id_of(keys), keys) if by_id else keys
        _, first, tube = np.unique(names, return_index=True, return_inverse=True)
        return keys[first], tube

    def _match(self, overlaps: Overlaps) -> np.ndarray:
        true_keys, row = self._tubes(overlaps.truth, by_id=False)
        keys, column = self._tubes(overlaps.prediction, self.ids_span_classes)
        true_class, predicted_class = class_of(true_keys), class_of(keys)
        table = np.bincount(row * len(keys) + column, overlaps.area, len(true_keys) * len(keys))
        table = table.reshape(len(true_keys), len(keys))

        void = true_class == VOID
        crowd = self.labels.thing_table[true_class] & (id_of(true_keys) == 0)
        same_class = true_class[:, None] == predicted_class
        area, on_void = table.sum(0), table[void].sum(0)
        union = table.sum(1, keepdims=True) + area - table - on_void
        matched = same_class & ~(void | crowd)[:, None] & (2 * table > union)
        excused = 2 * (on_void + (table * same_class)[crowd].sum(0)) > area
        false = ~matched.any(0) & ~excused & (predicted_class != VOID)
        missed = ~matched.any(1) & ~void & ~crowd

        def per_class(classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(classes, weights, len(self.labels))

        found = true_class[np.nonzero(matched)[0]]
        ious = per_class(found, table[matched] / union[matched])
        errors = per_class(predicted_class[false]), per_class(true_class[missed])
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

    def result(self) -> dict[str, Any]:
        things = np.array(self.labels.is_thing)
        quality = {
            w: ratio(iou, tp + (fp + fn) / 2) for w, (iou, tp, fp, fn) in self._counts.items()
        }
        iou, tp, fp, fn = self._counts[1]
        rq = ratio(tp, tp + (fp + fn) / 2)
        by_class = {"pq": quality[1], "sq": iou / np.maximum(tp, 1) + 0 * rq, "rq": rq}

        scores: dict[str, Any] = {}
        for suffix, group in ("", slice(None)), ("_things", things), ("_stuff", ~things):
            by_window = {str(w): mean_or_none(quality[w][group]) for w in self.windows}
            scores[f"vpq{suffix}"] = mean_or_none(list(by_window.values()))
            scores[f"vpq{suffix}_by_window"] = by_window
            scores |= {
                key + suffix: mean_or_none(values[group]) for key, values in by_class.items()
            }
        scores["per_class"] = {
            name: {
                "vpq": mean_or_none([quality[w][index] for w in self.windows]),
                "vpq_by_window": {str(w): mean_or_none(quality[w][[index]]) for w in self.windows},
                **{key: mean_or_none(values[[index]]) for key, values in by_class.items()},
            }
            for index, name in enumerate(self.labels.names)
        }
        return scores
