"""The processes of one job: joining them, and what they say to each other."""

import contextlib
import glob
import importlib.util
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from vps_jax.errors import UserError

T = TypeVar("T")


def join() -> None:
    """Joins the job's other processes, if the environment names any. Otherwise contacts nothing."""
    if jax.distributed.is_initialized():
        return
    if address := os.environ.get("JAX_COORDINATOR_ADDRESS"):
        count, index = (os.environ.get(f"JAX_{x}", "") for x in ("NUM_PROCESSES", "PROCESS_ID"))
        if not (count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise UserError(
                "JAX_COORDINATOR_ADDRESS needs JAX_NUM_PROCESSES, and JAX_PROCESS_ID from 0."
            )
        jax.distributed.initialize(
            address, int(count), int(index), cluster_detection_method="deactivate"
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif importlib.util.find_spec("libtpu") and glob.glob("/dev/accel?") + glob.glob("/dev/vfio/?"):
        jax.distributed.initialize()


def is_lead() -> bool:
    """Whether this is the one process that writes logs, models and reports."""
    return jax.process_index() == 0


def gather(value: T) -> list[T]:
    """Every process's `value`. All must call it. Only the job's own processes are heard."""
    if jax.process_count() == 1:
        return [value]
    content = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = multihost_utils.process_allgather(np.int32(len(content)))
    padded = multihost_utils.process_allgather(np.pad(content, (0, lengths.max() - len(content))))
    return [pickle.loads(row[:length].tobytes()) for row, length in zip(padded, lengths)]


@contextlib.contextmanager
def lead_first() -> Iterator[None]:
    """The others enter once the lead has left."""
    if not is_lead():
        gather(None)
    yield
    if is_lead():
        gather(None)


@contextlib.contextmanager
def preemption_notice() -> Iterator[Callable[[int], bool]]:
    """Gives a test for every step. After SIGTERM to any process, all get True at the same step."""
    if jax.distributed.is_initialized():
        yield multihost_utils.reached_preemption_sync_point
    elif threading.current_thread() is not threading.main_thread():  # Which alone gets signals.
        yield lambda step: False
    else:
        notice = threading.Event()
        earlier = signal.signal(signal.SIGTERM, lambda *_: notice.set())
        try:
            yield lambda step: notice.is_set()
        finally:
            signal.signal(signal.SIGTERM, earlier)
