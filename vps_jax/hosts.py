"""The processes of one job: joining them, and what they say to each other."""

import pickle
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")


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
