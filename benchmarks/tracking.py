"""Trackers on real motion and occlusion: on true masks, a Mask R-CNN's, and our own model's."""

import collections
import itertools
import json
import os
import pathlib
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import vps_jax
from benchmarks.kitti_masks import (
    DRIVES,
    RATE,
    as_result,
    damaged,
    read_mask_rcnn,
    read_truth,
    shuffled,
)
from benchmarks.peers import run_deeplab2
from benchmarks.timing import PeerMissing, median_seconds, peer_file, unless_missing
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.datasets.kitti_mots import LABELS
from vps_jax.formats.regions import segments_of
from vps_jax.inference.offline import Hindsight
from vps_jax.inference.track import track
from vps_jax.metrics import HOTA, STQ
from vps_jax.metrics.base import Overlaps, class_of, count_overlaps, id_of
from vps_jax.structures import LabelSpace, Panoptic

_STEPS = {"all frames": 1, "every third frame": 3}
_MASK_RCNN_DRIVES = {"tuned": ("0000",), "unseen": ("0003", "0012")}
_LONE = 1 << 20  # The ids of objects that are on no track start here.

Ids = list[dict[int, int]]  # For each frame: new track ids by old ones. 0 drops the object.


class Video(NamedTuple):
    truth: list[Panoptic]
    tracked: dict[str, list[Panoptic]]  # By tracker. Those of `iou` stand for the masks too.


def association(names: Sequence[str], drives: Iterable[str]) -> dict[str, float]:
    """AQ of each tracker on true masks, in each condition."""
    metrics: dict[str, STQ] = collections.defaultdict(lambda: STQ(LABELS))
    for drive in drives:
        truth, rng = list(map(as_result, read_truth(drive))), np.random.default_rng(int(drive))
        clean = [shuffled(frame, rng) for frame in truth]
        conditions = {name: (clean, step) for name, step in _STEPS.items()}
        conditions["damaged"] = [shuffled(damaged(frame, rng), rng) for frame in truth], 1
        for name, (condition, (frames, step)) in itertools.product(names, conditions.items()):
            results = track(frames[::step], tracker=name, rate=RATE / step)
            for true, found in zip(truth[::step], results):
                metrics[f"{name}, {condition}"].update(true, found, drive)
    return {key: metric.result()["aq"] for key, metric in metrics.items()}


def _hota(labels: LabelSpace, videos: list[list[Overlaps]], ids: Sequence[Ids] = ()) -> float:
    metric = HOTA(labels)
    for number, frames in enumerate(videos):
        for time, frame in enumerate(frames):
            if ids:
                new = [ids[number][time].get(old, 0) for old in id_of(frame.prediction).tolist()]
                frame = frame._replace(prediction=class_of(frame.prediction) << 32 | new)
            metric.add(frame, number)
    return metric.result()["hota"]


def _best_ids(frames: list[Overlaps]) -> Ids:
    """Each true object's id goes to the mask that fits it best. Other masks stay alone."""
    lone, ids = itertools.count(_LONE), []
    for truth, masks, area, _ in frames:
        union = [area[(truth == x) | (masks == y)].sum() for x, y in zip(truth, masks)]
        found: dict[int, int] = {}
        taken = set()
        for i in np.argsort(-area / union):
            fits = id_of(truth[i]) and id_of(masks[i]) and class_of(truth[i]) == class_of(masks[i])
            if fits and truth[i] not in taken and int(id_of(masks[i])) not in found:
                found[int(id_of(masks[i]))] = int(id_of(truth[i]))
                taken.add(truth[i])
        ids.append({old: found.get(old) or next(lone) for old in id_of(masks).tolist() if old})
    return ids


def _peers(videos: list[list[Panoptic]], rate: float) -> Iterator[tuple[str, list[Ids]]]:
    """Each of their settings twice: the boxes that they leave out are dropped, or stay alone."""
    if "TRACKERS_PYTHON" not in os.environ:
        raise PeerMissing("set TRACKERS_PYTHON to a Python that has trackers")
    objects = [
        [[x for x in segments_of(frame) if x.track_id] for frame in video] for video in videos
    ]

    def row(segment: Any) -> list[float]:
        left, top, width, height = segment.box()
        return [left, top, left + width, top + height, segment.score, segment.label]

    job = {"rate": rate, "videos": [[[*map(row, frame)] for frame in video] for video in objects]}
    command = (
        os.environ["TRACKERS_PYTHON"],
        pathlib.Path(__file__).parent / "peers/trackers_side.py",
    )
    for name, runs in json.loads(
        subprocess.check_output(command, input=json.dumps(job).encode())
    ).items():
        for run, lone in itertools.product(runs, (itertools.repeat(0), itertools.count(_LONE))):
            yield (
                name,
                [
                    [
                        {x.track_id: n + 1 or next(lone) for x, n in zip(*frame)}
                        for frame in zip(*video)
                    ]
                    for video in zip(objects, run)
                ],
            )


def compare_trackers(labels: LabelSpace, videos: list[Video], rate: float) -> dict[str, float]:
    """HOTA of ours, of the best possible ids, and of each peer at its best on these videos."""
    counted = {
        name: [list(map(count_overlaps, x.truth, x.tracked[name])) for x in videos]
        for name in videos[0].tracked
    }
    scores = {name: _hota(labels, overlaps) for name, overlaps in counted.items()}
    scores["best ids"] = _hota(labels, counted["iou"], list(map(_best_ids, counted["iou"])))
    for name, ids in _peers([video.tracked["iou"] for video in videos], rate):
        scores[name] = max(scores.get(name, 0), _hota(labels, counted["iou"], ids))
    return scores


def _mask_rcnn_videos(drives: Iterable[str], step: int) -> Iterator[Video]:
    for drive in drives:
        masks = read_mask_rcnn(drive, truth := list(read_truth(drive)))[::step]
        tracked = {x: list(track(masks, tracker=x, rate=RATE / step)) for x in ("memory", "iou")}
        yield Video(
            truth[::step], tracked | {"offline": list(track(masks, rate=RATE / step, offline=True))}
        )


def on_mask_rcnn() -> Iterator[tuple[str, dict[str, float]]]:
    for (part, drives), (condition, step) in itertools.product(
        _MASK_RCNN_DRIVES.items(), _STEPS.items()
    ):
        videos = list(_mask_rcnn_videos(drives, step))
        yield f"Mask R-CNN, {part}, {condition}", compare_trackers(LABELS, videos, RATE / step)


def on_our_model() -> Iterator[tuple[str, dict[str, float]]]:
    """On the videos of KITTI-STEP's val split."""
    predictor = vps_jax.load(peer_file("KITTI_MODEL", "model.safetensors").parent)
    if "KITTI_STEP" not in os.environ:
        raise PeerMissing("set KITTI_STEP to that data set's folder")
    labels, sequences = get_dataset("kitti_step").open(Source(os.environ["KITTI_STEP"]), "val")
    for condition, step in _STEPS.items():
        videos = []
        for frames in (sequence.frames[::step] for sequence in sequences if sequence.frames[1:]):
            tracked: dict[str, list[Panoptic]] = {"memory": [], "iou": [], "flow": []}
            images, hindsight = (frame.read_image() for frame in frames), Hindsight()
            for result in predictor.results(images, list(tracked), rate=RATE / step):
                hindsight.add(result.tracked["memory"], result.frame, step / RATE)
                for name, panoptic in result.tracked.items():
                    tracked[name].append(panoptic)
            truth = [frame.label() for frame in frames if frame.label]
            videos.append(Video(truth, tracked | {"offline": list(hindsight.results())}))
        yield f"our model, {condition}", compare_trackers(labels, videos, RATE / step)


def tracking() -> dict[str, Any]:
    """Seconds a frame beside DeepLab2's IoU tracker, AQ on true masks, and HOTA on models'."""
    rng = np.random.default_rng(0)
    frames = [shuffled(as_result(frame), rng) for frame in read_truth("0001")]
    maps = np.stack([frame.semantic * 10_000 + frame.instance for frame in frames])
    peer = unless_missing(lambda: float(run_deeplab2("track", maps=maps)["seconds"]) / len(maps))
    (ours,) = median_seconds(lambda: collections.deque(track(frames), 0), rounds=3)
    results = {"ours": ours / len(frames), **peer()}
    for part, drives in DRIVES.items():
        results |= {
            f"AQ, {part}, {k}": x for k, x in association(("memory", "iou"), drives).items()
        }
    for rows in on_mask_rcnn, on_our_model:
        try:
            results |= {f"HOTA, {row}, {k}": x for row, scores in rows() for k, x in scores.items()}
        except PeerMissing as reason:
            results[f"skipped {rows.__name__}"] = str(reason)
    return results
