"""The one streaming step: a pure function from a state and a frame to the next state and a result.

`predict`, `evaluate`, `export` and camera rigs all run it.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from vps_jax.models.base import Model
from vps_jax.structures import Detection, Panoptic, Size
from vps_jax.tracking import TRACKERS
from vps_jax.tracking.base import TrackerState

type Variables = dict[str, Any]  # Flax's collections.


class Program(NamedTuple):
    """All that is fixed when the step is compiled."""

    model: Model
    fill_void: bool  # Whether leftover pixels take the best guess, and not void.
    trackers: tuple[str, ...]  # Each gives its own ids to the same detections.


class Input(NamedTuple):
    image: ArrayLike  # [H, W, 3] uint8: the scaled frame, padded below and to the right.
    extent: ArrayLike  # [2] int32: its height and width without the padding.
    seconds: ArrayLike  # float32: since the last frame.


class State(NamedTuple):
    """What a stream carries from frame to frame. Its shapes never change."""

    started: ArrayLike  # bool: False before the first frame.
    memory: Any  # The model's own.
    tracks: dict[str, TrackerState]


class Output(NamedTuple):
    """At the padded size."""

    tracked: dict[str, Panoptic[jax.Array]]  # By tracker.
    logits: Any  # [H/4, W/4, classes]
    flow: Any  # [H/4, W/4, 2] (dy, dx) in pixels, or None.
    is_full: Any  # Whether the model met its limit on objects, or None if it can't tell.


def step(
    program: Program, variables: Variables, state: State, frame: Input
) -> tuple[State, Output]:
    """It may be jitted, scanned or vmapped.

    Its two parts are jitted apart, so that another tracker doesn't compile the network again.
    """
    inputs = (state.memory, state.started, frame.image, frame.extent)
    memory, detection = detect(program.model, program.fill_void, variables, *inputs)
    detection = detection._replace(image=frame.image, seconds=frame.seconds)
    tracks, tracked = {}, {}
    for name in program.trackers:
        tracks[name], tracked[name] = _track(name, state.tracks[name], detection)
    return State(np.True_, memory, tracks), Output(
        tracked, detection.logits, detection.flow, detection.is_full
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def detect(
    model: Model, fill_void: bool, variables: Variables, *inputs: Any
) -> tuple[Any, Detection]:
    return model.apply(variables, *inputs, fill_void, method="step")  # type: ignore[return-value]


@functools.partial(jax.jit, static_argnums=0)
def _track(
    name: str, state: TrackerState, detection: Detection
) -> tuple[TrackerState, Panoptic[jax.Array]]:
    return TRACKERS[name].step(state, detection)


def step_together(
    program: Program, variables: Variables, states: Sequence[State], frames: Sequence[Input]
) -> list[tuple[State, Output]]:
    """`step` for several streams of one padded size, as one batch."""
    one_step = functools.partial(step, program, variables)
    if len(states) == 1:
        return [one_step(states[0], frames[0])]
    return _unstack(jax.vmap(one_step)(*_stack(list(zip(states, frames)))))


@jax.jit
def _stack[T](trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
def _unstack[T](tree: T) -> list[T]:
    count = len(jax.tree.leaves(tree)[0])
    return [jax.tree.map(operator.itemgetter(index), tree) for index in range(count)]


def first_state(program: Program, size: Size, earlier: State | None = None) -> State:
    """For frames padded to `size`. After a cut, track ids count on from the `earlier` state's."""
    memory = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), _shapes(program.model, size)[0])
    tracks = {name: _no_tracks(name, program.model, size) for name in program.trackers}
    if earlier:
        tracks = {k: x._replace(next_id=earlier.tracks[k].next_id) for k, x in tracks.items()}
    return State(np.False_, memory, tracks)


@functools.lru_cache(maxsize=32)
def _shapes(model: Model, size: Size) -> tuple[Any, Detection]:
    """Of the model's memory, and of its detections."""

    def first_step() -> tuple[Any, Detection]:
        image = jnp.zeros((*size, 3), jnp.uint8)
        inputs = (None, False, image, jnp.array(size), False)
        (memory, detection), _ = model.init_with_output(jax.random.key(0), *inputs, method="step")
        return memory, detection._replace(image=image)

    return jax.eval_shape(first_step)


@functools.lru_cache(maxsize=32)
def _no_tracks(name: str, model: Model, size: Size) -> TrackerState:
    def start() -> TrackerState:
        return TRACKERS[name].start(jax.tree.map(jnp.zeros_like, _shapes(model, size)[1]))

    return jax.device_get(jax.jit(start)())
