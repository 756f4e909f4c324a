"""The streaming step, with post-processing and tracking, as one `jax.export` function."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from vps_jax.inference.predictor import Predictor, detect, memory_shapes
from vps_jax.io.scaling import PADDING_COLOR
from vps_jax.models.variables import as_variables
from vps_jax.structures import Array, Size
from vps_jax.tracking import TRACKERS


def export(predictor: Predictor, size: Size, platforms: Sequence[str] | None = None) -> bytes:
    """(frame, seconds, *state) to (slots, classes, track_ids, scores, *state), weights included.

    A frame is [*size, 3] uint8. A video's first state is all zeros.
    """
    model, saved, tracker = predictor.model, predictor.saved, TRACKERS[predictor.tracker]
    variables, padded = as_variables(saved.weights), predictor.padded_size(size)

    def find(memory: Any, started: Array, frame: Array) -> Any:
        canvas = jnp.broadcast_to(jnp.uint8(PADDING_COLOR), (*padded, 3))
        image = canvas.at[: size[0], : size[1]].set(frame)
        memory, found = detect(
            model, saved.fill_void, variables, memory, started, image, jnp.array(size)
        )
        return memory, found._replace(image=image)

    frame, flag = jax.ShapeDtypeStruct((*size, 3), jnp.uint8), jax.ShapeDtypeStruct((), bool)
    memory, like = jax.eval_shape(find, memory_shapes(model, padded), flag, frame)
    state, structure = jax.tree.flatten((flag, memory, jax.eval_shape(tracker.start, like)))

    def step(frame: Array, seconds: Array, *state: Array) -> tuple[Array, ...]:
        started, memory, tracks = jax.tree.unflatten(structure, state)
        memory, found = find(memory, started, frame)
        tracks = jax.tree.map(lambda x, y: jnp.where(started, x, y), tracks, tracker.start(found))
        tracks, (slots, *table) = tracker.step(tracks, found._replace(seconds=seconds))
        return slots[: size[0], : size[1]], *table, *jax.tree.leaves((True, memory, tracks))

    inputs = (frame, jax.ShapeDtypeStruct((), jnp.float32), *state)
    inputs = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs)
    return bytes(jax.export.export(jax.jit(step), platforms=platforms)(*inputs).serialize())
