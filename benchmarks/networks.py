"""What the benchmarks of networks share: models with random weights, and their costs."""

import functools
import itertools
import resource
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from benchmarks.timing import median_seconds, seconds
from vps_jax.config.loading import settings_of
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.inference.predictor import Predictor
from vps_jax.inference.step import detect, first_state
from vps_jax.models import build_model
from vps_jax.models.variables import as_variables, init_weights
from vps_jax.structures import Size
from vps_jax.weights.model_files import SavedModel


def random_frames(size: Size) -> UInt8[np.ndarray, "2 H W 3"]:
    return np.random.default_rng(0).integers(256, size=(2, *size, 3), dtype=np.uint8)


def random_model(config: ConfigDict, short_side: int) -> SavedModel:
    settings = settings_of(config).model
    weights = init_weights(build_model(settings, CITYSCAPES), seed=0)
    if "instance/center/bias" in weights:
        # Random weights find no object, which would spare the grouping. These fill every slot.
        weights["instance/center/bias"] += 1e3
    return SavedModel(
        weights, CITYSCAPES, settings, short_side, 1, False, config.tracker, "", {}, "", []
    )


@functools.cache
def ceiling(dtype: Any) -> float:
    """FLOPs a second of a large matrix product."""
    side = 2048 if jax.default_backend() == "cpu" else 16_384
    square = jnp.ones((side, side), dtype)
    return 2 * side**3 / median_seconds(lambda: jnp.matmul(square, square))[0]


def peak_mib() -> float:
    """Of this process so far, on the device or, for a CPU, in all."""
    stats = jax.devices()[0].memory_stats() or {}
    process = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    return stats.get("peak_bytes_in_use", process) / 2**20


class Stream:
    """Calling it takes one more frame from uint8 pixels to the tracked result."""

    def __init__(self, config: ConfigDict, size: Size) -> None:
        self.saved, self.frames = random_model(config, min(size)), random_frames(size)
        self.predictor = Predictor(self.saved)
        self._results = self.predictor.stream(itertools.cycle(self.frames))
        self._first = seconds(self)

    def __call__(self) -> Any:
        return next(self._results)

    def figures(self, a_frame: float) -> dict[str, Any]:
        model, frame = self.predictor.model, self.frames[0]
        memory = first_state(self.predictor.program(), frame.shape[:2]).memory
        inputs = (memory, True, frame, np.int32(frame.shape[:2]))
        program = detect.lower(model, False, as_variables(self.saved.weights), *inputs)
        flops = (program.compile().cost_analysis() or {})["flops"]
        figures = {
            "ours": a_frame,
            "first_frame_with_compilation": self._first,
            "peak_mib": peak_mib(),
            "gflop": flops / 1e9,
            "share_of_ceiling": flops / a_frame / ceiling(model.dtype),
            "precision": model.dtype.name,
        }
        if model.dtype != jnp.float32:
            ours, exact = (
                next(predictor.results([frame], logits=True)).logits
                for predictor in (self.predictor, Predictor(self.saved, precision="float32"))
            )
            assert ours is not None and exact is not None
            figures["error_from_float32"] = float(abs(ours - exact).mean() / abs(exact).mean())
        return figures


def timed_training(step: Callable, state: Any, *inputs: Any) -> dict[str, Any]:
    def run() -> Any:
        nonlocal state
        state, terms = step(state, *inputs)
        return terms

    first = seconds(run)
    ours = median_seconds(run, rounds=3)[0]
    return {"ours": ours, "first_step_with_compilation": first, "peak_mib": peak_mib()}
