"""Works out a run's stages and opens their data, before anything slow begins."""

import hashlib
import math
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from vps_jax.config.run_settings import RunSettings, StageSettings
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Dataset, FrameSequence, Source, Split
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.errors import UserError, about
from vps_jax.inference.predictor import check_tracker
from vps_jax.models import build_model
from vps_jax.models.variables import matches, weight_shapes
from vps_jax.pipeline import loader, prepared
from vps_jax.pipeline.audit import audit
from vps_jax.structures import LabelSpace
from vps_jax.training.run_folder import Run
from vps_jax.training.step import split_weights


class Stage(NamedTuple):
    name: str
    settings: StageSettings
    steps: range  # Counted over the whole run.
    dataset: Dataset
    stride: int  # Between a clip's frames, in frames of the data set.
    train: list[FrameSequence]
    held_out: Split
    checksum: str | None  # Of the train split.


class Plan(NamedTuple):
    stages: list[Stage]
    labels: LabelSpace
    val: Split | None  # Of the last stage's data set.

    def digest(self) -> str:
        """Differs if the classes or the training data do, wherever the files lie."""
        content = (self.labels.names, self.labels.is_thing, [s.checksum for s in self.stages])
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def source_of(config: RunSettings) -> Source:
    return Source(config.data.source, config.data.synthetic.to_dict())


def _count_steps(stage: StageSettings, train: list[FrameSequence], batch_size: int) -> int:
    if stage.steps is not None:
        return stage.steps
    return math.ceil(stage.epochs * (loader.count_labelled(train) / batch_size))


def check_model(config: RunSettings) -> None:
    """Finds now what would otherwise stop the run hours later. Any classes will do for that."""
    model = build_model(config.model, CITYSCAPES, config.precision)
    check_tracker(config.tracker, model)
    shapes = weight_shapes(model)
    for name, stage in config.active_stages.items():
        with about(f"config.stages.{name}.frozen"):
            for pattern in stage.frozen:
                optional = matches(pattern.partition("/")[0], model.optional_parts())
                if not optional and not any(matches(path, [pattern]) for path in shapes):
                    raise UserError(f"no weight's path matches {pattern!r}.")
            if not split_weights(shapes, stage.frozen)[0]:
                raise UserError("leaves nothing to train. Set the stage's steps to 0.")


def stage_datasets(config: RunSettings) -> dict[str, Dataset]:
    """The data set of each stage that runs. Stops if one of them is nowhere to be found."""
    main = get_dataset(config.data.name)
    datasets = {
        name: main if stage.video else get_dataset(main.stills or main.name)
        for name, stage in config.active_stages.items()
    }
    prepared.require_data(
        {d.name: d for d in datasets.values()}.values(), source_of(config), config.data.dir
    )
    for name, dataset in datasets.items():
        if config.stages[name].video and config.data.frame_step % dataset.spacing:
            raise UserError(
                f"the frames of {dataset.name} are {dataset.spacing} apart, and this config trains "
                f"on frames {config.data.frame_step} apart. To train at the data set's spacing, "
                f"add --config.data.frame_step={dataset.spacing}."
            )
    return datasets


def make_plan(config: RunSettings) -> Plan:
    datasets, source = stage_datasets(config), source_of(config)
    distinct = {dataset.name: dataset for dataset in datasets.values()}
    if source.paths and len(distinct) > 1:  # The second one's faults shouldn't wait for the first.
        for dataset in distinct.values():
            prepared.check_source(dataset, source, required=["train"])
    copies = {
        name: prepared.open_prepared(dataset, source, config.data.dir, required=["train"])
        for name, dataset in distinct.items()
    }
    for note in (note for copy in copies.values() for note in audit(copy)):
        print(note)
    stages, start = [], 0
    for name, dataset in datasets.items():
        settings, copy = config.stages[name], copies[dataset.name]
        labels, sequences = copy.open("train")
        train, held_out = loader.hold_out(sequences, config.data.holdout)
        steps = _count_steps(settings, train, config.batch_size)
        stride = max(1, config.data.frame_step // dataset.spacing)
        span = range(start, start + steps)
        stages.append(
            Stage(
                name, settings, span, dataset, stride, train, Split(labels, held_out), copy.checksum
            )
        )
        start += steps

    if "val" not in copy.metadata["index"]:
        return Plan(stages, labels, None)
    # Only the generator itself has the true flow.
    return Plan(
        stages, labels, copy.open("val") if dataset.download else dataset.open(source, "val")
    )


def check_continues(plan: Plan, stored: Run, saved_step: int, folder: pathlib.Path) -> None:
    """Refuses to resume on other data, or to end before the last checkpoint."""
    cure = "Choose another --workdir; nothing was changed."
    if plan.digest() != stored.data_digest:
        raise UserError(f"{folder} holds a run on other frames, labels or classes. {cure}")
    last = plan.stages[-1]
    if last.steps.stop < saved_step:
        raise UserError(
            f"{last.name} of {folder} has done {saved_step - last.steps.start} steps, and can't be "
            f"cut to {len(last.steps)}. {cure}"
        )


def check_position(plan: Plan, position: Mapping[str, Any], folder: pathlib.Path) -> None:
    """Refuses a checkpoint that these stages wouldn't have led to."""
    step, name, done = position["step"], position["stage"], position["next_batch"]
    if not any(
        x.name == name and x.steps.start + done == step <= x.steps.stop for x in plan.stages
    ):
        raise UserError(
            f"the checkpoint of step {step} in {folder} is {done} steps into {name}, which doesn't "
            "fit the stages in config.json. Undo any edit of that file."
        )
