"""Runs peers that live in an environment of their own."""

import os
import pathlib
import subprocess
import tempfile
from typing import Any

import numpy as np

from benchmarks.timing import PeerMissing, peer_file


def run_deeplab2(
    task: str, *config: str, folder: pathlib.Path | None = None, **arrays: Any
) -> dict[str, np.ndarray]:
    """A function of deeplab2_side.py. `config` is a file's name under DeepLab2's configs/."""
    peer_file("DEEPLAB2", "config_pb2.py")
    if "DEEPLAB2_PYTHON" not in os.environ:
        raise PeerMissing("set DEEPLAB2_PYTHON to a Python in which DeepLab2 runs")
    script = pathlib.Path(__file__).with_name("deeplab2_side.py")
    with tempfile.TemporaryDirectory() as scratch:
        where = folder or pathlib.Path(scratch)
        np.savez(where / "in.npz", **arrays)
        command = [os.environ["DEEPLAB2_PYTHON"], str(script), task, str(where), *config]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"DeepLab2 failed:\n{done.stderr[-3000:]}")
        return dict(np.load(where / "out.npz"))
