"""The streaming step for frames of one size, as a JAX function and as a `jax.export` artifact."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from vps_jax.errors import UserError
from vps_jax.inference.device_scaling import scale_image, scale_slots
from vps_jax.inference.predictor import Predictor
from vps_jax.inference.step import Input, State, first_state, step
from vps_jax.io.images import check_frame_size
from vps_jax.io.scaling import PADDING_COLOR
from vps_jax.structures import DEFAULT_RATE, Panoptic, Size


def make_step(
    predictor: Predictor, size: Size
) -> tuple[State, Callable[..., tuple[State, Panoptic[jax.Array]]]]:
    """A video's first state, and a pure `step(state, frame, seconds)` that gives (state, result).

    A frame is [*size, 3] uint8, and so large is its result. `seconds` is since the last frame.
    """
    check_frame_size(*size)
    size = (size[0], size[1])
    program, extent = predictor.program(), predictor.scaled_size(size)
    padded = predictor.padded_size(extent)

    def sized_step(
        state: State, frame: ArrayLike, seconds: ArrayLike = 1 / DEFAULT_RATE
    ) -> tuple[State, Panoptic[jax.Array]]:
        frame = jnp.asarray(frame)
        if (frame.shape, frame.dtype) != ((*size, 3), jnp.uint8):
            raise UserError(f"a frame must be uint8 {(*size, 3)}, not {frame.dtype} {frame.shape}.")
        canvas = jnp.broadcast_to(jnp.array(PADDING_COLOR, jnp.uint8), (*padded, 3))
        image = canvas.at[: extent[0], : extent[1]].set(scale_image(frame, extent))
        inputs = Input(image, jnp.array(extent), jnp.float32(seconds))
        state, output = step(program, predictor.variables, state, inputs)
        panoptic = output.tracked[predictor.tracker]
        slots = scale_slots(panoptic.slots[: extent[0], : extent[1]], size)
        return state, panoptic._replace(slots=slots)

    return first_state(program, padded), sized_step


def export(predictor: Predictor, size: Size, platforms: Sequence[str] | None = None) -> bytes:
    """(frame, seconds, *state) to (slots, classes, track_ids, scores, *state), weights included.

    A video's first state is all zeros, so that a caller needs only the shapes.
    """
    first, sized_step = make_step(predictor, size)
    leaves, structure = jax.tree.flatten(first)

    def flat_step(frame: jax.Array, seconds: jax.Array, *flat: jax.Array) -> tuple[Any, ...]:
        state: State = jax.tree.unflatten(structure, flat)
        tracks = jax.tree.map(
            lambda kept, empty: jnp.where(state.started, kept, empty), state.tracks, first.tracks
        )
        state, panoptic = sized_step(state._replace(tracks=tracks), frame, seconds)
        return *panoptic, *jax.tree.leaves(state)

    shapes = [jax.ShapeDtypeStruct((*size, 3), np.uint8), jax.ShapeDtypeStruct((), np.float32)]
    shapes += [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves]
    return bytes(jax.export.export(jax.jit(flat_step), platforms=platforms)(*shapes).serialize())
