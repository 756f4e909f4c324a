"""AdamW with warm-up, polynomial or cosine decay, and optional clipping."""

import dataclasses

import optax

from vps_jax.config.run_settings import OptimizerSettings, RunSettings, StageSettings
from vps_jax.models.variables import Weights, matches


def stage_optimizer(config: RunSettings, stage: StageSettings) -> OptimizerSettings:
    """The run's settings, with the stage's own warm-up if it has one."""
    if stage.warmup_steps is None:
        return config.optimizer
    return dataclasses.replace(config.optimizer, warmup_steps=stage.warmup_steps)  # type: ignore[type-var]


def schedule(settings: OptimizerSettings, peak: float, steps: int) -> optax.Schedule:
    """The decay runs from the first step, and the warm-up scales it."""
    final, warmup_steps = settings.final_rate, settings.warmup_steps
    if settings.schedule == "cosine":
        decay = optax.cosine_decay_schedule(peak, steps, alpha=final / peak)
    else:
        decay = optax.polynomial_schedule(peak, final, power=0.9, transition_steps=steps)
    warmup = optax.linear_schedule(1 / (warmup_steps + 1), 1, warmup_steps)
    return lambda step: warmup(step) * decay(step)


def make_optimizer(
    settings: OptimizerSettings, peak: float, steps: int
) -> optax.GradientTransformation:
    def decays(params: Weights) -> dict[str, bool]:
        return {path: not matches(path, settings.no_decay) for path in params}

    def factor(path: str) -> float:
        own = next((x for pattern, x in settings.rate_factors if matches(path, [pattern])), 1.0)
        return own * settings.backbone_factor if path.startswith("backbone/") else own

    def scaled(updates: Weights, params: object) -> Weights:
        return {path: factor(path) * update for path, update in updates.items()}

    clipping = settings.max_gradient_norm
    return optax.chain(
        optax.clip_by_global_norm(clipping) if clipping else optax.identity(),
        optax.adamw(
            schedule(settings, peak, steps), weight_decay=settings.weight_decay, mask=decays
        ),
        optax.stateless(scaled),
    )
