"""Compiles each stage without data, and says what a step would cost."""

from typing import Any

import jax
import jax.numpy as jnp

from vps_jax.config.run_settings import RunSettings, StageSettings
from vps_jax.datasets import get_dataset
from vps_jax.display.tables import as_text
from vps_jax.models import build_model
from vps_jax.models.base import Model
from vps_jax.models.variables import weight_shapes
from vps_jax.pipeline.loader import NUM_SLOTS
from vps_jax.runtime import hosts
from vps_jax.runtime.mesh import Layout
from vps_jax.structures import Clip
from vps_jax.training.optimizer import make_optimizer
from vps_jax.training.plan import check_model, source_of
from vps_jax.training.step import TrainState, make_layout, make_step, split_weights


def abstract_step(
    config: RunSettings, stage: StageSettings, model: Model, layout: Layout
) -> tuple[Any, tuple]:
    """A stage's jitted step, and the shapes and shardings of its arguments."""
    optimizer = make_optimizer(config.optimizer, stage.learning_rate, stage.steps or 1)
    params, statistics, frozen = split_weights(weight_shapes(model), stage.frozen)
    average = params | statistics if config.optimizer.ema_decay else None
    moments = jax.eval_shape(optimizer.init, params)
    weights = (TrainState(params, statistics, moments, average), frozen)
    spec, batch, size = model.clip_spec(stage.video), config.batch_size, config.data.crop
    shape = jax.ShapeDtypeStruct
    clip = Clip[Any](
        shape((batch, spec.frames, *size, 3), jnp.uint8),
        shape((batch, spec.labelled, *size), jnp.uint8),
        shape((batch, NUM_SLOTS), jnp.int32),
        shape((batch, NUM_SLOTS), jnp.int32),
        shape((batch, *size), bool),
        shape((batch,), bool),
    )
    arguments = jax.tree.map(
        lambda x, sharding: shape(x.shape, x.dtype, sharding=sharding),
        (*weights, clip, shape((2,), jnp.int32)),
        (*layout.of_weights(weights), layout.batch, layout.replicated),
    )
    return make_step(model, optimizer, layout, config), arguments


def bytes_per_device(tree: Any) -> int:
    shards = [(x.sharding.shard_shape(x.shape), x.dtype) for x in jax.tree.leaves(tree)]
    return sum(jax.ShapeDtypeStruct(*shard).size * shard[1].itemsize for shard in shards)


def dry_run(config: RunSettings) -> None:
    labels = get_dataset(config.data.name).labels(source_of(config))
    model, layout = build_model(config.model, labels, config.precision), make_layout(config)
    check_model(config)
    table = [["", "Parameters, M", "Trained, M", "GFLOP a step", "State, GiB", "Peak, GiB"]]
    for name, stage in config.active_stages.items():
        step, arguments = abstract_step(config, stage, model, layout)
        compiled = step.lower(*arguments).compile()
        memory = compiled.memory_analysis()
        figures = (
            sum(x.size for x in weight_shapes(model).values()) / 1e6,
            sum(x.size for x in arguments[0].params.values()) / 1e6,
            compiled.cost_analysis()["flops"] * config.accumulate / 1e9,
            bytes_per_device(arguments[:2]) / 2**30,
            (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 2**30,
        )
        table.append([name, *(f"{figure:,.2f}" for figure in figures)])
    if hosts.is_lead():
        print(as_text(table))
        print(
            f"\nFLOPs and memory are XLA's counts for each of {layout.num_devices} devices "
            f"({jax.devices()[0].device_kind}), in {model.dtype.name}. Nothing was written."
        )
