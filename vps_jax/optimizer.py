"""AdamW with warm-up, polynomial or cosine decay, and optional clipping."""

import jax.numpy as jnp
import optax

from vps_jax.config.run_settings import OptimizerSettings
from vps_jax.models.variables import Weights, matches
from vps_jax.structures import Array

# From the share of a stage that is done to the share of the rate's range that is left.
_DECAYS = {
    "polynomial": lambda done: (1 - done) ** 0.9,
    "cosine": lambda done: (1 + jnp.cos(jnp.pi * done)) / 2,
}


def schedule(settings: OptimizerSettings, peak: float, steps: int) -> optax.Schedule:
    decay, final = _DECAYS[settings.schedule], settings.final_rate

    def rate(step: Array) -> Array:
        warmth = jnp.minimum(1, (step + 1) / (settings.warmup_steps + 1))
        return warmth * (final + (peak - final) * decay(step / steps))

    return rate


def make_optimizer(
    settings: OptimizerSettings, peak: float, steps: int
) -> optax.GradientTransformation:
    def decays(params: Weights) -> dict[str, bool]:
        return {path: not matches(path, settings.no_decay) for path in params}

    def in_backbone(params: Weights) -> dict[str, bool]:
        return {path: path.startswith("backbone/") for path in params}

    clipping = settings.max_gradient_norm
    return optax.chain(
        optax.clip_by_global_norm(clipping) if clipping else optax.identity(),
        optax.adamw(
            schedule(settings, peak, steps), weight_decay=settings.weight_decay, mask=decays
        ),
        optax.masked(optax.scale(settings.backbone_factor), in_backbone),
    )
