"""Counts of two kinds of mistake that scores only hint at: id switches and merged objects."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from vps_jax.metrics.base import Metric, Overlaps, Totals, class_of, id_of
from vps_jax.structures import LabelSpace

COUNTS = ("objects", "id_switches", "merged_objects")


class Mistakes(Metric):
    """A true object is held by the predicted object that covers more than half of it.

    An id switch is a change of holder since it last had one. It is merged where its holder holds
    another too. Each object counts once a frame.
    """

    def __init__(self, labels: LabelSpace) -> None:
        super().__init__(labels)
        self._counts = np.zeros((len(COUNTS), len(labels)), np.int64)
        self._holders: dict[tuple[Hashable, int], int] = {}

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        is_true, is_found = (
            self.labels.thing_table[class_of(keys)] & (id_of(keys) != 0) for keys in overlaps[:2]
        )
        objects, row = np.unique(overlaps.truth[is_true], return_inverse=True)
        area = overlaps.area[is_true]
        held = is_found[is_true] & (2 * area > np.bincount(row, area)[row])
        holders = overlaps.prediction[is_true][held].tolist()
        np.add.at(self._counts[0], class_of(objects), 1)
        keys = objects[row[held]]
        for key, label, holder in zip(keys.tolist(), class_of(keys), holders):
            switched = self._holders.get((sequence, key), holder) != holder
            self._holders[sequence, key] = holder
            self._counts[1:, label] += switched, holders.count(holder) > 1

    def _merge(self, other: Self) -> None:
        self._counts += other._counts

    def totals(self) -> Totals:
        return dict(zip(COUNTS, self._counts))

    def summary(self, totals: Totals) -> dict[str, Any]:
        return {key: int(totals[key].sum()) for key in COUNTS}

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        return {
            name: {key: int(totals[key][index]) for key in COUNTS}
            for index, name in enumerate(self.labels.names)
        }
