"""Timing, and finding the peers."""

import os
import pathlib
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax


class PeerMissing(Exception):
    """The benchmark is reported as skipped."""


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def median_seconds(*functions: Callable[[], Any], rounds: int = 7) -> list[float]:
    """After one warm-up each. The functions take turns, so a change in load hits them alike."""
    times = [[seconds(function) for function in functions] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times)]


def peer_file(variable: str, path: str) -> pathlib.Path:
    """A file in the checkout that an environment variable names."""
    file = pathlib.Path(os.environ.get(variable, "")) / path
    if variable not in os.environ or not file.is_file():
        raise PeerMissing(f"set {variable} to a checkout that has {path}")
    return file


def peer_module(variable: str, path: str) -> dict[str, Any]:
    return runpy.run_path(str(peer_file(variable, path)))


def run_command(command: list[str]) -> tuple[float, float]:
    """A command's seconds and its peak memory in MiB, as Linux counts it."""
    # A small parent starts it: a child's peak includes that of the process it was forked from.
    measure = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    as_users_have_it = os.environ | {"GLIBC_TUNABLES": ""}
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", measure, *command], env=as_users_have_it)
    return time.perf_counter() - start, float(peak)


def unless_missing(peer: Callable[..., float]) -> Callable[..., dict[str, Any]]:
    """The peer's seconds as a result's entry, or why it was skipped."""

    def entry(*args: Any) -> dict[str, Any]:
        try:
            return {"peer": peer(*args)}
        except PeerMissing as reason:
            return {"peer": None, "skipped": str(reason)}

    return entry
