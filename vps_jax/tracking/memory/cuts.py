"""Notices a cut: a frame that differs from the last far more than frames have lately."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from vps_jax.structures import Detection

_CELLS = (6, 12)
_POINTS = 8  # Along each side of a cell.
# A cut changes more than this share of the classes or, given frames, half the cells by this share
# of the colour range.
_MIN_CHANGE = (0.3, 0.05)
_RATIO = 3.0  # A cut also changes this many times as much as is usual.
_UPDATE_RATE = 0.3  # The newest frame's share in what is usual.


class Scene(NamedTuple):
    thumbnail: Shaped[Array, "..."]  # Mean colours by cell or, without frames, sampled classes.
    usual_change: Float[Array, ""]  # A running mean over frames; −1, then 0, until it is known.


def sample(pixels: Any) -> Any:
    """The points that a thumbnail is made of, from [H, W, ...] pixels of NumPy's or JAX's."""
    rows, columns = (
        (2 * np.arange(cells * _POINTS) + 1) * side // (2 * cells * _POINTS)
        for cells, side in zip(_CELLS, pixels.shape)
    )
    return pixels[rows[:, None], columns]


def _thumbnail(detection: Detection) -> Shaped[Array, "..."]:
    if detection.image is None:
        return detection.panoptic.classes[sample(detection.panoptic.slots)]
    colors = sample(detection.image) / 255
    return colors.reshape(_CELLS[0], _POINTS, _CELLS[1], _POINTS, 3).mean((1, 3))


def _color_change(difference: Float[Array, "rows columns 3"]) -> Float[Array, ""]:
    """Of the median cell. Neither a change of exposure is a cut, nor a wiper or a passing pole."""
    return jnp.median(jnp.abs(difference - jnp.median(difference)).mean(-1))


def empty(like: Detection) -> Scene:
    return Scene(jnp.zeros_like(jax.eval_shape(_thumbnail, like)), jnp.float32(-1))


def detect_cut(scene: Scene, detection: Detection) -> tuple[Scene, Bool[Array, ""]]:
    """The updated scene, and whether this frame begins another. The first two frames never do."""
    thumbnail, has_image = _thumbnail(detection), detection.image is not None
    if has_image:
        change = _color_change(thumbnail - scene.thumbnail)
    else:
        change = (thumbnail != scene.thumbnail).mean(dtype=jnp.float32)
    usual = scene.usual_change
    is_cut = (usual > 0) & (change > _MIN_CHANGE[has_image]) & (change > _RATIO * usual)
    updated = jnp.where(usual > 0, usual + _UPDATE_RATE * (change - usual), change)
    updated = jnp.where((usual < 0) | is_cut, 0, jnp.maximum(updated, 1e-6))
    return Scene(thumbnail, updated), is_cut
