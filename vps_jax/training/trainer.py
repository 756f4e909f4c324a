"""Runs the stages, with checkpoints and validation, on one device or on many hosts."""

import contextlib
import pathlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vps_jax.errors import Preempted
from vps_jax.evaluation.evaluate import evaluate
from vps_jax.inference.predictor import Predictor
from vps_jax.models import build_model
from vps_jax.models.variables import Weights
from vps_jax.pipeline import loader
from vps_jax.runtime import hosts
from vps_jax.runtime.progress import progress
from vps_jax.structures import Clip
from vps_jax.tracking import TRACKERS
from vps_jax.training import checkpoints, run_folder
from vps_jax.training.logs import Log, Meter
from vps_jax.training.optimizer import make_optimizer, schedule, stage_optimizer
from vps_jax.training.plan import Stage, check_continues, check_model, check_position, make_plan
from vps_jax.training.probe import probe_past
from vps_jax.training.results import remove_results, write_results
from vps_jax.training.resume import Job
from vps_jax.training.save_timer import SaveTimer
from vps_jax.training.step import TrainState, make_layout, make_step, split_weights
from vps_jax.weights.initial import initial_weights, open_model
from vps_jax.weights.model_files import SavedModel, save_model

# The first that a data set has chooses the best model.
_VALIDATED = ("wstq", "vpq", "pq", "vpq_things", "stq", "miou", "hota")
_TRACED_STEPS = range(1, 6)  # Of a stage, as this job runs it. Step 0 compiles.


def train(job: Job, workdir: pathlib.Path, profile: bool = False) -> dict[str, Any]:
    """Trains or resumes, and returns the scores that it writes to metrics.json."""
    with contextlib.ExitStack() as resources:
        trainer = Trainer(job, workdir, resources)
        with hosts.preemption_notice() as is_preempted:
            for stage in trainer.plan.stages:
                if trainer.step in range(stage.steps.start + 1, stage.steps.stop + 1):
                    trainer.validate_if_due(stage)  # The last job may have died at it.
                if trainer.step < stage.steps.stop:
                    trainer.run_stage(stage, is_preempted, profile)
        return trainer.finish()


class Trainer:
    def __init__(self, job: Job, workdir: pathlib.Path, resources: contextlib.ExitStack) -> None:
        config = job.run.settings
        self.config, self.workdir, self.layout = config, workdir, make_layout(config)
        check_model(config)
        with hosts.lead_first():
            self.plan = make_plan(config)
        saved_steps = checkpoints.saved_steps(workdir)
        if job.stored:
            check_continues(self.plan, job.stored, max(saved_steps, default=0), workdir)
        if job.notice:
            self._say(job.notice)
        self.model = build_model(config.model, self.plan.labels, config.precision)

        # Weights come first: a run that fails to get them hasn't claimed its folder.
        self.step, self.inherited = 0, list[str]()
        self._hidden: list[jax.Array] = []  # Of a restored TrainState, until its stage starts.
        if not saved_steps:
            run_folder.check_untrained(workdir)
            parent = open_model(config.init_from, things=()) if config.init_from else None
            self.inherited = parent.trained_on if parent else []
            on_video = self.plan.stages[0].settings.video
            self.weights: Weights = self.layout.place_weights(
                initial_weights(self.model, config, parent, on_video)
            )
        self.claim = None
        with hosts.lead_first():
            if hosts.is_lead():
                run = job.run._replace(data_digest=self.plan.digest())
                self.claim = run_folder.Claim(workdir, run, job.stored)
                resources.callback(self.claim.close)
        if restored := checkpoints.restore(workdir, self.layout.of_weights):
            check_position(self.plan, restored.position, workdir)
            self.step, self.inherited = restored.position["step"], restored.position["inherited"]
            self.weights, hidden = restored.arrays["weights"], restored.arrays["optimizer"]
            self._hidden = [hidden[str(number)] for number in range(len(hidden))]
            self._say(
                f"Resuming {workdir} at step {self.step} of {self.plan.stages[-1].steps.stop}."
            )

        self.checkpoints = checkpoints.Checkpoints(workdir, config.keep_checkpoints)
        if jax.process_count() == 1:  # With more, closing after an error would wait for the others.
            resources.callback(self.checkpoints.close)
        self.log = resources.enter_context(contextlib.closing(Log(workdir, self.step)))
        self._writer = resources.enter_context(ThreadPoolExecutor(1))
        self._writing: Future[None] | None = None
        self._has_checkpoint = restored is not None
        self._save_timer = SaveTimer(config.checkpoint_minutes)

    @staticmethod
    def _say(text: str) -> None:
        if hosts.is_lead():
            with contextlib.suppress(OSError):  # A full log mustn't stop the run.
                print(text, flush=True)

    def _batches(self, stage: Stage) -> Iterator[Clip]:
        return loader.batches(
            stage.train,
            self.model.clip_spec(stage.settings.video),
            self.config.data,
            self.config.batch_size,
            stage.stride,
            seed=(self.config.seed * 7919 + stage.steps.start) % 2**32,
            steps=range(self.step - stage.steps.start, len(stage.steps)),
            share=self.layout.own_clips,
        )

    def run_stage(self, stage: Stage, is_preempted: Callable[[int], bool], profile: bool) -> None:
        config, done = self.config, self.step - stage.steps.start
        rate = (
            stage_optimizer(config, stage.settings),
            stage.settings.learning_rate,
            len(stage.steps),
        )
        optimizer = make_optimizer(*rate)
        params, statistics, frozen = split_weights(self.weights, stage.settings.frozen)
        like = jax.eval_shape(optimizer.init, params)
        average = params | statistics if config.optimizer.ema_decay else None
        state = TrainState(params, statistics, like, average)
        if done:
            state = state.with_hidden(self._hidden)
        else:
            moments = jax.jit(optimizer.init, out_shardings=self.layout.of_weights(like))(params)
            # The step donates its state, so the average needs arrays of its own.
            state = state._replace(optimizer=moments, average=jax.tree.map(jnp.copy, average))
        self._hidden = []
        train_step = make_step(self.model, optimizer, self.layout, config)

        meter = Meter(config.batch_size * self.model.clip_spec(stage.settings.video).frames)
        shown = {"initial": done, "mininterval": 1, "disable": not hosts.is_lead()}
        with (
            progress(None, stage.name, total=len(stage.steps), unit="step", **shown) as bar,
            contextlib.ExitStack() as trace,
        ):
            for number, clips in enumerate(meter.timed(self._batches(stage))):
                if profile and number == _TRACED_STEPS.start:
                    trace.enter_context(jax.profiler.trace(str(self.workdir / "tensorboard")))
                elif number == _TRACED_STEPS.stop:
                    trace.close()
                batch = self.layout.place_clips(clips)
                counter = np.array([config.seed, self.step], np.int32)
                state, terms = train_step(state, frozen, batch, counter)
                meter.add(terms)
                self.step += 1
                bar.update()
                self.weights = state.weights() | frozen

                stopping = is_preempted(self.step)
                saving = stopping or self._is_due(stage, config.checkpoint_every)
                saving |= self._is_due(stage, config.validate_every) or self._save_timer.is_due()
                if not saving and self.step % config.log_every:
                    continue
                values = meter.summary()
                values["learning_rate"] = float(schedule(*rate)(done + number))
                self.log.scalars(stage.name, self.step, values)
                status = "loss {:.3f}, {frames_per_second:.1f} frames/s, {input_wait:.0%} waiting"
                bar.set_postfix_str(status.format(values.get("loss", np.nan), **values), False)
                if saving:
                    self._save(stage, state)
                    if stopping:
                        self._wait_for_files()
                        raise Preempted(f"Saved at step {self.step}. The same command resumes.")
                    self.validate_if_due(stage)
                meter.restart()

    def _is_due(self, stage: Stage, interval: int) -> bool:
        return self.step == stage.steps.stop or self.step % interval == 0

    def _save(self, stage: Stage, state: TrainState) -> None:
        """What a checkpoint vouches for is written before it."""
        self._wait_for_files()
        model = self.saved_model()
        if self.claim:
            self.claim.check()
            self.log.save()
            remove_results(self.workdir)
            if self.step == stage.steps.stop:
                save_model(self.workdir / stage.name, model)
        hosts.wait_for_all()
        position = {
            "stage": stage.name,
            "step": self.step,
            "next_batch": self.step - stage.steps.start,
            "inherited": self.inherited,
        }
        hidden = {str(number): x for number, x in enumerate(state.hidden())}
        self.checkpoints.save(position, {"weights": self.weights, "optimizer": hidden})
        if not self._has_checkpoint:  # A model without one would look like a run that lost them.
            self.checkpoints.wait()
            self._has_checkpoint = True
        if self.claim:
            self._writing = self._writer.submit(save_model, self.workdir, model)
        self._save_timer.restart()

    def _wait_for_files(self) -> None:
        self.checkpoints.wait()
        if self._writing:
            self._writing.result()

    def saved_model(self) -> SavedModel:
        """The model as it is now. Until a video stage has begun, it has no tracker of its own."""
        begun = [stage for stage in self.plan.stages if stage.steps.start < self.step]
        config, dataset = self.config, begun[-1].dataset
        untrained = TRACKERS[config.tracker].needs and not any(s.settings.video for s in begun)
        return SavedModel(
            weights=self.layout.fetch(self.weights),
            labels=self.plan.labels,
            settings=config.model,
            size=config.data.size,
            stretch=config.data.stretch,
            frame_step=config.data.frame_step,
            fill_void=dataset.protocol.fill_void,
            tracker="memory" if untrained else config.tracker,
            dataset=dataset.name,
            scenes=config.data.synthetic.to_dict(),
            data_checksum=begun[-1].checksum,
            trained_on=sorted({*self.inherited, *(stage.dataset.name for stage in begun)}),
        )

    def validate_if_due(self, stage: Stage) -> None:
        """Also keeps the best model among the stages of this kind, image or video."""
        logged = [entry for entry in self.log.history if "validation/pq" in entry]
        due = stage.held_out.sequences and self._is_due(stage, self.config.validate_every)
        if not due or any(entry["step"] == self.step for entry in logged):
            return
        model = self.saved_model()
        predictor = Predictor(model, precision=self.config.precision)
        evaluation = evaluate(predictor, stage.dataset, stage.held_out)
        scores = evaluation.scores
        values = {f"validation/{k}": scores[k] for k in _VALIDATED if scores.get(k) is not None}
        probe = probe_past(self.model, self.weights, stage, self.config, self.layout)
        self.log.scalars(stage.name, self.step, values | probe)
        self.log.pictures(self.step, evaluation.examples)
        if self.claim and values:
            self.claim.check()
            key, score = next(iter(values.items()))
            alike = [s.name for s in self.plan.stages if s.settings.video == stage.settings.video]
            if all(score > entry.get(key, -1) for entry in logged if entry["stage"] in alike):
                save_model(self.workdir / "best", model)
            self.log.save()

    def finish(self) -> dict[str, Any]:
        self._wait_for_files()
        self.checkpoints.close()
        model = self.saved_model()
        if self.claim:
            self.log.save()
            if not self._writing:  # The last job may have died before it wrote these.
                save_model(self.workdir, model)
                save_model(self.workdir / self.plan.stages[-1].name, model)
        predictor = Predictor(model, precision=self.config.precision)
        scores = write_results(predictor, self.plan, self.log.history, self.workdir)
        hosts.wait_for_all()
        return scores
