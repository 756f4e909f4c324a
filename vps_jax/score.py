"""Scores prediction files against a split's labels."""

from typing import Any

from tqdm import tqdm

from vps_jax.datasets.base import Dataset, Frame, Split
from vps_jax.datasets.predictions import read_predictions
from vps_jax.errors import UserError, about
from vps_jax.metrics import Scorer
from vps_jax.metrics.base import Overlaps, count_overlaps
from vps_jax.parallel import thread_map


def score(dataset: Dataset, split: Split, path: str, format_spec: str = "") -> dict[str, Any]:
    """Frames are decoded and counted on every core, a few at a time."""
    frames = [(s.name, frame) for s in split.sequences for frame in s.frames if frame.label]
    if not frames:
        raise UserError(f"this split of {dataset.name} has no labels to score against.")
    predictions = read_predictions(path, dataset, split, format_spec)
    scorer = Scorer(split.labels, dataset.protocol, predictions.ids_span_classes)

    def count(item: tuple[str, Frame]) -> Overlaps:
        sequence, frame = item
        assert frame.label
        truth, prediction = frame.label(), predictions.frames[sequence, frame.name]()
        with about(f"{sequence}/{frame.name}"):
            return count_overlaps(truth, prediction)

    counted = tqdm(thread_map(count, frames), "score", len(frames), leave=False)
    for (sequence, _), overlaps in zip(frames, counted, strict=True):
        scorer.add(overlaps, sequence)
    return {"format": predictions.format, **scorer.result()}
