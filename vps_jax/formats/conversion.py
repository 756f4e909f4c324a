"""Writes labels or results in another format, and counts what that format can't hold."""

import collections
import itertools
import json
import pathlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from vps_jax.errors import about
from vps_jax.formats import get_format
from vps_jax.formats.base import Destination, Holds, Origin, Writer
from vps_jax.formats.categories import background_class, coco_categories
from vps_jax.formats.label_sets import LabelSet, by_split
from vps_jax.formats.pairing import Key, by_sequence, frame_numbers
from vps_jax.io.files import natural_key, write_atomically
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import VOID, LabelSpace, Panoptic

_LOSSES = {
    "stuff": "stuff, which is left as background",
    "void": "regions to ignore, which become background",
    "crowds": "crowds, which become regions to ignore",
    "scores": "scores",
    "shared_ids": "one id in two classes, so some objects have new ids",
    "names": "frames' names, so they are numbered",
    "gaps": "unlabelled frames among labelled ones, which become frames without objects",
}


def write_all(writer: Writer, frames: Iterable[tuple[Key, Panoptic]], title: str) -> None:
    """Writes on other threads, and then finishes."""

    def write(item: tuple[Key, Panoptic]) -> None:
        with about("/".join(dict.fromkeys(item[0]))):
            writer.write(*item[0], item[1])

    written = thread_map(write, frames, threads=0 if writer.thread_safe else 1)
    for _ in progress(written, title, len(writer.destination.frames), leave=False):
        pass
    writer.finish()


class _DistinctIds:
    """Keeps each object's id, unless an object of another class in its sequence has had it."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, int], int] = {}
        self._taken: set[int] = set()
        self._free = itertools.filterfalse(self._taken.__contains__, itertools.count(1))

    def of(self, panoptic: Panoptic) -> np.ndarray:
        pairs = list(zip(panoptic.classes.tolist(), panoptic.track_ids.tolist()))
        new = [pair for pair in dict.fromkeys(pairs) if pair[1] and pair not in self._ids]
        for keeps_id in True, False:
            for pair in new:
                if pair not in self._ids and not (keeps_id and pair[1] in self._taken):
                    self._ids[pair] = pair[1] if keeps_id else next(self._free)
                    self._taken.add(self._ids[pair])
        return np.array([self._ids.get(pair, 0) for pair in pairs], np.int32)


def _fitted(
    frames: Iterable[tuple[Key, Panoptic]],
    labels: LabelSpace,
    holds: Holds,
    lost: collections.Counter[str],
) -> Iterator[tuple[Key, Panoptic]]:
    """With ids that the format can hold. Counts the frames that lose something."""
    background = background_class(labels)
    for _, sequence in itertools.groupby(frames, lambda item: item[0][0]):
        distinct = _DistinctIds()
        for key, panoptic in sequence:
            is_thing, is_void = labels.thing_table[panoptic.classes], panoptic.classes == VOID
            panoptic = panoptic._replace(track_ids=panoptic.track_ids * is_thing)
            ids = panoptic.track_ids if holds.shared_ids else distinct.of(panoptic)
            has = {
                "stuff": (~is_thing & ~is_void & (panoptic.classes != background)).any(),
                "void": not holds.void and is_void[panoptic.slots].any(),
                "crowds": (is_thing & (ids == 0)).any(),
                "scores": (panoptic.scores != 1).any(),
                "shared_ids": (ids != panoptic.track_ids).any(),
            }
            lost.update(name for name, there in has.items() if there and not getattr(holds, name))
            yield key, panoptic._replace(track_ids=ids)


def _count_lost_names(
    keys: Iterable[Key], origins: Mapping[Key, Origin], lost: collections.Counter[str]
) -> None:
    for sequence, names in by_sequence(keys).items():
        numbers = frame_numbers(names, [origins[sequence, x].position for x in names], "names")
        lost["names"] += sum(name != f"{number:06}" for name, number in zip(names, numbers))
        lost["gaps"] += max(numbers) - min(numbers) + 1 - len(numbers)


def convert(label_set: LabelSet, folder: pathlib.Path, name: str) -> list[str]:
    """Each split gets a folder of its name. Returns a sentence for each thing that was lost."""
    (labels, masks, _), target = label_set, get_format(name)
    lost: collections.Counter[str] = collections.Counter()
    for split, old_keys in by_split(label_set).items():
        keys = sorted(old_keys, key=lambda key: (natural_key(key[0]), key[0]))
        origins = {key: masks.origins.get(old_keys[key], Origin()) for key in keys}
        if not target.holds.names:
            _count_lost_names(keys, origins, lost)
        frames = zip(
            keys, thread_map(lambda read: read(), [masks.frames[old_keys[key]] for key in keys])
        )
        writer = target.writer(
            Destination(folder / split, labels, frames=keys, origins=origins, is_truth=True)
        )
        write_all(writer, _fitted(frames, labels, target.holds, lost), "convert")
    write_atomically(folder / "classes.json", json.dumps(coco_categories(labels), indent=1))
    return [
        f"{name} can't hold {_LOSSES[what]} ({count} frames)." for what, count in (+lost).items()
    ]
