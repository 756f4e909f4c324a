"""Paints one frame's shapes, which may overlap, into segments that don't."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32, Integer

from vps_jax.errors import UserError
from vps_jax.formats.regions import Region, transposed
from vps_jax.structures import MAX_SEGMENTS, VOID, Panoptic, Size, slot_dtype


class Layer(NamedTuple):
    region: Region
    label: int
    track_id: int
    score: float
    depth: float


class Painting(NamedTuple):
    """A `Panoptic` whose slots are runs in column-major order. Some may be empty."""

    size: Size
    ends: Integer[np.ndarray, "runs"]
    slots: Integer[np.ndarray, "runs"]
    classes: Int32[np.ndarray, "S"]
    track_ids: Int32[np.ndarray, "S"]
    scores: Float32[np.ndarray, "S"]

    def panoptic(self) -> Panoptic:
        """Without the slots that others have covered up."""
        lengths = np.diff(self.ends, prepend=0)
        used = np.flatnonzero(np.bincount(np.append(0, self.slots[lengths > 0])))
        columns = used.searchsorted(self.slots).astype(slot_dtype(len(used))).repeat(lengths)
        table = self.classes[used], self.track_ids[used], self.scores[used]
        return Panoptic(transposed(columns.reshape(self.size[::-1])), *table)


@dataclasses.dataclass(frozen=True, slots=True)
class PaintedFrame:
    """A frame's reader that can also give its runs."""

    paint: Callable[[], Painting]

    def __call__(self) -> Panoptic:
        return self.paint().panoptic()


Runs = tuple[Integer[np.ndarray, "runs"], Integer[np.ndarray, "runs"]]  # Ends and slots.


def _side_by_side(layers: Sequence[Layer], slots: list[int], rest: int, pixels: int) -> Runs | None:
    """Their runs in order, with the `rest` between them. None if any overlap."""
    starts = np.concatenate([layer.region.starts for layer in layers])
    order = starts.argsort(kind="stable")
    ends, painted = np.full(2 * len(order) + 1, pixels), np.full(2 * len(order) + 1, rest)
    ends[:-1:2], ends[1::2] = starts[order], np.concatenate([x.region.ends for x in layers])[order]
    painted[1::2] = np.array(slots).repeat([len(layer.region.starts) for layer in layers])[order]
    return None if (ends[1:] < ends[:-1]).any() else (ends, painted)


def _stacked(layers: Sequence[Layer], slots: list[int], rest: int, pixels: int) -> Runs:
    """Within a depth, objects cover the others, surer ones the less sure, and small ones large."""

    def height(pair: tuple[Layer, int]) -> tuple[float, ...]:
        return pair[0].depth, bool(pair[0].track_id), pair[0].score, -pair[0].region.area

    # Between two neighbouring edges, no layer starts or ends.
    edges = np.sort(np.concatenate([[0, pixels], *(x for layer in layers for x in layer.region)]))
    edges = edges[np.append(True, edges[1:] != edges[:-1])]
    painted = np.full(len(edges) - 1, rest)
    for layer, slot in sorted(zip(layers, slots), key=height):
        first, last = edges.searchsorted(layer.region)
        spans = last - first
        painted[np.arange(spans.sum()) + (last - spans.cumsum()).repeat(spans)] = slot
    return edges[1:], painted


def paint(layers: Sequence[Layer], size: Size, background: int) -> Painting:
    """Layers of one class and track id are one segment."""
    scores = {(VOID, 0): 1.0, (background, 0): 1.0}
    scores |= {(layer.label, layer.track_id): layer.score for layer in layers}
    if len(scores) > MAX_SEGMENTS + 1:
        raise UserError(f"{len(scores) - 1} segments in one frame; the limit is {MAX_SEGMENTS}.")
    slot_of = {key: slot for slot, key in enumerate(scores)}
    slots = [slot_of[layer.label, layer.track_id] for layer in layers]
    scene = layers, slots, slot_of[background, 0], size[0] * size[1]
    runs = (_side_by_side(*scene) if layers else None) or _stacked(*scene)
    classes, track_ids = np.array(list(zip(*scores)), np.int32)
    return Painting(size, *runs, classes, track_ids, np.array([*scores.values()], np.float32))


def shared_runs(first: Painting, second: Painting) -> tuple[Integer[np.ndarray, "runs"], ...]:
    """The runs over which neither changes: the first's slots, the second's, and their lengths."""
    ends = np.concatenate([first.ends, second.ends])
    order = ends.argsort(kind="stable")
    is_first, lengths = order < len(first.ends), ends[order]
    lengths[1:] -= ends[order[:-1]]
    passed = is_first.cumsum() - is_first  # How many of the first's runs have ended.
    others = np.arange(len(order)) - passed
    return first.slots.take(passed, mode="clip"), second.slots.take(others, mode="clip"), lengths
