"""Scores prediction files against a split's labels."""

from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from vps_jax.datasets.base import Dataset, Frame, Sequence, Split
from vps_jax.datasets.predictions import Predictions, read_predictions
from vps_jax.errors import about
from vps_jax.metrics import Scorer
from vps_jax.metrics.base import Overlaps, count_overlaps
from vps_jax.parallel import thread_map


def count_frames(
    dataset: Dataset, split: Split, predictions: Predictions
) -> Iterator[tuple[Sequence, Frame, Overlaps]]:
    """Each labelled frame in order. They are decoded and counted on every core, a few at a time."""

    def count(item: tuple[Sequence, Frame]) -> tuple[Sequence, Frame, Overlaps]:
        sequence, frame = item
        assert frame.label
        truth, prediction = frame.label(), predictions.frames[sequence.name, frame.name]()
        with about(f"{sequence.name}/{frame.name}"):
            return sequence, frame, count_overlaps(truth, prediction, frame.read_coverage())

    frames = [(s, frame) for s in split.sequences for frame in s.frames if frame.label]
    yield from tqdm(thread_map(count, frames), f"score {dataset.name}", len(frames), leave=False)


def score(dataset: Dataset, split: Split, path: str, format_spec: str = "") -> dict[str, Any]:
    predictions = read_predictions(path, dataset, split, format_spec)
    scorer = Scorer(split.labels, dataset.protocol, predictions.ids_span_classes)
    for sequence, _, overlaps in count_frames(dataset, split, predictions):
        scorer.add(overlaps, sequence.name, sequence.scene)
    return {"format": predictions.format, **scorer.result()}
