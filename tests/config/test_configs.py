"""Every config and every row of the papers' tables, at full size and shrunk."""

import functools
import json
import pathlib
import re

import jax
import numpy as np
import pytest

from launch import tables
from tests.support.runs import logged_steps
from vps_jax.config.loading import load_config
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.inference import step as streaming
from vps_jax.inference.step import Input, Program
from vps_jax.models import build_model
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.training.dry_run import abstract_step
from vps_jax.training.plan import check_model
from vps_jax.training.step import make_layout

CONFIGS = sorted(p.name for p in (pathlib.Path(__file__).parents[2] / "configs").glob("[!_]*.py"))
JOBS = {
    name: job
    for key, table in tables.TABLES.items()
    for (name, _), job in tables.plan(table, pathlib.Path("runs"), 1, {}).items()
    if key != "demo"
}
ARCHITECTURES = [
    *("image_os16", "image_single", "image_single_dense", "baseline", "space", "space_pure"),
    *("local_s3", "hrnet_global_s1", "vip_deeplab", "waymo_vip_deeplab", "waymo_mask2former_iou"),
]


def slow_unless(names, *quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def last_step(config):
    model = build_model(config.model, CITYSCAPES, "bfloat16")
    check_model(config)
    *_, stage = config.active_stages.values()
    return model, *abstract_step(config, stage, model, make_layout(config))


@pytest.mark.parametrize("name", slow_unless(JOBS, "space_pure"))
def test_every_row_traces_at_full_size(name):
    _, step, arguments = last_step(load_config(JOBS[name].config, JOBS[name].overrides))
    state, terms = step.eval_shape(*arguments)
    assert {x.dtype.name for x in jax.tree.leaves((state.params, terms["loss"]))} == {"float32"}


@pytest.mark.parametrize("name", slow_unless(CONFIGS, "global_s1.py"))
def test_every_config_lowers_for_accelerators_without_callbacks(name):
    config = load_config(f"configs/{name}")
    model, step, arguments = last_step(config)

    program, crop = Program(model, True, (config.tracker,)), config.data.crop
    stream = jax.jit(functools.partial(streaming.step, program))
    frame = Input(jax.ShapeDtypeStruct((*crop, 3), np.uint8), np.int32([99, 99]), np.float32(0.1))
    inputs = as_variables(weight_shapes(model)), streaming.first_state(program, crop), frame
    for traced in step.trace(*arguments), stream.trace(*inputs):
        for platform in "tpu", "cuda":
            text = traced.lower(lowering_platforms=(platform,)).as_text()
            assert "bf16" in text and not re.search(r"callback|stablehlo\.(send|outfeed)", text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_architecture_trains(name, cli, tmp_path):
    config, overrides, _ = tables.RUNS[name]
    only_last = {"stages.stage1.steps": 0, "stages.stage2.steps": 0}
    overrides = overrides | (only_last if name.startswith(("vip", "waymo_vip")) else {})
    cli(*tables.Job(f"configs/{config}:smoke", tmp_path, overrides).flags())
    steps = logged_steps(tmp_path)
    assert steps and all(np.isfinite(entry["loss"]) and not entry["skipped"] for entry in steps)


def test_a_table_shows_our_figures_beside_the_papers(tmp_path, capsys):
    for seed, pq in enumerate([0.1, 0.3]):
        for name in "image", "space", "space_pure":
            (tmp_path / f"seed{seed}" / name).mkdir(parents=True)
            scores = {"trackers": {"none": {"pq": pq, "vpq": 0.5}}}
            (tmp_path / f"seed{seed}/{name}/metrics.json").write_text(json.dumps(scores))
    table = tables.TABLES["3"]
    text = tables.summarize(table, tables.plan(table, tmp_path, 2, {}))
    assert re.search(r"Lightweight +20.0 ± 14.1 +50.0 ± 0.0 +64.5 +53.6", text)
    assert tables.main(["3", "--dry_run"]) == 0
    assert "--config.model.video.pure=True" in capsys.readouterr().out
