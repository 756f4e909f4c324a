"""Decides from the tracks' summaries which are one object, of which class, and which are none."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vps_jax.structures import VOID, Panoptic
from vps_jax.tracking.offline.survey import Sighting, Summary, Survey


class Settings(NamedTuple):
    """Times are in seconds, and lengths in sizes of the object."""

    fragment_seconds: float = 0.8  # A fragment is seen for at most this long at a time,
    fragment_share: float = 0.45  # and this share of its comings and goings have one host.
    handover_seconds: float = 0.5  # For which an object may have both its old id and its new one.
    # Two tracks are joined over a gap if the costs of its time, place and size add up to under 1.
    longest_gap: float = 4.0
    reach: float = 0.8  # How far from where it was heading an object may come back at once,
    reach_growth: float = 0.3  # how much farther for each second,
    speed_doubt: float = 0.3  # and what share of the way that it was to go.
    size_change: float = 0.5  # As a log.
    flicker_evidence: float = 0.25  # An object has at least these seconds, each times its score.


class Settled(NamedTuple):
    """For each id of the first pass: its object's id, or 0 if it is none, and its class."""

    objects: dict[int, tuple[int, int]]

    def apply(self, panoptic: Panoptic) -> Panoptic:
        """Fragments of one object become one segment, with the best of their scores."""
        pairs = zip(panoptic.track_ids.tolist(), panoptic.classes.tolist())
        table = [self.objects.get(track_id, (0, label)) for track_id, label in pairs]
        slot_of: dict[tuple[int, int], int] = {}
        slots = np.array([slot_of.setdefault(entry, slot) for slot, entry in enumerate(table)])
        scores = panoptic.scores.copy()
        np.maximum.at(scores, slots, panoptic.scores)
        track_ids, classes = np.array(table, np.int32).T
        moved = (slots != np.arange(len(slots))) & (panoptic.track_ids != 0)
        if not moved.any():
            return Panoptic(panoptic.slots, classes, track_ids, panoptic.scores)
        pixels = slots.astype(panoptic.slots.dtype).take(panoptic.slots)
        return Panoptic(pixels, np.where(moved, VOID, classes), track_ids * ~moved, scores)


class _Objects:
    """Groups of tracks, each under the id of one of them."""

    def __init__(self, tracks: dict[int, Summary]) -> None:
        self.tracks = tracks
        self.members = {track_id: [track_id] for track_id in tracks}
        self._group = {track_id: track_id for track_id in tracks}

    def of(self, track_id: int) -> int:
        return self._group.get(track_id, 0)

    def join(self, first: int, second: int) -> None:
        small, large = sorted(map(self.of, (first, second)), key=lambda x: len(self.members[x]))
        if small != large:
            self._group |= dict.fromkeys(self.members[small], large)
            self.members[large] += self.members.pop(small)

    def summaries(self, group: int) -> list[Summary]:
        return [self.tracks[track_id] for track_id in self.members[group]]

    def label(self, group: int) -> int:
        votes: collections.Counter[int] = collections.Counter()
        for track in self.summaries(group):
            votes.update(track.votes)
        return max(votes, key=votes.__getitem__)


def _label(track: Summary) -> int:
    return max(track.votes, key=track.votes.__getitem__)


def _join_handovers(objects: _Objects, settings: Settings) -> None:
    """A new track grew out of an old one, which then vanished into it."""
    for track_id, old in objects.tracks.items():
        new = objects.tracks.get(old.last_host)
        if not new or new.first_host != track_id or _label(new) != _label(old):
            continue
        if old.tail[-1].time - new.head[0].time <= settings.handover_seconds:
            objects.join(track_id, old.last_host)


def _join_fragments(objects: _Objects, settings: Settings) -> None:
    """A piece of a mask has its own id for a moment, and comes from and goes to one object."""
    for track_id, track in sorted(objects.tracks.items(), key=lambda item: item[1].weight):
        hosts: collections.Counter[int] = collections.Counter()
        for host, count in track.hosts.items():
            if objects.tracks[host].weight > track.weight:
                hosts[objects.of(host)] += count
        if hosts and track.seconds <= settings.fragment_seconds * track.appearances:
            ((host, count),) = hosts.most_common(1)
            if count >= settings.fragment_share * 2 * track.appearances:
                objects.join(track_id, host)


def _course(sightings: list[Sighting], at: int) -> Float[np.ndarray, "6"]:
    """The time, y, x and log size at one end of a track, and its speed in y and x."""
    values = np.array(sightings)
    offsets = values - values.mean(0)
    # A few sightings say little about a speed, so it is drawn towards 0.
    speed = offsets[:, 0] @ offsets[:, 1:3] / (offsets[:, 0] @ offsets[:, 0] + 0.005)
    return np.array([*values[at, :3], np.log(values[:, 3].max()), *speed])


def _gap_costs(
    end: Float[np.ndarray, "6"], starts: Float[np.ndarray, "N 6"], settings: Settings
) -> Float[np.ndarray, "N"]:
    """The best two of three guesses count: by the end's speed, each start's, and their mean."""
    gaps, size = starts[:, :1] - end[0], np.exp((starts[:, 3] + end[3]) / 2)
    misses = []
    for speed in end[None, 4:], starts[:, 4:], (end[4:] + starts[:, 4:]) / 2:
        way = speed * gaps
        reach = size * (settings.reach + settings.reach_growth * gaps[:, 0])
        reach += settings.speed_doubt * np.hypot(*way.T)
        misses.append(np.hypot(*(starts[:, 1:3] - end[1:3] - way).T) / reach)
    resizing = (starts[:, 3] - end[3]) / settings.size_change
    return np.mean(np.sort(misses, 0)[:2] ** 2, 0) + resizing**2 + gaps[:, 0] / settings.longest_gap


def _gap_pairs(
    objects: _Objects, groups: list[int], settings: Settings
) -> Iterator[tuple[float, int, int]]:
    """The cost of each likely pair of one that ends and one that starts soon after."""
    heads = {x: min(objects.summaries(x), key=lambda t: t.first_frame).head for x in groups}
    groups = sorted(groups, key=lambda group: heads[group][0].time)
    starts = np.array([_course(heads[group], 0) for group in groups])
    times = starts[:, 0].copy()
    for group in groups:
        end = _course(max(objects.summaries(group), key=lambda t: t.last_frame).tail, -1)
        first, last = times.searchsorted([end[0], end[0] + settings.longest_gap], "right")
        costs = _gap_costs(end, starts[first:last], settings)
        yield from ((costs[i], group, groups[first + i]) for i in np.flatnonzero(costs < 1))


def _join_gaps(objects: _Objects, settings: Settings) -> None:
    alike = collections.defaultdict(list)
    for group in objects.members:
        alike[objects.tracks[group].shot, objects.label(group)].append(group)
    pairs = [pair for groups in alike.values() for pair in _gap_pairs(objects, groups, settings)]
    ended, started = set(), set()
    for _, before, after in sorted(pairs):
        if before not in ended and after not in started:
            ended.add(before)
            started.add(after)
            objects.join(before, after)


def settle(survey: Survey, settings: Settings = Settings()) -> Settled:  # noqa: B008
    """Objects count from 1, in order of their first frames."""
    objects = _Objects(survey.tracks)
    for join in _join_handovers, _join_fragments, _join_gaps:
        join(objects, settings)
    # In a short video, even what is always there has little evidence.
    least = min(settings.flicker_evidence, 0.05 * survey.time)
    settled: dict[int, tuple[int, int]] = {}
    count = 0
    for group in sorted(
        objects.members, key=lambda x: min(t.first_frame for t in objects.summaries(x))
    ):
        is_object = sum(track.evidence for track in objects.summaries(group)) >= least
        count += is_object
        settled |= dict.fromkeys(objects.members[group], (count * is_object, objects.label(group)))
    return Settled(settled)
