"""Scores prediction files against a split's labels."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Split, read_predictions
from vps_jax.errors import about
from vps_jax.formats import Masks
from vps_jax.metrics import Scorer
from vps_jax.metrics.base import Overlaps, count_overlaps
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map


def count_frames(
    dataset: Dataset, split: Split, runs: Mapping[str, Masks]
) -> Iterator[tuple[FrameSequence, list[Overlaps]]]:
    """Each labelled frame in order, against every run. They are decoded on every core."""

    def count(item: tuple[FrameSequence, Frame]) -> tuple[FrameSequence, list[Overlaps]]:
        sequence, frame = item
        assert frame.label
        truth, coverage, overlaps = frame.label(), frame.read_coverage(), []
        for name, predictions in runs.items():
            with about(name) if name else contextlib.nullcontext():
                prediction = predictions.frames[sequence.name, frame.name]()
                with about(f"{sequence.name}/{frame.name}"):
                    overlaps.append(count_overlaps(truth, prediction, coverage))
        return sequence, overlaps

    frames = [(s, frame) for s in split.sequences for frame in s.frames if frame.label]
    yield from progress(
        thread_map(count, frames), f"score {dataset.name}", len(frames), leave=False
    )


def score(dataset: Dataset, split: Split, path: str, format_spec: str = "") -> dict[str, Any]:
    predictions = read_predictions(path, dataset, split, format_spec)
    scorer = Scorer(split.labels, dataset.protocol, predictions.ids_span_classes)
    for sequence, (overlaps,) in count_frames(dataset, split, {"": predictions}):
        scorer.add(overlaps, sequence.name, sequence.scene)
    return {"format": predictions.format_spec, **scorer.result()}
