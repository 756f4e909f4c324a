"""Reduces a true and a predicted frame to their overlaps, which is all that a metric reads."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int64, Integer, Real

from vps_jax.errors import UserError
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs

Totals = dict[str, np.ndarray]

_DENSE_CELLS = 1 << 14  # Up to here, filling a whole table is faster than sorting the runs.


class Overlaps(NamedTuple):
    """Each pair of a true and a predicted segment that share pixels, void included."""

    truth: Int64[np.ndarray, "N"]  # Keys; see `class_of` and `id_of`.
    prediction: Int64[np.ndarray, "N"]
    area: Float[np.ndarray, "N"]  # In pixels.
    weighted: Float[np.ndarray, "N"]  # Each pixel is shared among the cameras that see it.


VOID_KEY = VOID << 32


def class_of(keys: Integer[np.ndarray, "*N"]) -> Integer[np.ndarray, "*N"]:
    return keys >> 32


def id_of(keys: Integer[np.ndarray, "*N"]) -> Integer[np.ndarray, "*N"]:
    return keys & 0xFFFFFFFF


def segment_keys(
    classes: Integer[np.ndarray, "S"], track_ids: Integer[np.ndarray, "S"]
) -> Int64[np.ndarray, "S"]:
    """The key of each slot of a frame's table."""
    classes = np.asarray(classes, np.int64)
    return np.where(classes == VOID, VOID_KEY, classes << 32 | np.asarray(track_ids))


def count_overlaps(
    truth: Panoptic, prediction: Panoptic, coverage: Real[np.ndarray, "H W"] | None = None
) -> Overlaps:
    """`coverage` is the number of cameras that see each pixel."""
    maps = np.asarray(truth.slots), np.asarray(prediction.slots)
    if maps[0].shape != maps[1].shape:
        true_size, size = (f"{slots.shape[1]}×{slots.shape[0]}" for slots in maps)
        raise UserError(f"the prediction is {size} pixels, and the truth {true_size}.")
    if coverage is not None and (coverage.shape != maps[0].shape or coverage.min() < 1):
        raise UserError("the coverage map must have the truth's size, and be 1 or more everywhere.")
    starts, lengths = find_runs(*maps, *([] if coverage is None else [coverage]))
    return overlaps_of_runs(
        maps[0].ravel()[starts],
        maps[1].ravel()[starts],
        lengths,
        segment_keys(truth.classes, truth.track_ids),
        segment_keys(prediction.classes, prediction.track_ids),
        None if coverage is None else coverage.ravel()[starts],
    )


def overlaps_of_runs(
    true_slots: Integer[np.ndarray, "runs"],
    predicted_slots: Integer[np.ndarray, "runs"],
    lengths: Integer[np.ndarray, "runs"],
    true_keys: Int64[np.ndarray, "S"],
    predicted_keys: Int64[np.ndarray, "P"],
    coverage: Real[np.ndarray, "runs"] | None = None,
) -> Overlaps:
    """From runs of pixels over which neither slot changes, and each table's `segment_keys`.

    The runs cover the frame, in any order. They may be empty.
    """
    cell = true_slots.astype(np.intp) * len(predicted_keys) + predicted_slots
    cells = None
    if len(true_keys) * len(predicted_keys) > _DENSE_CELLS:
        cells, cell = np.unique(cell, return_inverse=True)
    area = np.bincount(cell, lengths)
    (used,) = area.nonzero()
    weighted = area if coverage is None else np.bincount(cell, lengths / coverage.astype(float))
    row, column = np.divmod(used if cells is None else cells[used], len(predicted_keys))
    return Overlaps(true_keys[row], predicted_keys[column], area[used], weighted[used])


def mean_or_none(values: Any) -> float | None:
    """The mean of the values that exist: None and NaN don't."""
    values = np.array(values, float)
    values = values[~np.isnan(values)]
    return float(values.mean()) if values.size else None


def ratio(
    numerator: Real[np.ndarray, "*N"], denominator: Real[np.ndarray, "*N"]
) -> Float[np.ndarray, "*N"]:
    """NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


class Metric:
    """Keeps counts, adds them across workers, and divides last."""

    def __init__(self, labels: LabelSpace) -> None:
        self.labels = labels
        self._known = frozenset([*range(len(labels)), VOID])

    def update(
        self,
        truth: Panoptic,
        prediction: Panoptic,
        sequence: Hashable = 0,
        scene: str = "",
        coverage: Real[np.ndarray, "H W"] | None = None,
    ) -> None:
        """Adds a frame. Give each sequence's frames in order.

        Track ids hold within a sequence or, for STQ, within all the cameras of a `scene`. STQ
        weighs each pixel by 1 / `coverage`, the number of cameras that see it.
        """
        self.add(count_overlaps(truth, prediction, coverage), sequence, scene)

    def add(self, overlaps: Overlaps, sequence: Hashable, scene: str = "") -> None:
        classes = {*class_of(overlaps.truth).tolist(), *class_of(overlaps.prediction).tolist()}
        if unknown := classes - self._known:
            raise UserError(f"class {min(unknown)} isn't among the {len(self.labels)} classes.")
        self._add(overlaps, sequence, scene)

    def merge(self, other: Self) -> Self:
        """Adds the counts of a metric that saw other sequences, and returns this one."""
        if not self.labels.same_classes(other.labels):
            raise UserError("can't merge metrics over different classes.")
        self._merge(other)
        return self

    def result(self) -> dict[str, Any]:
        """Fractions from 0 to 1, and None for what the data doesn't define."""
        totals = self.totals()
        return self.summary(totals) | {"per_class": self._per_class(totals)}

    def totals(self) -> Totals:
        """The counts that `summary` divides. Those of different scenes add up."""
        raise NotImplementedError

    def summary(self, totals: Totals) -> dict[str, Any]:
        """`result` without `per_class`, for any totals."""
        raise NotImplementedError

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        raise NotImplementedError

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        raise NotImplementedError

    def _merge(self, other: Self) -> None:
        raise NotImplementedError
