"""Many devices and processes, and runs that are cut off."""

import json
import os
import pathlib
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem

from tests.support.helpers import snapshot
from tests.support.runs import (
    IMAGE_STAGE_ONLY,
    TOY,
    changed,
    finish,
    logged_steps,
    start,
    two_ranks,
)
from vps_jax import UserError, load
from vps_jax.config.fields import flatten
from vps_jax.io.files import any_path
from vps_jax.training import run_folder
from vps_jax.training.checkpoints import saved_steps
from vps_jax.training.resume import read_request
from vps_jax.weights.model_files import load_model, save_model

ROOT = pathlib.Path(__file__).parents[2]
# Three scenes to score, which divide evenly over neither processes nor devices.
SHARED = ("--config.batch_size=8", "--config.data.synthetic.val_scenes=3", "--config.tracker=iou")
FAMILIES = {
    "toy": (TOY,),
    "deeplab": (
        "--config=configs/global_s1.py:smoke",
        *("--config.stages.stage1.steps=0", "--config.stages.stage2.steps=0"),
        "--config.stages.stage3.frozen=()",
    ),
    "vip_deeplab": (
        "--config=configs/vip_deeplab.py:smoke",
        *("--config.stages.stage1.steps=0", "--config.stages.stage2.steps=0"),
    ),
    "mask2former": (
        "--config=configs/mask2former_swin_t.py:smoke",
        "--config.stages.train.learning_rate=1e-4",
    ),
}
LAYOUTS = {
    "data": (),
    "weights": ("--config.mesh.shard_weights=true",),
    "height": ("--config.mesh.height=2",),
    "all": ("--config.mesh.shard_weights=true", "--config.mesh.height=2", "--config.remat=true"),
}


def start_two(*words, devices=2):
    return [start(*words, devices=devices, env=rank) for rank in two_ranks()]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.005)


def losses(workdir):
    return [entry["loss"] for entry in logged_steps(workdir)]


def check_losses(workdir, reference, family):
    """Adam's first step magnifies rounding, and then Mask2Former may match a query otherwise."""
    print(ours := losses(workdir), expected := losses(reference))
    assert ours[0] == pytest.approx(expected[0], rel=3e-5)
    assert ours == pytest.approx(expected, rel=3e-3 if family == "mask2former" else 1e-4)


@pytest.fixture(scope="module")
def on_one_device(cli, tmp_path_factory):
    def run(family):
        workdir = tmp_path_factory.getbasetemp() / family
        if not workdir.exists():
            cli(*FAMILIES[family], *SHARED, f"--workdir={workdir}")
        return workdir

    return run


def cases(layouts, quick):
    every = [(family, layout) for family in FAMILIES for layout in layouts]
    return [pytest.param(*x, marks=() if x == quick else pytest.mark.slow) for x in every]


@pytest.mark.parametrize(("family", "layout"), cases(LAYOUTS, quick=None))
def test_eight_devices_give_the_same_losses(family, layout, on_one_device, tmp_path):
    finish(start(*FAMILIES[family], *SHARED, *LAYOUTS[layout], f"--workdir={tmp_path}", devices=8))
    check_losses(tmp_path, on_one_device(family), family)


@pytest.mark.parametrize(("family", "layout"), cases(["all"], quick=("toy", "all")))
def test_two_processes_give_the_same_losses_and_scores(
    family, layout, on_one_device, cli, tmp_path
):
    words = (*FAMILIES[family], *SHARED, f"--workdir={tmp_path}/run")
    lead, other = map(finish, start_two(*words, *LAYOUTS[layout]))
    assert "Report:" in lead and "Report:" not in other
    check_losses(tmp_path / "run", on_one_device(family), family)
    spread = json.loads((tmp_path / "run/metrics.json").read_text())
    assert "Resuming" in cli(*words)  # On one device, which scores the same weights again.
    alone = json.loads((tmp_path / "run/metrics.json").read_text())
    assert dict(flatten(alone)) == pytest.approx(dict(flatten(spread)), abs=1e-12)
    assert spread["frames"] == 15


@pytest.mark.slow
def test_two_processes_stop_together_and_neither_hangs_alone(tmp_path):
    words = (TOY, *IMAGE_STAGE_ONLY, "--config.stages.stage1.steps=9999", f"--workdir={tmp_path}")
    words += ("--config.checkpoint_every=5",)
    for victim, how in (1, signal.SIGTERM), (1, signal.SIGKILL), (0, signal.SIGKILL):
        before, processes = saved_steps(tmp_path), start_two(*words, devices=1)
        wait_for(lambda: saved_steps(tmp_path) != before, processes[0])  # noqa: B023
        processes[victim].send_signal(how)
        if how == signal.SIGTERM:
            for printed in [finish(process, 143) for process in processes]:
                assert f"Saved at step {saved_steps(tmp_path)[-1]}." in printed
        else:
            finish(processes[victim], -signal.SIGKILL)
            processes[1 - victim].communicate(timeout=200)
            assert processes[1 - victim].returncode not in (0, 143)


@pytest.mark.slow
def test_twenty_kills_change_no_bit(cli, tmp_path):
    words = [TOY, "--config.checkpoint_every=2", "--config.data.holdout=0.3"]
    words += [f"--config.stages.stage{number}.steps=16" for number in (1, 2, 3)]
    cli(*words, f"--workdir={tmp_path}/whole")
    rng, broken, moments = np.random.default_rng(0), tmp_path / "broken", []
    for kill in range(20):
        # Every second kill comes within a save. The others come up to 0.3 s after one.
        pattern = "checkpoints/*tmp*" if kill % 2 else "checkpoints/*[0-9]"
        before, process = set(broken.glob(pattern)), start(*words, f"--workdir={broken}")
        if kill % 2 and before:
            wait_for(lambda: not before & set(broken.glob(pattern)), process)  # noqa: B023
            before = set()
        wait_for(lambda: set(broken.glob(pattern)) - before, process)  # noqa: B023
        time.sleep(rng.uniform(0, 0.03 if kill % 2 else 0.3))
        process.kill()
        finish(process, -signal.SIGKILL)
        moments.append((max(saved_steps(broken), default=0), any(broken.glob("checkpoints/*tmp*"))))
    print(moments)
    finish(start(*words, f"--workdir={broken}"))
    for folder in "", "stage1", "stage2", "best":
        assert not changed(tmp_path / "whole" / folder, broken / folder)


def test_sigterm_saves_and_a_second_job_is_refused(toy_run, cli, tmp_path):
    process = start(TOY, f"--workdir={tmp_path}")
    wait_for((tmp_path / "stage1").exists, process)
    process.send_signal(signal.SIGSTOP)
    assert "another job is training" in cli(TOY, f"--workdir={tmp_path}", fails=True)
    process.send_signal(signal.SIGTERM)
    process.send_signal(signal.SIGCONT)
    assert "Saved at step 3" in finish(process, 143)
    assert "at step 3 of 6" in cli(TOY, f"--workdir={tmp_path}")
    assert not changed(toy_run, tmp_path) and losses(tmp_path) == losses(toy_run)


def largest_file(folder):
    return max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


def test_damaged_checkpoints_and_a_full_disk_lose_only_their_steps(toy_run, cli, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    content = bytearray((flipped := largest_file(run / "checkpoints/6")).read_bytes())
    content[len(content) // 2] ^= 4
    flipped.write_bytes(content)

    limit = (3000, resource.RLIM_INFINITY)  # A write past this size fails, as on a full disk.
    process = start(TOY, f"--workdir={run}")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limit)
    printed = finish(process, 1)
    assert "step 6 is damaged" in printed and "File too large" in printed
    assert saved_steps(run) == [2, 4]

    assert "at step 4 of 6" in cli(TOY, f"--workdir={run}")
    assert not changed(toy_run, run)
    for step in saved_steps(run):
        largest_file(run / f"checkpoints/{step}").write_bytes(b"")
    before = snapshot(run / "checkpoints")
    assert "no checkpoint in" in cli(TOY, f"--workdir={run}", fails=True)
    assert snapshot(run / "checkpoints") == before


def test_in_a_bucket_models_open_and_the_later_job_takes_over(toy_run, monkeypatch):
    class Bucket(MemoryFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).removeprefix("gs://"))

    monkeypatch.setattr(type(epath.backend.fsspec_backend), "fs", lambda *_: Bucket())
    monkeypatch.setattr(epath.gpath, "_is_tf_installed", lambda: False)
    folder, run = any_path("gs://bucket/run"), read_request("configs/global_s1.py", {}).run
    first, second = (run_folder.Claim(folder, run, None) for _ in range(2))
    second.check()
    with pytest.raises(UserError, match="taken over"):
        first.check()
    assert run_folder.read_run(folder / "config.json") == run
    save_model(folder / "stage1", load_model(toy_run))
    assert not changed(toy_run, "gs://bucket/run/stage1")
    assert load("gs://bucket/run/stage1").tracker == "iou"


def test_a_dry_run_needs_no_data_and_writes_nothing(cli, tmp_path):
    data = ("--config.data.name=cityscapes_vps", f"--config.data.dir={tmp_path}")
    large = ("--config.batch_size=64", "--config.data.crop=(512, 512)")
    printed = cli(TOY, *data, *large, *IMAGE_STAGE_ONLY, "--dry_run", f"--workdir={tmp_path}/run")
    figures = next(line for line in printed.splitlines() if line.startswith("stage1")).split()[1:]
    assert float(figures[2]) > 0 and float(figures[4]) > 0 and not list(tmp_path.iterdir())


def test_sharded_swin_large_holds_a_32nd_on_each_of_32_devices():
    program = """
from tests.config.test_configs import *
from vps_jax.training.dry_run import bytes_per_device
flags = {"batch_size": "32", "mesh.shard_weights": "true"}
state = last_step(load_config("configs/mask2former_vps.py", flags))[2][:2]
print(sum(x.size * 4 for x in jax.tree.leaves(state)) / bytes_per_device(state))
"""
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "32", "PYTHONPATH": str(ROOT)}
    share = float(subprocess.check_output([sys.executable, "-c", program], env=env))
    print(share)
    assert 30 < share <= 32
