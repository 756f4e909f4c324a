"""Scores a predictor on a split, through the same stream that users run."""

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from vps_jax.cameras.stitching import STITCHINGS, Stitcher
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Split, by_scene, rig_of
from vps_jax.display.overlays import overlay_at_width, tile
from vps_jax.errors import UserError, about
from vps_jax.inference.predictor import Predictor, Result
from vps_jax.io.scaling import resize_image
from vps_jax.metrics import Scorer
from vps_jax.runtime import hosts
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import LabelSpace, Panoptic

_EXAMPLES = 6
_EXAMPLE_WIDTH = 512


class View(NamedTuple):
    """What is known of one camera at one moment."""

    image: np.ndarray
    truth: Panoptic | None
    flow: np.ndarray | None
    coverage: np.ndarray | None


class Variant(NamedTuple):
    """One way to give ids to the network's results."""

    tracker: str
    stitching: str | None = None  # For several cameras.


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


def at_model_spacing(
    predictor: Predictor, dataset: Dataset, sequences: list[FrameSequence]
) -> tuple[list[FrameSequence], int]:
    """Frames as far apart as in training, and their stride. All, if that would miss scored ones."""
    stride = max(1, predictor.saved.frame_step // dataset.spacing)
    thinned = []
    for sequence in sequences:
        phases = {index % stride for index, frame in enumerate(sequence.frames) if frame.scored}
        if len(phases) > 1:
            return sequences, 1
        thinned.append(sequence._replace(frames=sequence.frames[min(phases, default=0) :: stride]))
    return thinned, stride


def _read(frame: Frame) -> View:
    image = frame.read_image()
    flow = frame.flow() if frame.flow else None
    truth = frame.scored_label() if frame.scored_label else frame.read_label(image)
    return View(image, truth, flow, frame.read_coverage())


def _side_by_side(frame: np.ndarray, results: list[Panoptic], labels: LabelSpace) -> np.ndarray:
    pictures = [overlay_at_width(frame, result, labels, _EXAMPLE_WIDTH) for result in results]
    return tile([resize_image(frame, pictures[0].shape[:2]), *pictures], columns=3)


class _Tally:
    """The counts of some scenes. The first variant is the model's own."""

    def __init__(self, dataset: Dataset, labels: LabelSpace, variants: Iterable[Variant]) -> None:
        self.scorers = {variant: Scorer(labels, dataset.protocol) for variant in variants}
        self.examples: dict[str, np.ndarray] = {}
        self.flow_errors = np.zeros(3)  # Sums of the model's error, zero flow's, and 1.

    def merge(self, other: _Tally) -> _Tally:
        for variant, scorer in self.scorers.items():
            scorer.merge(other.scorers[variant])
        self.examples |= other.examples
        self.flow_errors += other.flow_errors
        return self


def _run_scene(
    predictor: Predictor, cameras: list[FrameSequence], variants: list[Variant], rate: float
) -> Iterator[tuple[FrameSequence, Frame, View, Result, list[Panoptic]]]:
    """Each frame of each camera, with the prediction of each variant."""
    moments = list(zip(*(camera.frames for camera in cameras), strict=True))
    stitchers = [Stitcher(variant.stitching, rig_of(cameras)) for variant in variants]
    waiting: collections.deque[list[View]] = collections.deque()

    def images() -> Iterator[list[np.ndarray]]:
        for views in thread_map(lambda frames: [*map(_read, frames)], moments):
            waiting.append(views)
            yield [view.image for view in views]

    trackers, flow = [variant.tracker for variant in variants], any(m[0].flow for m in moments)
    stream = predictor.rig_results(images(), trackers=trackers, flow=flow, rate=rate)
    for frames, results in zip(moments, stream, strict=True):
        predictions = [[result.tracked[name] for result in results] for name in trackers]
        if len(cameras) > 1:
            predictions = [stitcher.step(views) for stitcher, views in zip(stitchers, predictions)]
        yield from zip(cameras, frames, waiting.popleft(), results, map(list, zip(*predictions)))


def _variants(
    predictor: Predictor, cameras: list[FrameSequence], stitching: str | None, others: Iterable[str]
) -> dict[str, Variant]:
    """By the name of its row. With other trackers come the other ways of stitching too."""
    trackers, rig = list(dict.fromkeys([predictor.tracker, *others])), rig_of(cameras)
    if len(cameras) == 1:
        return {name: Variant(name) for name in trackers}
    chosen = Stitcher(stitching, rig).method
    variants = {name: Variant(name, chosen) for name in trackers}
    for method in STITCHINGS if others else ():
        if method != chosen and (rig or method != "projection"):
            variants[f"{trackers[0]}, stitching: {method}"] = Variant(trackers[0], method)
    return variants


def evaluate(
    predictor: Predictor,
    dataset: Dataset,
    split: Split,
    other_trackers: Collection[str] = (),
    on_prediction: Callable[[str, str, Panoptic], None] | None = None,
    stitching: str | None = None,
) -> Evaluation:
    """Runs every frame at the model's frame spacing, and scores the labelled ones.

    Whole scenes are spread over the hosts and their devices, and every host gets all the scores,
    which are empty if no frame has a label. `other_trackers` are scored beside the predictor's
    own. `on_prediction` gets each result that the benchmark asks for, in order, from one device.
    """
    sequences, stride = at_model_spacing(predictor, dataset, split.sequences)
    scenes = by_scene(sequences)
    named = _variants(predictor, scenes[0] if scenes else [], stitching, other_trackers)
    variants = list(named.values())
    labelled = [f"{s.name}/{frame.name}" for s in sequences for frame in s.frames if frame.label]
    shown = labelled[len(labelled) // _EXAMPLES // 2 :: -(-len(labelled) // _EXAMPLES) or 1]

    ours = scenes[jax.process_index() :: jax.process_count()]
    devices = jax.local_devices()[: 1 if on_prediction else max(1, len(ours))]
    total = sum(len(camera.frames) for cameras in ours for camera in cameras)
    bar = progress(None, "evaluate", total=total, leave=False, disable=not hosts.is_lead())
    stopped = threading.Event()

    def work(number: int) -> _Tally:
        tally, local = _Tally(dataset, split.labels, variants), predictor.on(devices[number])
        share, rate = ours[number :: len(devices)], dataset.rate / stride
        steps = (step for cameras in share for step in _run_scene(local, cameras, variants, rate))
        for camera, frame, view, result, predictions in steps:
            if stopped.is_set():
                break
            bar.update()
            with about(name := f"{camera.name}/{frame.name}"):
                if on_prediction and frame.scored:
                    on_prediction(camera.name, frame.name, predictions[0])
                if view.truth is None:
                    continue
                for scorer, prediction in zip(tally.scorers.values(), predictions):
                    scorer.update(view.truth, prediction, camera.name, camera.scene, view.coverage)
            if view.flow is not None and result.flow is not None and stride == 1:
                errors = [
                    np.linalg.norm(x, axis=-1).mean() for x in (result.flow - view.flow, view.flow)
                ]
                tally.flow_errors += [*errors, 1]
            if name in shown:
                pair = [view.truth, predictions[0]]
                tally.examples[name] = _side_by_side(view.image, pair, split.labels)
        return tally

    with bar, ThreadPoolExecutor(len(devices)) as pool:
        try:
            local_tally = functools.reduce(_Tally.merge, pool.map(work, range(len(devices))))
        finally:
            stopped.set()
    tally = functools.reduce(_Tally.merge, hosts.gather(local_tally))
    if not labelled:
        return Evaluation({}, {})

    results = {name: tally.scorers[variant].result() for name, variant in named.items()}
    scores = dict(results[predictor.tracker])
    if dataset.protocol.windows:
        scores["frame_step"] = stride * dataset.spacing
        scores["trackers"] = {
            name: {key: value for key, value in row.items() if key != "per_class"}
            for name, row in results.items()
        }
    views = getattr(predictor.saved.settings, "views", None)
    if views and (views.flip or views.scales):
        scores["views"] = views.to_dict()
    if variants[0].stitching:
        scores["stitching"] = variants[0].stitching
    if tally.flow_errors[2]:
        scores["flow_error"], scores["zero_flow_error"] = (
            tally.flow_errors[:2] / tally.flow_errors[2]
        ).tolist()
    return Evaluation(scores, {name: tally.examples[name] for name in shown})
