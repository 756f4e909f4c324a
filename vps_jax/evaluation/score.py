"""Scores prediction files against a split's labels."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Split, read_predictions
from vps_jax.errors import about
from vps_jax.formats import Masks
from vps_jax.formats.base import Reader
from vps_jax.formats.categories import background_class
from vps_jax.formats.painting import PaintedFrame, Painting, paint, shared_runs
from vps_jax.formats.pairing import in_order
from vps_jax.metrics import Scorer
from vps_jax.metrics.base import Overlaps, count_overlaps, overlaps_of_runs, segment_keys
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import Panoptic


def _overlaps(truth: Panoptic | Painting, read: Reader, coverage: np.ndarray | None) -> Overlaps:
    """Where both sides are run lengths, no pixel is painted."""
    if isinstance(truth, Painting) and isinstance(read, PaintedFrame):
        prediction = read.paint()
        if prediction.size == truth.size:
            *slots, lengths = shared_runs(truth, prediction)
            keys = [segment_keys(x.classes, x.track_ids) for x in (truth, prediction)]
            return overlaps_of_runs(slots[0], slots[1], lengths, keys[0], keys[1])
    return count_overlaps(
        truth.panoptic() if isinstance(truth, Painting) else truth, read(), coverage
    )


def _trailing_frames(split: Split, runs: Mapping[str, Masks]) -> list[tuple[FrameSequence, Frame]]:
    """Predicted frames past the last that an open-ended truth lists. They are all background."""
    sequences = {sequence.name: sequence for sequence in split.sequences}
    known = {(s.name, frame.name) for s in split.sequences for frame in s.frames}
    extra = {
        key: read for run in runs.values() for key, read in run.frames.items() if key not in known
    }

    def blank(read: Reader) -> Panoptic:
        height, width = read().slots.shape
        return paint([], (height, width), background_class(split.labels)).panoptic()

    return [
        (sequences[key[0]], Frame(key[1], None, functools.partial(blank, extra[key])))
        for key in in_order(extra)
    ]


def count_frames(
    dataset: Dataset, split: Split, runs: Mapping[str, Masks]
) -> Iterator[tuple[FrameSequence, list[Overlaps]]]:
    """Each labelled frame in order, against every run. Pictures are decoded on every core."""

    def count(item: tuple[FrameSequence, Frame]) -> tuple[FrameSequence, list[Overlaps]]:
        sequence, frame = item
        label = frame.scored_label or frame.label
        assert label
        truth = label.paint() if isinstance(label, PaintedFrame) else label()
        coverage, overlaps = frame.read_coverage(), []
        for name, predictions in runs.items():
            with (
                about(name) if name else contextlib.nullcontext(),
                about(f"{sequence.name}/{frame.name}"),
            ):
                read = predictions.frames.get((sequence.name, frame.name), label)
                overlaps.append(_overlaps(truth, read, coverage))
        return sequence, overlaps

    frames = [(s, frame) for s in split.sequences for frame in s.frames if frame.label]
    readers = frames[0][1].label, *(next(iter(run.frames.values())) for run in runs.values())
    frames += _trailing_frames(split, runs)
    # Run lengths take many small steps, in which threads only wait for each other.
    are_runs = all(isinstance(read, PaintedFrame) for read in readers)
    counted = map(count, frames) if are_runs else thread_map(count, frames)
    yield from progress(counted, f"score {dataset.name}", len(frames), leave=False)


def score(dataset: Dataset, split: Split, path: str, format_spec: str = "") -> dict[str, Any]:
    predictions = read_predictions(path, dataset, split, format_spec)
    scorer = Scorer(split.labels, dataset.protocol, predictions.ids_span_classes)
    for sequence, (overlaps,) in count_frames(dataset, split, {"": predictions}):
        scorer.add(overlaps, sequence.name, sequence.scene)
    return {"format": predictions.format_spec, **scorer.result()}
