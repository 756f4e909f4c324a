"""What offline tracking remembers of each track. It doesn't grow with the track's length."""

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from vps_jax.metrics.base import count_overlaps, id_of
from vps_jax.structures import Panoptic, find_row_runs

_END_SECONDS = 0.6  # Of a track's start and end, whose sightings are kept.
_END_SIGHTINGS = 8  # And at most this many, evenly spread.
_HOSTED = 0.4  # The share of a mask's pixels that another track must hold to be its host.


class Sighting(NamedTuple):
    """Lengths are in frames, sqrt(H·W) being 1."""

    time: float  # Seconds.
    y: float
    x: float
    size: float  # The root of its area.


@dataclasses.dataclass(slots=True)
class Summary:
    shot: int  # How many cuts came before it.
    first_frame: int
    last_frame: int = -2
    seconds: float = 0.0  # For which it was seen.
    evidence: float = 0.0  # Those seconds, each times its score.
    weight: float = 0.0  # And times its size.
    head: list[Sighting] = dataclasses.field(default_factory=list)
    tail: list[Sighting] = dataclasses.field(default_factory=list)
    votes: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    appearances: int = 0
    # A host is the track that had its pixels just before it appeared, or just after it vanished.
    hosts: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    first_host: int = 0
    last_host: int = 0

    def see(self, sighting: Sighting) -> None:
        spacing = _END_SECONDS / _END_SIGHTINGS
        is_early = len(self.head) < 2 or sighting.time - self.head[0].time <= _END_SECONDS
        if is_early and (not self.head or sighting.time - self.head[-1].time >= spacing):
            self.head.append(sighting)
        if len(self.tail) > 1 and self.tail[-1].time - self.tail[-2].time < spacing:
            self.tail.pop()
        self.tail.append(sighting)
        while len(self.tail) > 2 and sighting.time - self.tail[0].time > _END_SECONDS:
            del self.tail[0]


def _places(panoptic: Panoptic) -> np.ndarray:
    """[3, S]: each slot's area in pixels, and the sums of its pixels' rows and columns."""
    width = panoptic.slots.shape[1]
    starts, lengths = find_row_runs(panoptic.slots)
    rows, lefts = np.divmod(starts, width)
    terms = lengths, lengths * rows, lengths * (lefts + (lengths - 1) / 2)
    slots = panoptic.slots.ravel()[starts]
    return np.array([np.bincount(slots, term, len(panoptic.classes)) for term in terms])


def _host(own: np.ndarray, other: np.ndarray, areas: np.ndarray, track_id: int) -> int:
    """The track on the `other` side that holds much of this one's pixels, or 0."""
    areas = np.where(own == track_id, areas, 0)
    best = (areas * (other != 0)).argmax()
    return int(other[best]) if areas[best] >= _HOSTED * areas.sum() > 0 else 0


class Survey:
    """Takes one video's tracked results in order. No two objects may share an id."""

    def __init__(self) -> None:
        self.tracks: dict[int, Summary] = {}
        self.frames, self.time, self._shot = 0, 0.0, 0
        self._last: Panoptic | None = None
        self._visible: set[int] = set()

    def add(self, panoptic: Panoptic, seconds: float, is_cut: bool = False) -> None:
        """`seconds` is the time since the last frame. No track is joined across a cut."""
        last = self._last
        if last and (is_cut or last.slots.shape != panoptic.slots.shape):
            last, self._shot = None, self._shot + 1
        self.time += seconds
        places, unit = _places(panoptic), math.sqrt(panoptic.slots.size)
        slots = np.flatnonzero((panoptic.track_ids != 0) & (places[0] > 0))
        visible = set(panoptic.track_ids[slots].tolist())
        for slot, (area, rows, columns) in zip(slots, places.T[slots].tolist()):
            track_id = int(panoptic.track_ids[slot])
            track = self.tracks.setdefault(track_id, Summary(self._shot, self.frames))
            size, evidence = math.sqrt(area) / unit, float(panoptic.scores[slot]) * min(seconds, 1)
            track.see(Sighting(self.time, rows / area / unit, columns / area / unit, size))
            track.appearances += track_id not in self._visible
            track.last_frame = self.frames
            track.seconds += min(seconds, 1)
            track.evidence += evidence
            track.weight += evidence * size
            track.votes[int(panoptic.classes[slot])] += evidence * size  # type: ignore[assignment]
            track.last_host = 0
        if last and visible != self._visible:
            self._note_hosts(last, panoptic, visible)
        self._last, self._visible, self.frames = panoptic, visible, self.frames + 1

    def _note_hosts(self, last: Panoptic, panoptic: Panoptic, visible: set[int]) -> None:
        overlaps = count_overlaps(last, panoptic)
        before, after = id_of(overlaps.truth), id_of(overlaps.prediction)
        for track_id in visible ^ self._visible:
            track, appeared = self.tracks[track_id], track_id in visible
            sides = (after, before) if appeared else (before, after)
            if host := _host(*sides, overlaps.area, track_id):
                track.hosts[host] += 1
                if not appeared:
                    track.last_host = host
                elif track.first_frame == self.frames:
                    track.first_host = host
