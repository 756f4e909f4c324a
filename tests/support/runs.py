"""Starts training runs, and reads what they leave."""

import json
import os
import pathlib
import socket
import subprocess
import sys

from vps_jax.weights.model_files import load_model

TOY = f"--config={pathlib.Path(__file__).with_name('toy_recipe.py')}"
IMAGE_STAGE_ONLY = ("--config.stages.stage2.steps=0", "--config.stages.stage3.steps=0")


def start(*words, devices=1, env=None, **options):
    """A command in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "vps_jax.main", *map(str, words)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def two_ranks():
    """For each process of a job of two on this machine, the variables that make it join."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    return [job | {"JAX_PROCESS_ID": rank} for rank in "01"]


def finish(process, code=0):
    try:
        printed = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == code, printed
    return printed


def history(workdir):
    return [json.loads(line) for line in (workdir / "history.jsonl").read_text().splitlines()]


def logged_steps(workdir):
    """The history without its validations. A step that was skipped has no loss, and is kept."""
    return [entry for entry in history(workdir) if "skipped" in entry]


def changed(before, after):
    """The paths of the weights that differ between two models."""
    before, after = load_model(before).weights, load_model(after).weights
    return {path for path in before if before[path].tobytes() != after[path].tobytes()}
