"""A sequence's objects and their IoUs, as TrackEval prepares them for HOTA and the MOTS scores."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int64, Integer, Real

from vps_jax.errors import UserError
from vps_jax.metrics.base import Metric, Overlaps, Totals, class_of, id_of
from vps_jax.structures import VOID, LabelSpace


class Objects(NamedTuple):
    """Each appearance of a track in a frame, by frame and then by id. Tracks count from 0."""

    frame: Integer[np.ndarray, "objects"]
    track: Integer[np.ndarray, "objects"]


class Tracks(NamedTuple):
    """One class in one sequence. A pair is a true and a predicted object that share pixels."""

    truth: Objects
    prediction: Objects
    row: Integer[np.ndarray, "pairs"]  # Into `truth`, and ascending.
    column: Integer[np.ndarray, "pairs"]  # Into `prediction`.
    iou: Float[np.ndarray, "pairs"]

    def links(
        self,
    ) -> tuple[
        Integer[np.ndarray, "links"], Integer[np.ndarray, "links"], Integer[np.ndarray, "pairs"]
    ]:
        """The true and the predicted tracks that ever meet, and which such link each pair is."""
        return _distinct(self.truth.track[self.row], self.prediction.track[self.column])


def _distinct(
    major: Integer[np.ndarray, "N"], minor: Integer[np.ndarray, "N"]
) -> tuple[Integer[np.ndarray, "M"], Integer[np.ndarray, "M"], Integer[np.ndarray, "N"]]:
    """The distinct (major, minor) in order, and which of them each entry is."""
    codes, index = np.unique(major << 32 | minor, return_inverse=True)
    return codes >> 32, codes & 0xFFFFFFFF, index


def _tracks_of_class(
    label: int,
    frame: Integer[np.ndarray, "N"],
    truth: Int64[np.ndarray, "N"],
    prediction: Int64[np.ndarray, "N"],
    area: Float[np.ndarray, "N"],
) -> Tracks:
    def objects(
        keys: Int64[np.ndarray, "N"], kept: Bool[np.ndarray, "N"]
    ) -> tuple[Objects, Integer[np.ndarray, "N"], Real[np.ndarray, "objects"]]:
        """The objects of the kept entries, which of them each entry is, and their areas."""
        index = np.zeros(len(keys), int)
        frames, ids, index[kept] = _distinct(frame[kept], id_of(keys[kept]))
        tracks = np.unique(ids, return_inverse=True)[1]
        return Objects(frames, tracks), index, np.bincount(index[kept], area[kept])

    is_true, is_found = (
        (class_of(keys) == label) & (id_of(keys) != 0) for keys in (truth, prediction)
    )
    true, row, true_area = objects(truth, is_true)
    found, column, found_area = objects(prediction, is_found)

    # TrackEval spares matched predictions, but one that is mostly ignored never reaches IoU 0.5.
    ignored = is_found & ((class_of(truth) == VOID) | (truth == label << 32))
    kept = 2 * np.bincount(column[ignored], area[ignored], len(found_area)) <= found_area
    both = is_true & is_found
    both[both] = kept[column[both]]

    # Several slots may hold one object, so several entries may hold one pair.
    row, column, pair = _distinct(row[both], column[both])
    shared = np.bincount(pair, area[both])
    iou = shared / (true_area[row] + found_area[column] - shared)
    found = Objects(found.frame[kept], found.track[kept])
    return Tracks(true, found, row, np.cumsum(kept)[column] - 1, iou)


def tracks_by_class(frames: Sequence[Overlaps], labels: LabelSpace) -> Iterator[tuple[int, Tracks]]:
    """For each thing class that either side has in these frames of one sequence."""
    truth, prediction, area = map(np.concatenate, list(zip(*frames))[:3])
    frame = np.repeat(np.arange(len(frames)), [len(overlaps.area) for overlaps in frames])
    true_class, predicted_class = class_of(truth), class_of(prediction)
    occurs = np.bincount(np.concatenate([true_class, predicted_class]), minlength=VOID + 1) > 0
    for label in np.flatnonzero(occurs & labels.thing_table).tolist():
        own = np.flatnonzero((true_class == label) | (predicted_class == label))
        yield label, _tracks_of_class(label, frame[own], truth[own], prediction[own], area[own])


class TrackMetric(Metric):
    """A metric that needs whole sequences. It keeps their overlaps, and counts them in `totals`."""

    _NAME: str  # Of its entry in the totals.
    _SHAPE: tuple[int, ...]  # Of what `_count` returns.

    def __init__(self, labels: LabelSpace) -> None:
        super().__init__(labels)
        self._sequences: dict[Hashable, list[Overlaps]] = {}

    def _add(self, overlaps: Overlaps, sequence: Hashable, scene: str) -> None:
        self._sequences.setdefault(sequence, []).append(overlaps)

    def _merge(self, other: Self) -> None:
        if shared := self._sequences.keys() & other._sequences.keys():
            raise UserError(
                f"both metrics saw sequence {shared.pop()!r}; split by whole sequences."
            )
        self._sequences |= {name: frames.copy() for name, frames in other._sequences.items()}

    def totals(self) -> Totals:
        counts = np.zeros((len(self.labels), *self._SHAPE))
        for frames in self._sequences.values():
            for label, tracks in tracks_by_class(frames, self.labels):
                counts[label] += self._count(tracks)
        return {self._NAME: counts}

    def summary(self, totals: Totals) -> dict[str, Any]:
        return self._scores(totals[self._NAME])

    def _per_class(self, totals: Totals) -> dict[str, dict[str, Any]]:
        classes = zip(self.labels.names, totals[self._NAME])
        return {name: self._scores(counts[None]) for name, counts in classes}

    def _count(self, tracks: Tracks) -> Float[np.ndarray, "*counts"]:
        raise NotImplementedError

    def _scores(self, counts: Float[np.ndarray, "K *counts"]) -> dict[str, Any]:
        """Means over those of these classes that define them."""
        raise NotImplementedError
