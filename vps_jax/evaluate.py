"""Scores a predictor on a split, through the same stream that users run."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from vps_jax.datasets.base import Dataset, Frame, Sequence, Split
from vps_jax.errors import UserError, about
from vps_jax.metrics import Scorer
from vps_jax.ops.frames import resize_image
from vps_jax.parallel import thread_map
from vps_jax.predict import Predictor, Result
from vps_jax.structures import LabelSpace, Panoptic
from vps_jax.visualize import overlay_at_width, tile

_EXAMPLES = 6
_EXAMPLE_WIDTH = 512


class Step(NamedTuple):
    """One frame of an evaluation."""

    sequence: Sequence
    frame: Frame
    truth: Panoptic | None
    true_flow: np.ndarray | None
    result: Result


@dataclasses.dataclass
class Evaluation:
    scores: dict[str, Any]
    examples: dict[str, np.ndarray]  # Frame, truth and prediction side by side, by frame name.


def check_fair(predictor: Predictor, dataset: Dataset, split: Split, split_name: str) -> None:
    """Refuses a score that would mean nothing."""
    if not predictor.labels.same_classes(split.labels):
        raise UserError(
            f"the model's classes, or which of them are things, differ from those of "
            f"{dataset.name}. It was trained on {predictor.saved.dataset or 'other data'}."
        )
    seen = {"cityscapes_vps", "cityscapes_dvps"} & {*predictor.saved.trained_on}
    if seen and (dataset.name, split_name) == ("cityscapes", "val"):
        raise UserError(
            f"the model has trained on {seen.pop()}, whose clips come from Cityscapes val. "
            "Score the run's stage1 folder there instead."
        )


def _at_stride(sequences: list[Sequence], stride: int) -> tuple[list[Sequence], int]:
    """Every `stride`-th frame, if the scored frames fall on those; otherwise every frame."""
    thinned = []
    for sequence in sequences:
        phases = {index % stride for index, frame in enumerate(sequence.frames) if frame.scored}
        if len(phases) > 1:
            return sequences, 1
        thinned.append(sequence._replace(frames=sequence.frames[min(phases, default=0) :: stride]))
    return thinned, stride


def _read(frame: Frame) -> tuple[np.ndarray, Panoptic | None, np.ndarray | None]:
    image = frame.read_image()
    return image, frame.read_label(image), frame.flow() if frame.flow else None


def _run(
    predictor: Predictor, sequences: list[Sequence], trackers: list[str], rate: float
) -> Iterator[Step]:
    loaded = thread_map(_read, (frame for sequence in sequences for frame in sequence.frames))
    answers: collections.deque[tuple[Panoptic | None, np.ndarray | None]] = collections.deque()

    def images(count: int) -> Iterator[np.ndarray]:
        for image, truth, true_flow in itertools.islice(loaded, count):
            answers.append((truth, true_flow))
            yield image

    for sequence in sequences:
        has_flow = any(frame.flow for frame in sequence.frames)
        results = predictor.results(
            images(len(sequence.frames)), trackers, flow=has_flow, rate=rate
        )
        for frame, result in zip(sequence.frames, results):
            yield Step(sequence, frame, *answers.popleft(), result)


def _side_by_side(frame: np.ndarray, results: list[Panoptic], labels: LabelSpace) -> np.ndarray:
    pictures = [overlay_at_width(frame, result, labels, _EXAMPLE_WIDTH) for result in results]
    return tile([resize_image(frame, pictures[0].shape[:2]), *pictures], columns=3)


def evaluate(
    predictor: Predictor,
    dataset: Dataset,
    split: Split,
    other_trackers: tuple[str, ...] = (),
    on_prediction: Callable[[str, str, Panoptic], None] | None = None,
) -> Evaluation:
    """Runs every frame at the model's frame spacing, and scores the labelled ones.

    `other_trackers` are scored beside the predictor's own. `on_prediction` gets each result that
    the benchmark asks for. The scores are empty if no frame has a label.
    """
    wanted_stride = max(1, predictor.saved.frame_step // dataset.spacing)
    sequences, stride = _at_stride(split.sequences, wanted_stride)
    trackers = list(dict.fromkeys([predictor.tracker, *other_trackers]))
    scorers = {name: Scorer(split.labels, dataset.protocol) for name in trackers}
    labelled = [(s.name, frame.name) for s in sequences for frame in s.frames if frame.label]
    shown = set(labelled[len(labelled) // _EXAMPLES // 2 :: -(-len(labelled) // _EXAMPLES) or 1])
    examples, flow_errors = {}, []

    total = sum(len(sequence.frames) for sequence in sequences)
    for step in tqdm(
        _run(predictor, sequences, trackers, dataset.rate / stride), "evaluate", total, leave=False
    ):
        result, name = step.result, f"{step.sequence.name}/{step.frame.name}"
        prediction = result.tracked[predictor.tracker]
        with about(name):
            if on_prediction and step.frame.scored:
                on_prediction(step.sequence.name, step.frame.name, prediction)
            if step.truth is None:
                continue
            for tracker, scorer in scorers.items():
                scorer.update(step.truth, result.tracked[tracker], step.sequence.name)
        if step.true_flow is not None and result.flow is not None and stride == 1:
            errors = (result.flow - step.true_flow, step.true_flow)
            flow_errors.append([np.linalg.norm(error, axis=-1).mean() for error in errors])
        if (step.sequence.name, step.frame.name) in shown:
            examples[name] = _side_by_side(result.frame, [step.truth, prediction], split.labels)

    if not labelled:
        return Evaluation({}, {})
    by_tracker = {name: scorer.result() for name, scorer in scorers.items()}
    scores = dict(by_tracker[predictor.tracker])
    if dataset.protocol.windows:
        scores["frame_step"] = stride * dataset.spacing
        scores["trackers"] = {
            name: {key: value for key, value in results.items() if key != "per_class"}
            for name, results in by_tracker.items()
        }
    if flow_errors:
        scores["flow_error"], scores["zero_flow_error"] = np.mean(flow_errors, 0).tolist()
    return Evaluation(scores, examples)
