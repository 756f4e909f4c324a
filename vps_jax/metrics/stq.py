"""STQ, the geometric mean of association quality and mIoU, by DeepLab2's rules."""

import collections
import math
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from vps_jax.metrics.base import (
    VOID_KEY,
    Metric,
    Overlaps,
    Totals,
    class_of,
    id_of,
    mean_or_none,
    ratio,
)
from vps_jax.structures import VOID, LabelSpace


class MeanIoU(Metric):
    """Semantic IoU. With `void_is_a_class`, as in STQ, any predicted void adds a class of IoU 0."""

    def __init__(self, labels: LabelSpace, void_is_a_class: bool = False) -> None:
        super().__init__(labels)
        self.void_is_a_class = void_is_a_class
        self._confusion = np.zeros((len(labels) + 1,) * 2)  # Truth by prediction; void is last.

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        known = class_of(overlaps.truth) != VOID
        predicted = np.minimum(class_of(overlaps.prediction[known]), len(self.labels))
        np.add.at(
            self._confusion, (class_of(overlaps.truth[known]), predicted), overlaps.weighted[known]
        )

    def _merge(self, other: Self) -> None:
        self._confusion += other._confusion

    def totals(self) -> Totals:
        hits = self._confusion.diagonal()
        return {"hits": hits, "union": self._confusion.sum(0) + self._confusion.sum(1) - hits}

    def summary(self, totals: Totals) -> dict[str, Any]:
        iou = ratio(totals["hits"], totals["union"])
        return {"miou": mean_or_none(iou if self.void_is_a_class else iou[:-1])}

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        iou = ratio(totals["hits"], totals["union"])
        return {name: {"iou": mean_or_none([x])} for name, x in zip(self.labels.names, iou)}


class STQ(MeanIoU):
    """A tube is a thing class with a track id, over a whole sequence. True crowd is left out."""

    def __init__(self, labels: LabelSpace) -> None:
        super().__init__(labels, void_is_a_class=True)
        # Pixels by sequence and by (true, predicted) tube. VOID_KEY stands for no tube.
        self._pairs: dict[Hashable, dict[tuple[int, int], float]] = {}

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        super()._add(overlaps, sequence, scene)
        true_thing, thing = (self.labels.thing_table[class_of(keys)] for keys in overlaps[:2])
        kept = (true_thing | thing) & ~(true_thing & (id_of(overlaps.truth) == 0))
        truth = np.where(true_thing, overlaps.truth, VOID_KEY)[kept].tolist()
        prediction = np.where(thing, overlaps.prediction, VOID_KEY)[kept].tolist()
        self._count(
            scene or sequence, zip(zip(truth, prediction), overlaps.weighted[kept].tolist())
        )

    def _count(self, sequence: Hashable, areas: Any) -> None:
        pairs = self._pairs.setdefault(sequence, collections.defaultdict(float))
        for pair, area in areas:
            pairs[pair] += area

    def _merge(self, other: Self) -> None:
        super()._merge(other)
        for sequence, pairs in other._pairs.items():
            self._count(sequence, pairs.items())

    def totals(self) -> Totals:
        quality, tubes = np.zeros((2, len(self.labels)))
        for pairs in filter(None, self._pairs.values()):
            truth, prediction = np.array(list(pairs)).T
            area = np.array(list(pairs.values()))
            true_keys, row = np.unique(truth, return_inverse=True)
            column = np.unique(prediction, return_inverse=True)[1]
            true_area, predicted_area = (
                np.bincount(row, area)[row],
                np.bincount(column, area)[column],
            )
            terms = area * area / (true_area + predicted_area - area) / true_area
            both = (truth != VOID_KEY) & (prediction != VOID_KEY)
            np.add.at(quality, class_of(truth[both]), terms[both])
            np.add.at(tubes, class_of(true_keys[true_keys != VOID_KEY]), 1)
        return super().totals() | {"association": quality, "tubes": tubes}

    def summary(self, totals: Totals) -> dict[str, Any]:
        miou = super().summary(totals)["miou"]
        if miou is None:  # The truth is all void.
            return {"stq": None, "aq": None, "miou": None}
        # Without a true tube DeepLab2's AQ is 0.
        aq = float(totals["association"].sum() / max(totals["tubes"].sum(), 1))
        return {"stq": math.sqrt(aq * miou), "aq": aq, "miou": miou}

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        classes = super()._per_class(totals)
        for scores, aq in zip(classes.values(), ratio(totals["association"], totals["tubes"])):
            scores["aq"] = mean_or_none([aq])
        return classes
