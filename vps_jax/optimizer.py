"""Adam with warm-up and polynomial decay."""

import jax.numpy as jnp
import optax
from ml_collections import ConfigDict


def schedule(settings: ConfigDict, peak: float, steps: int) -> optax.Schedule:
    decay = optax.polynomial_schedule(peak, 0, settings.decay_power, steps)
    return lambda step: decay(step) * jnp.minimum(1, (step + 1) / (settings.warmup_steps + 1))


def make_optimizer(settings: ConfigDict, peak: float, steps: int) -> optax.GradientTransformation:
    return optax.adam(schedule(settings, peak, steps))
