"""Reduces a true and a predicted frame to their overlaps, which is all that a metric reads."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from vps_jax.errors import UserError
from vps_jax.ops.overlap import overlap_table
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs

_RUNS_A_CALL = 1 << 15


class Overlaps(NamedTuple):
    """Each pair of a true and a predicted segment that share pixels, void included."""

    truth: np.ndarray  # [N] int64 keys; see `class_of` and `id_of`.
    prediction: np.ndarray  # [N] int64 keys
    area: np.ndarray  # [N] float64 pixels


VOID_KEY = VOID << 32


def class_of(keys: np.ndarray) -> np.ndarray:
    return keys >> 32


def id_of(keys: np.ndarray) -> np.ndarray:
    return keys & 0xFFFFFFFF


def _keys(panoptic: Panoptic) -> np.ndarray:
    classes = np.asarray(panoptic.classes, np.int64)
    return np.where(classes == VOID, VOID_KEY, classes << 32 | np.asarray(panoptic.track_ids))


def count_overlaps(truth: Panoptic, prediction: Panoptic) -> Overlaps:
    """The table is fed runs of pixels, not pixels: far fewer, and one shape for any frame size."""
    maps = np.asarray(truth.slots), np.asarray(prediction.slots)
    if maps[0].shape != maps[1].shape:
        true_size, size = (f"{slots.shape[1]}×{slots.shape[0]}" for slots in maps)
        raise UserError(f"the prediction is {size} pixels, and the truth {true_size}.")
    starts, lengths = find_runs(*maps)
    runs = np.zeros((3, -(-len(starts) // _RUNS_A_CALL) * _RUNS_A_CALL), np.int32)
    runs[:, : len(starts)] = maps[0].ravel()[starts], maps[1].ravel()[starts], lengths
    side = max(256, 1 << (max(len(truth.classes), len(prediction.classes)) - 1).bit_length())
    table = np.zeros((len(truth.classes), len(prediction.classes)), np.int64)
    for rows, columns, weights in np.split(runs, runs.shape[1] // _RUNS_A_CALL, axis=1):
        counts = np.asarray(overlap_table(rows, columns, (side, side), weights))
        table += counts[: table.shape[0], : table.shape[1]]
    row, column = np.nonzero(table)
    return Overlaps(_keys(truth)[row], _keys(prediction)[column], table[row, column].astype(float))


def mean_or_none(values: Any) -> float | None:
    """The mean of the values that exist: None and NaN don't."""
    values = np.array(values, float)
    values = values[~np.isnan(values)]
    return float(values.mean()) if values.size else None


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


class Metric:
    """Keeps counts, adds them across workers, and divides last."""

    def __init__(self, labels: LabelSpace) -> None:
        self.labels = labels

    def update(self, truth: Panoptic, prediction: Panoptic, sequence: Hashable = 0) -> None:
        """Adds a frame. Give each sequence's frames in order; track ids hold within one."""
        self.add(count_overlaps(truth, prediction), sequence)

    def add(self, overlaps: Overlaps, sequence: Hashable) -> None:
        for keys in overlaps.truth, overlaps.prediction:
            classes = class_of(keys)
            unknown = classes[((classes < 0) | (classes >= len(self.labels))) & (classes != VOID)]
            if unknown.size:
                raise UserError(f"class {unknown[0]} isn't among the {len(self.labels)} classes.")
        self._add(overlaps, sequence)

    def merge(self, other: Self) -> Self:
        """Adds the counts of a metric that saw other sequences, and returns this one."""
        if not self.labels.same_classes(other.labels):
            raise UserError("can't merge metrics over different classes.")
        self._merge(other)
        return self

    def result(self) -> dict[str, Any]:
        """Fractions from 0 to 1, and None for what the data doesn't define."""
        raise NotImplementedError

    def _add(self, overlaps: Overlaps, sequence: Hashable) -> None:
        raise NotImplementedError

    def _merge(self, other: Self) -> None:
        raise NotImplementedError
