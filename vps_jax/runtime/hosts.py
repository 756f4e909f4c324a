"""The processes of one job: joining them, and what they say to each other."""

import contextlib
import glob
import importlib.util
import itertools
import os
import pickle
import signal
import threading
import uuid
from collections.abc import Callable, Iterator

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from vps_jax.errors import UserError

_FOREVER_MS = 30 * 24 * 3600 * 1000
_barrier_numbers = itertools.count()


def join() -> None:
    """Joins the job's other processes, if the environment names any. Otherwise contacts nothing."""
    if not jax.distributed.is_initialized():
        _connect()
        if jax.process_count() > 1:
            _agree_on_compilation_cache()


def _connect() -> None:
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


def _agree_on_compilation_cache() -> None:
    """Turns the cache off, unless all processes share one that never evicts.

    GPUs compile a program together, so one process that finds it cached leaves the rest waiting.
    """
    folder = jax.config.jax_compilation_cache_dir
    usable = jax.config.jax_enable_compilation_cache and bool(folder)
    usable = usable and jax.config.jax_compilation_cache_max_size == -1
    jax.config.update("jax_enable_compilation_cache", False)
    if all(gather(usable)):
        jax.config.update("jax_enable_compilation_cache", _all_see(epath.Path(folder)))


def _all_see(folder: epath.Path) -> bool:
    """Whether a file that rank 0 writes in its `folder` appears in that of every process."""
    probe = folder / gather(f".probe-{uuid.uuid4().hex}")[0]
    with lead_first(), contextlib.suppress(OSError):
        if is_lead():
            folder.mkdir(parents=True, exist_ok=True)
            probe.write_bytes(b"")
    shared = all(gather(probe.exists()))
    if is_lead() and probe.exists():
        probe.unlink()
    return shared


def is_lead() -> bool:
    """Whether this is rank 0, the one process that writes logs, models and reports."""
    return jax.process_index() == 0


def wait_for_all() -> None:
    """Waits as long as it takes, and fails if a process dies.

    The wait is at JAX's coordinator. Inside a collective, it would time out on GPUs.
    """
    if jax.process_count() > 1:
        from orbax.checkpoint import multihost

        barrier = multihost.get_barrier_sync_fn()
        barrier(key=f"vps_jax/{next(_barrier_numbers)}", timeout_ms=_FOREVER_MS)


def gather[T](value: T) -> list[T]:
    """Every process's `value`. All must call it. Only the job's own processes are heard."""
    if jax.process_count() == 1:
        return [value]
    wait_for_all()
    content = np.frombuffer(pickle.dumps(value), np.uint8)
    lengths = multihost_utils.process_allgather(np.int32(len(content)))
    # Sizes are rounded up to a power of two, as each size is compiled apart.
    padding = (1 << int(lengths.max()).bit_length()) - len(content)
    padded = multihost_utils.process_allgather(np.pad(content, (0, padding)))
    return [pickle.loads(row[:length].tobytes()) for row, length in zip(padded, lengths)]


@contextlib.contextmanager
def lead_first() -> Iterator[None]:
    """The others enter once rank 0 has left, and all leave together."""
    if not is_lead():
        wait_for_all()
    yield
    if is_lead():
        wait_for_all()
    wait_for_all()


@contextlib.contextmanager
def preemption_notice() -> Iterator[Callable[[int], bool]]:
    """Gives a check for each step. After SIGTERM to any process, all get True at the same step."""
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
