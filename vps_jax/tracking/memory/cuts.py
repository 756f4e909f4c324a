"""Notices a cut: a frame that differs from the last far more than frames have lately."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vps_jax.structures import Array, Detection

_CELLS = (6, 12)
_POINTS = 8  # Along each side of a cell.
_LEAST = (0.3, 0.07)  # A cut changes more than this share of the classes, or of the colour range,
_RATIO = 3.0  # and this many times what is usual.
_RENEWAL = 0.3  # The newest frame's share in what is usual.


class Scene(NamedTuple):
    sketch: Array  # The last frame's mean colours by cell or, without frames, sampled classes.
    usual: Array  # A running mean of the change from frame to frame; −1, then 0, until known.


def _sketch(detection: Detection) -> Array:
    rows, columns = (
        (2 * jnp.arange(cells * _POINTS) + 1) * side // (2 * cells * _POINTS)
        for cells, side in zip(_CELLS, detection.panoptic.slots.shape)
    )
    if detection.image is None:
        return detection.panoptic.classes[detection.panoptic.slots[rows[:, None], columns]]
    colors = detection.image[rows[:, None], columns] / 255
    colors = colors.reshape(_CELLS[0], _POINTS, _CELLS[1], _POINTS, 3).mean((1, 3))
    return colors - colors.mean()  # A change of exposure is no cut.


def empty(like: Detection) -> Scene:
    return Scene(jnp.zeros_like(jax.eval_shape(_sketch, like)), jnp.float32(-1))


def watch(scene: Scene, detection: Detection) -> tuple[Scene, Array]:
    """Also gives whether this frame begins another scene. The first two frames never do."""
    sketch, has_image = _sketch(detection), detection.image is not None
    change = jnp.abs(sketch - scene.sketch) if has_image else sketch != scene.sketch
    change = change.mean(dtype=jnp.float32)
    is_cut = (scene.usual > 0) & (change > _LEAST[has_image]) & (change > _RATIO * scene.usual)
    usual = jnp.where(scene.usual > 0, scene.usual + _RENEWAL * (change - scene.usual), change)
    usual = jnp.where((scene.usual < 0) | is_cut, 0, jnp.maximum(usual, 1e-6))
    return Scene(sketch, usual), is_cut
