"""Runs the stages, with checkpoints and validation, and then evaluates."""

import contextlib
import itertools
import json
import pathlib
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from vps_jax.checkpoints import Checkpoints, latest_step
from vps_jax.datasets import loader
from vps_jax.datasets.base import Split, by_scene, rig_of
from vps_jax.errors import UserError, about
from vps_jax.evaluate import evaluate
from vps_jax.io.files import write_atomically
from vps_jax.io.video import VideoWriter
from vps_jax.metrics.tables import summary
from vps_jax.model_files import SavedModel, load_model, save_model
from vps_jax.models import build_model
from vps_jax.models.variables import Weights, matches, weight_shapes
from vps_jax.optimizer import make_optimizer, schedule
from vps_jax.panorama import panorama
from vps_jax.predict import Predictor, check_tracker
from vps_jax.report import render_report
from vps_jax.sharding import Layout
from vps_jax.tracking import TRACKERS
from vps_jax.training import run_folder
from vps_jax.training.plan import Plan, Stage, make_plan
from vps_jax.training.step import TrainState, make_step, split_weights
from vps_jax.visualize import overlay_at_width
from vps_jax.weights.initial import initial_weights, open_model

_MAX_SKIPPED_IN_A_ROW = 20
_PREVIEW_FRAMES = 96
_PREVIEW_WIDTH = 768


def train(config: ConfigDict, workdir: pathlib.Path) -> dict[str, Any]:
    """Trains or resumes, and returns the scores that it writes to metrics.json."""
    run_folder.check_folder(workdir, config)
    with contextlib.ExitStack() as resources:
        trainer = Trainer(config, workdir, make_plan(config), resources)
        for stage in trainer.plan.stages:
            if trainer.step < stage.steps.stop:
                trainer.run_stage(stage)
        return trainer.finish()


class Trainer:
    def __init__(
        self, config: ConfigDict, workdir: pathlib.Path, plan: Plan, resources: contextlib.ExitStack
    ) -> None:
        self.config, self.workdir, self.plan = config, workdir, plan
        self.model = build_model(config.model, plan.labels, config.precision)
        self.layout = Layout(config.batch_size)
        if self.layout.num_devices < jax.device_count():
            print(
                f"Only {self.layout.num_devices} devices divide the batch, so the rest stay idle."
            )

        self._check_settings()

        # Weights come first: a run that fails to get them hasn't claimed its folder.
        if latest_step(workdir):
            self.inherited = load_model(workdir).trained_on
        else:
            run_folder.check_untrained(workdir)
            parent = open_model(config.init_from, things=()) if config.init_from else None
            self.inherited = parent.trained_on if parent else []
            weights = initial_weights(self.model, config, parent, plan.stages[0].settings.video)
            self.weights: Weights = jax.device_put(weights, self.layout.replicated)
        run_folder.claim_folder(workdir, config, plan.digest())

        self.checkpoints = resources.enter_context(contextlib.closing(Checkpoints(workdir)))
        self.step = latest_step(workdir)
        self.skipped_in_a_row = 0
        if self.step:
            print(f"Resuming {workdir} at step {self.step} of {plan.stages[-1].steps.stop}.")
            like = weight_shapes(self.model)
            self.weights = self.checkpoints.restore("weights", like, self.layout.replicated)
        self.log = resources.enter_context(contextlib.closing(run_folder.Log(workdir, self.step)))

    def _check_settings(self) -> None:
        """Finds now what would otherwise stop the run hours later."""
        check_tracker(self.config.tracker, self.model)
        shapes = weight_shapes(self.model)
        for stage in self.plan.stages:
            with about(f"config.stages.{stage.name}.frozen"):
                for pattern in stage.settings.frozen:
                    optional = matches(pattern.partition("/")[0], self.model.optional_parts())
                    if not optional and not any(matches(path, [pattern]) for path in shapes):
                        raise UserError(f"no weight's path matches {pattern!r}.")
                if not split_weights(shapes, stage.settings.frozen)[0]:
                    raise UserError("leaves nothing to train. Set the stage's steps to 0.")

    def run_stage(self, stage: Stage) -> None:
        config, settings = self.config, stage.settings
        rate = (config.optimizer, settings.learning_rate, len(stage.steps))
        optimizer = make_optimizer(*rate)
        params, statistics, frozen = split_weights(self.weights, settings.frozen)
        if self.step > stage.steps.start:
            like = jax.eval_shape(optimizer.init, params)
            moments = self.checkpoints.restore("optimizer", like, self.layout.replicated)
        else:
            moments = jax.jit(optimizer.init, out_shardings=self.layout.replicated)(params)
        state = TrainState(params, statistics, moments)
        train_step = make_step(self.model, optimizer, self.layout, config.seed)

        done = self.step - stage.steps.start
        batches = loader.batches(
            stage.train,
            self.model.clip_spec(settings.video),
            config.data,
            config.batch_size,
            stage.stride,
            seed=(config.seed * 7919 + stage.steps.start) % 2**32,
            steps=range(done, len(stage.steps)),
        )
        recent: list[dict[str, Any]] = []
        since = time.monotonic()
        with tqdm(
            desc=stage.name, total=len(stage.steps), initial=done, unit="step", mininterval=1
        ) as bar:
            for clip in batches:
                state, terms = train_step(state, frozen, clip, np.int32(self.step))
                if recent:  # Stay one step ahead of the device, and no more.
                    recent[-1] = jax.device_get(recent[-1])
                recent.append(terms)
                self.step += 1
                bar.update()
                self.weights = state.params | state.statistics | frozen

                last = self.step == stage.steps.stop
                saving = last or self.step % config.checkpoint_every == 0
                if saving or self.step % config.log_every == 0:
                    values = self._summarize(jax.device_get(recent))
                    values["learning_rate"] = float(
                        schedule(*rate)(self.step - stage.steps.start - 1)
                    )
                    values["steps_per_second"] = len(recent) / (time.monotonic() - since)
                    self.log.scalars(stage.name, self.step, values)
                    bar.set_postfix(loss=f"{values.get('loss', np.nan):.3f}", refresh=False)
                    recent, since = [], time.monotonic()
                if last:
                    save_model(self.workdir / stage.name, self.saved_model())
                if saving:
                    save_model(self.workdir, self.saved_model())
                    self.checkpoints.save(
                        self.step, weights=self.weights, optimizer=state.optimizer
                    )
                if stage.held_out.sequences and (last or self.step % config.validate_every == 0):
                    self._validate(stage)

    def _summarize(self, steps: list[dict[str, Any]]) -> dict[str, float]:
        """Means over the steps that counted, and the number that were skipped."""
        for terms in steps:
            self.skipped_in_a_row = (self.skipped_in_a_row + 1) * bool(terms["skipped"])
            if self.skipped_in_a_row == _MAX_SKIPPED_IN_A_ROW:
                raise UserError(
                    f"{_MAX_SKIPPED_IN_A_ROW} steps in a row had no finite loss."
                    " The last checkpoint is kept. Try a lower learning rate."
                )
        good = [terms for terms in steps if not terms["skipped"]]
        means = {key: float(np.mean([terms[key] for terms in good])) for key in (good or [{}])[0]}
        return means | {"skipped": len(steps) - len(good)}

    def saved_model(self) -> SavedModel:
        """The model as it is now. Until a video stage has begun, it tracks by overlap alone."""
        begun = [stage for stage in self.plan.stages if stage.steps.start < self.step]
        config, dataset = self.config, begun[-1].dataset
        untrained = TRACKERS[config.tracker].needs and not any(s.settings.video for s in begun)
        return SavedModel(
            weights=jax.device_get(self.weights),
            labels=self.plan.labels,
            settings=config.model,
            size=config.data.size,
            stretch=config.data.stretch,
            frame_step=config.data.frame_step,
            fill_void=dataset.protocol.fill_void,
            tracker="iou" if untrained else config.tracker,
            dataset=dataset.name,
            scenes=config.data.synthetic.to_dict(),
            data_checksum=begun[-1].checksum,
            trained_on=sorted({*self.inherited, *(stage.dataset.name for stage in begun)}),
        )

    def _predictor(self) -> Predictor:
        return Predictor(self.saved_model(), precision=self.config.precision)

    def _validate(self, stage: Stage) -> None:
        evaluation = evaluate(self._predictor(), stage.dataset, stage.held_out)
        scores = {
            key: evaluation.scores.get(key)
            for key in ("pq", "vpq", "vpq_things", "stq", "wstq", "miou")
        }
        values = {f"validation/{key}": value for key, value in scores.items() if value is not None}
        self.log.scalars(stage.name, self.step, values)
        self.log.pictures(self.step, evaluation.examples)

    def finish(self) -> dict[str, Any]:
        """Scores the model on val or, without one, on the held-out clips, and writes the report."""
        stage, predictor = self.plan.stages[-1], self._predictor()
        split = self.plan.val or stage.held_out
        split_name = "val" if self.plan.val else "clips held out of train"
        others = [n for n, t in TRACKERS.items() if not t.needs or t.needs in self.model.gives]
        evaluation = evaluate(predictor, stage.dataset, split, other_trackers=others)
        scores = {"dataset": stage.dataset.name, "split": split_name, **evaluation.scores}
        title = f"{self.workdir.absolute().name} on {stage.dataset.name}, {split_name}"
        report = render_report(title, evaluation.scores, self.log.history, evaluation.examples)
        write_atomically(self.workdir / "metrics.json", json.dumps(scores, indent=2))
        write_atomically(self.workdir / "report.html", report)
        shown = split if split.sequences else Split(split.labels, stage.train)
        _write_preview(predictor, shown, self.workdir / "overlay.mp4")

        print(
            f"\n{title}\n\n{summary(scores)}\n"
            if split.sequences
            else "There is no val split to score."
        )
        print(f"Report: {self.workdir / 'report.html'}\nVideo:  {self.workdir / 'overlay.mp4'}")
        return scores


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

    with contextlib.closing(VideoWriter(path)) as movie:
        for picture in itertools.islice(pictures(), _PREVIEW_FRAMES):
            movie.write(picture)
