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


class Painting(NamedTuple):
    """A `Panoptic` whose slots are runs in column-major order. Scoring needs no more."""

    size: Size
    ends: Integer[np.ndarray, "runs"]
    slots: Integer[np.ndarray, "runs"]
    classes: Int32[np.ndarray, "S"]
    track_ids: Int32[np.ndarray, "S"]
    scores: Float32[np.ndarray, "S"]

    def panoptic(self) -> Panoptic:
        """Without the slots that others have covered up."""
        used, slots = np.unique(np.append(0, self.slots), return_inverse=True)
        columns = slots[1:].astype(slot_dtype(len(used))).repeat(np.diff(self.ends, prepend=0))
        table = self.classes[used], self.track_ids[used], self.scores[used]
        return Panoptic(transposed(columns.reshape(self.size[::-1])), *table)


@dataclasses.dataclass(frozen=True, slots=True)
class PaintedFrame:
    """A frame's reader that can also give its runs."""

    paint: Callable[[], Painting]

    def __call__(self) -> Panoptic:
        return self.paint().panoptic()


def paint(layers: Sequence[Layer], size: Size, background: int) -> Painting:
    """From back to front. Layers of one class and track id are one segment."""
    scores = {(VOID, 0): 1.0, (background, 0): 1.0}
    scores |= {(layer.label, layer.track_id): layer.score for layer in layers}
    if len(scores) > MAX_SEGMENTS + 1:
        raise UserError(f"{len(scores) - 1} segments in one frame; the limit is {MAX_SEGMENTS}.")
    slot_of = {key: slot for slot, key in enumerate(scores)}
    # Between two neighbouring edges, no layer starts or ends.
    edges = np.concatenate([[0, size[0] * size[1]], *(x for layer in layers for x in layer.region)])
    edges.sort()
    edges = edges[np.append(True, edges[1:] != edges[:-1])]
    slots = np.full(len(edges) - 1, slot_of[background, 0])
    for layer in layers:
        first, last = edges.searchsorted(layer.region)
        if ((spans := last - first) != 1).any():
            first = np.arange(spans.sum()) + (last - spans.cumsum()).repeat(spans)
        slots[first] = slot_of[layer.label, layer.track_id]
    classes, track_ids = np.array(list(scores), np.int32).T
    return Painting(size, edges[1:], slots, classes, track_ids, np.float32([*scores.values()]))
