"""Shares ids between cameras that overlap (Mask2Former-VPS's Algorithm 2), for any model."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Integer

from vps_jax.cameras.calibration import Calibration, pixel_grid
from vps_jax.errors import UserError, choose
from vps_jax.ops.overlap import overlap_table
from vps_jax.structures import Panoptic, Size

STITCHINGS = ("projection", "strips", "none")
IOU_THRESHOLD = 0.3
_STRIP = 0.2  # Of the width: the report's overlap.
_SAMPLED_COLUMNS = 480
_DECAY = 0.8  # Of the evidence for a pair, in each frame that shows both.
_PATIENCE = 300  # Frames for which an unseen track is remembered.

Track = tuple[int, int]  # A camera, and that camera's own track id.


class Seam(NamedTuple):
    """Pixels of two cameras that show the same thing."""

    cameras: tuple[int, int]
    pixels: tuple[Integer[np.ndarray, "N 2"], Integer[np.ndarray, "N 2"]]  # Each is (u, v).


def _grid(size: Size) -> Integer[np.ndarray, "N 2"]:
    return pixel_grid(size, max(1, min(size[0], size[1] // _SAMPLED_COLUMNS)))


def _projected_seams(rig: Sequence[Calibration]) -> Iterator[Seam]:
    for first, second in itertools.combinations(range(len(rig)), 2):
        here = _grid(rig[first].size)
        there, seen = rig[second].project(rig[first].rays(here))
        if seen.any():
            yield Seam((first, second), (here[seen], np.floor(there[seen] + 0.5).astype(int)))


def _strip_seams(sizes: Sequence[Size]) -> Iterator[Seam]:
    """Each camera's right strip over the next one's left, with their bottom rows aligned."""
    for first, (left, right) in enumerate(itertools.pairwise(sizes)):
        here = _grid(left)
        offset = here + 0.5 - ((1 - _STRIP) * left[1], left[0])
        there = np.floor(offset * right[1] / left[1] + (0, right[0])).astype(int)
        seen = (there >= 0).all(1)
        yield Seam((first, first + 1), (here[seen], there[seen]))


@dataclasses.dataclass
class _Record:
    shared_id: int
    first: int  # The frames in which it was first and last seen.
    last: int
    area: int = 0  # Pixels, over all its frames.


class Stitcher:
    """Turns each camera's own track ids into ids of the whole rig, one moment at a time.

    Without a `rig`, cameras go from left to right. `method` is by default projection where there
    is a rig, and strips otherwise.
    """

    def __init__(self, method: str | None = None, rig: Sequence[Calibration] | None = None) -> None:
        self.method = method or ("projection" if rig else "strips")
        choose("stitching", self.method, dict.fromkeys(STITCHINGS))
        if self.method == "projection" and not rig:
            raise UserError("stitching by projection needs the cameras' calibration. Give --rig.")
        self._rig = rig or []
        self._sizes: list[Size] = []
        self._seams: list[Seam] = []
        self._records: dict[Track, _Record] = {}
        self._evidence: dict[tuple[Track, Track], np.ndarray] = {}  # Intersection and union.
        self._new_ids = itertools.count(1)
        self._time = 0

    def step(self, views: Sequence[Panoptic]) -> list[Panoptic]:
        """One tracked result for each camera, and the same with shared ids."""
        self._time += 1
        self._find_seams([view.slots.shape for view in views])
        visible = [self._observe(camera, view) for camera, view in enumerate(views)]
        for seam in self._seams:
            for first, second in self._matches(seam, views, visible):
                self._join(self._records[first].shared_id, self._records[second].shared_id)
        stitched = []
        for view, tracks in zip(views, visible):
            ids = np.zeros_like(view.track_ids)
            for slot, track in tracks.items():
                ids[slot] = self._records[track].shared_id
            stitched.append(view._replace(track_ids=ids))
        self._records = {t: r for t, r in self._records.items() if self._time - r.last < _PATIENCE}
        self._evidence = {
            pair: x for pair, x in self._evidence.items() if all(t in self._records for t in pair)
        }
        return stitched

    def _find_seams(self, sizes: list[Size]) -> None:
        if self._rig and len(self._rig) != len(sizes):
            raise UserError(
                f"the rig has {len(self._rig)} cameras, and there are {len(sizes)} views."
            )
        if sizes != self._sizes and self.method != "none":
            rig = [camera.at(size) for camera, size in zip(self._rig, sizes)]
            seams = _strip_seams(sizes) if self.method == "strips" else _projected_seams(rig)
            self._sizes, self._seams = sizes, list(seams)

    def _observe(self, camera: int, view: Panoptic) -> dict[int, Track]:
        """The tracks that this view shows, by slot."""
        areas = np.bincount(view.slots.ravel(), minlength=len(view.track_ids))
        slots = np.flatnonzero((areas > 0) & (view.track_ids != 0)).tolist()
        tracks = {slot: (camera, int(view.track_ids[slot])) for slot in slots}
        holders: dict[int, Track] = {}
        for slot, track in tracks.items():
            if track not in self._records:
                self._records[track] = _Record(next(self._new_ids), self._time, self._time)
            record = self._records[track]
            record.last, record.area = self._time, record.area + int(areas[slot])
            # A lost track came back beside the one that had taken its place.
            if holders.setdefault(record.shared_id, track) != track:
                record.shared_id = next(self._new_ids)
        return tracks

    def _matches(
        self, seam: Seam, views: Sequence[Panoptic], visible: Sequence[dict[int, Track]]
    ) -> list[tuple[Track, Track]]:
        """Pairs of one class whose masks have agreed in the seam lately, best first."""
        left, right = (views[camera] for camera in seam.cameras)
        samples = [view.slots[p[:, 1], p[:, 0]] for view, p in zip((left, right), seam.pixels)]
        table = np.asarray(overlap_table(*samples, (len(left.classes), len(right.classes))))
        union = table.sum(1, keepdims=True) + table.sum(0) - table
        ious = {}
        for (i, first), (j, second) in itertools.product(
            *(visible[c].items() for c in seam.cameras)
        ):
            pair = first, second
            if left.classes[i] == right.classes[j] and (table[i, j] or pair in self._evidence):
                now = np.array([table[i, j], union[i, j]])
                total = self._evidence[pair] = _DECAY * self._evidence.get(pair, 0) + now
                ious[pair] = total[0] / total[1] if table[i, j] else 0
        return sorted((pair for pair in ious if ious[pair] > IOU_THRESHOLD), key=lambda p: -ious[p])

    def _join(self, *shared_ids: int) -> None:
        """Keeps the id that was shown more, unless one camera saw both objects at once."""
        groups = [{t: r for t, r in self._records.items() if r.shared_id == i} for i in shared_ids]
        for (one, a), (other, b) in itertools.product(*(group.items() for group in groups)):
            if one[0] == other[0] and a.first <= b.last and b.first <= a.last:
                return
        areas = [sum(record.area for record in group.values()) for group in groups]
        for record in (groups[0] | groups[1]).values():
            record.shared_id = shared_ids[int(np.argmax(areas))]
