"""Whether a model reads the past: its held-out loss, and that with another scene's past."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vps_jax.config.run_settings import RunSettings
from vps_jax.models.base import Model
from vps_jax.models.variables import Weights, as_variables
from vps_jax.pipeline import loader
from vps_jax.runtime.mesh import Layout
from vps_jax.structures import Clip
from vps_jax.training.plan import Stage

LOSS, CHANGE = "probe/loss", "probe/change_with_other_past"
_CLIPS = 32


@functools.partial(jax.jit, static_argnums=0)
def _loss(model: Model, weights: Weights, clip: Clip[Array]) -> Float[Array, ""]:
    terms: Any = model.apply(as_variables(weights), clip, method="loss")
    return jnp.stack([terms[name] for name in model.terms_with_past]).sum()


def probe_past(
    model: Model, weights: Weights, stage: Stage, config: RunSettings, layout: Layout
) -> dict[str, float]:
    """The values to log. It is empty if the stage or the model has no past to take away.

    The clips are drawn as in training, and are the same each time.
    """
    held = [sequence for sequence in stage.held_out.sequences if len(sequence.frames) > 1]
    if not (model.terms_with_past and stage.settings.video and held):
        return {}
    scenes = {sequence.scene or sequence.name for sequence in held}
    # With a single scene, the other past is from another time and crop of it.
    others = [x for x in stage.train if (x.scene or x.name) not in scenes] or stage.train
    draw = functools.partial(
        loader.batches,
        spec=model.clip_spec(video=True),
        data=dataclasses.replace(config.data, paste=0),  # type: ignore[type-var]
        batch_size=config.batch_size,
        stride=stage.stride,
        seed=0,
        steps=range(math.ceil(_CLIPS / config.batch_size)),
        share=layout.own_clips,
    )
    losses = []
    for own, other in zip(draw(held), draw(others)):
        swapped = own._replace(images=np.hstack([other.images[:, :-1], own.images[:, -1:]]))
        losses.append([float(_loss(model, weights, layout.place_clips(x))) for x in (own, swapped)])
    with_own, with_other = np.mean(losses, 0).tolist()
    return {LOSS: with_own, CHANGE: with_other - with_own}
