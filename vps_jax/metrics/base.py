"""Reduces a true and a predicted frame to their overlaps, which is all that a metric reads."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int64, Integer, Real

from vps_jax.errors import UserError
from vps_jax.ops.overlap import overlap_table
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs

Totals = dict[str, np.ndarray]

_RUNS_A_CALL = 1 << 15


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


def _keys(panoptic: Panoptic) -> Int64[np.ndarray, "S"]:
    classes = np.asarray(panoptic.classes, np.int64)
    return np.where(classes == VOID, VOID_KEY, classes << 32 | np.asarray(panoptic.track_ids))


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
    runs = np.stack([maps[0].ravel()[starts], maps[1].ravel()[starts], lengths])
    shape = len(truth.classes), len(prediction.classes)
    if coverage is None:
        tables = {1: _count_runs(runs, shape)}
    else:
        cameras = coverage.ravel()[starts]
        tables = {n: _count_runs(runs[:, cameras == n], shape) for n in np.unique(cameras).tolist()}
    area, weighted = np.sum([*tables.values()], 0), np.sum([x / n for n, x in tables.items()], 0)
    pairs = row, column = np.nonzero(area)
    return Overlaps(_keys(truth)[row], _keys(prediction)[column], area[pairs], weighted[pairs])


def _count_runs(
    runs: Integer[np.ndarray, "3 N"], shape: tuple[int, int]
) -> Float[np.ndarray, "rows columns"]:
    """The table is fed runs, not pixels: far fewer, and one shape for any frame size."""
    runs = np.pad(runs.astype(np.int32), ((0, 0), (0, -runs.shape[1] % _RUNS_A_CALL)))
    side = max(256, 1 << (max(shape) - 1).bit_length())
    table = np.zeros(shape)
    for rows, columns, weights in np.split(runs, runs.shape[1] // _RUNS_A_CALL, axis=1):
        table += np.asarray(overlap_table(rows, columns, (side, side), weights))[
            : shape[0], : shape[1]
        ]
    return table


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
        for keys in overlaps.truth, overlaps.prediction:
            classes = class_of(keys)
            unknown = classes[((classes < 0) | (classes >= len(self.labels))) & (classes != VOID)]
            if unknown.size:
                raise UserError(f"class {unknown[0]} isn't among the {len(self.labels)} classes.")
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
