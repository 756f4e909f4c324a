"""The end of a run: its scores, its report and a video."""

import contextlib
import itertools
import json
import pathlib
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from vps_jax.cameras.panorama import panorama
from vps_jax.datasets.base import Split, by_scene, rig_of
from vps_jax.display.overlays import overlay_at_width
from vps_jax.display.tables import summary
from vps_jax.evaluation.evaluate import evaluate
from vps_jax.inference.predictor import Predictor
from vps_jax.io.files import write_atomically
from vps_jax.io.video_writer import VideoWriter
from vps_jax.runtime import hosts
from vps_jax.training.plan import Plan
from vps_jax.training.report import render_report

_PREVIEW_FRAMES = 96
_PREVIEW_WIDTH = 768
_NO_SCORE = (
    "There is no score: the labels have no val split, and config.data.holdout kept no frame of "
    "train back. Add a val split, or raise that share."
)


def write_results(
    predictor: Predictor, plan: Plan, history: list[dict[str, Any]], workdir: pathlib.Path
) -> dict[str, Any]:
    """Scores the model on val or, without one, on the held-out clips. metrics.json comes last."""
    stage = plan.stages[-1]
    split = plan.val or stage.held_out
    split_name = "val" if plan.val else "clips held out of train"
    evaluation = evaluate(predictor, stage.dataset, split, other_trackers=predictor.trackers)
    scores = {"dataset": stage.dataset.name, "split": split_name, **evaluation.scores}
    if not hosts.is_lead():
        return scores

    title = f"{workdir.resolve().name} on {stage.dataset.name}, {split_name}"
    report = render_report(title, evaluation.scores, history, evaluation.examples)
    write_atomically(workdir / "report.html", report)
    shown = split if split.sequences else Split(split.labels, stage.train)
    _write_preview(predictor, shown, workdir / "overlay.mp4")
    write_atomically(workdir / "metrics.json", json.dumps(scores, indent=2))
    print(f"\n{title}\n\n{summary(scores)}\n" if split.sequences else _NO_SCORE)
    print(f"Report: {workdir / 'report.html'}\nVideo:  {workdir / 'overlay.mp4'}")
    return scores


def remove_results(workdir: pathlib.Path) -> None:
    """For a run that trains on: they would speak of a model that is no longer there."""
    for name in "metrics.json", "report.html", "overlay.mp4":
        (workdir / name).unlink(missing_ok=True)


def _write_preview(predictor: Predictor, split: Split, path: pathlib.Path) -> None:
    """An overlay video of the split's longest scenes."""

    def pictures() -> Iterator[np.ndarray]:
        for cameras in sorted(by_scene(split.sequences), key=lambda scene: -len(scene[0].frames)):
            rig, moments = rig_of(cameras), zip(*(camera.frames for camera in cameras))
            images = ([frame.read_image() for frame in frames] for frames in moments)
            width = _PREVIEW_WIDTH // min(2, len(cameras))
            for views in predictor.stream_rig(images, rig):
                yield panorama(
                    [overlay_at_width(*view, split.labels, width) for view in views], rig
                )

    with tempfile.NamedTemporaryFile() as file:
        with contextlib.closing(VideoWriter(file.name)) as movie:
            for picture in itertools.islice(pictures(), _PREVIEW_FRAMES):
                movie.write(picture)
        write_atomically(path, file.read())
