"""The jitted training step of one stage."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Integer, PRNGKeyArray, Shaped

from vps_jax.config.run_settings import RunSettings
from vps_jax.models import variables
from vps_jax.models.base import Model
from vps_jax.models.variables import Weights
from vps_jax.nn.layers import LIVE_STATS
from vps_jax.nn.remat import recomputing
from vps_jax.runtime.mesh import Layout
from vps_jax.structures import Clip


class TrainState(NamedTuple):
    """What a step changes. Frozen weights stay outside, so no step can touch them."""

    params: Weights
    statistics: Weights
    optimizer: optax.OptState
    average: Weights | None = None  # The EMA of the parameters and statistics, if one is kept.

    def weights(self) -> Weights:
        """Its part of the model."""
        return self.average or self.params | self.statistics

    def _beside_weights(self) -> tuple[Any, ...]:
        return (self.optimizer, self.params, self.statistics) if self.average else (self.optimizer,)

    def hidden(self) -> list[Array]:
        """What a checkpoint must hold beside `weights`."""
        return jax.tree.leaves(self._beside_weights())

    def with_hidden(self, arrays: list[Array]) -> Self:
        parts = jax.tree.unflatten(jax.tree.structure(self._beside_weights()), arrays)
        return self._replace(**dict(zip(("optimizer", "params", "statistics"), parts)))


def split_weights(weights: Weights, frozen: Iterable[str]) -> tuple[Weights, Weights, Weights]:
    """The parameters that train, the statistics that follow the batches, and the frozen rest."""
    fixed = {path: x for path, x in weights.items() if variables.matches(path, frozen)}
    statistics = {p: x for p, x in weights.items() if p not in fixed and variables.is_statistic(p)}
    params = {
        path: x for path, x in weights.items() if path not in fixed and path not in statistics
    }
    return params, statistics, fixed


def _accumulated(
    run: Callable, state: TrainState, clip: Clip[Array], key: PRNGKeyArray, parts: int
) -> Any:
    """The mean of `run`'s results over parts of the batch. A part has clips of every device."""
    if parts == 1:
        return run(state.statistics, clip, key)
    clips = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), clip)

    def add(carry: Any, part: Any) -> tuple[Any, dict[str, Array]]:
        grads, (terms, statistics) = run(carry[1], *part)
        return (optax.tree.add_scale(carry[0], 1 / parts, grads), statistics), terms

    start = (optax.tree.zeros_like(state.params), state.statistics)
    keys = jax.random.split(key, parts)
    (grads, statistics), terms = jax.lax.scan(add, start, (clips, keys))
    return grads, (jax.tree.map(jnp.mean, terms), statistics)


def _steps_done(moments: optax.OptState) -> Integer[Array, ""]:
    """In this stage."""
    return optax.tree.get_all_with_path(moments, "count")[0][1]


def _caught_up(old: Weights, new: Weights, kept: float, steps: Integer[Array, ""]) -> Weights:
    """BatchNorm's statistics, which keep the share `kept` a step, move faster early in a stage.

    Their start can be a million times the true variance, and would spoil a short run's model.
    """
    factor = jnp.maximum(1, jnp.minimum(0.1, 10 / steps) / (1 - kept))
    return {path: old[path] + factor * (new[path] - old[path]) for path in old}


def _averaged(state: TrainState, decay: float) -> TrainState:
    """Moves the average on. Early in a stage it forgets faster, so the start doesn't linger."""
    if state.average is None:
        return state
    steps = _steps_done(state.optimizer)
    share = 1 - jnp.minimum(decay, steps / (steps + 9))
    average: Any = optax.incremental_update(state.params | state.statistics, state.average, share)
    return state._replace(average=average)


def make_step(
    model: Model, optimizer: optax.GradientTransformation, layout: Layout, config: RunSettings
) -> Any:
    """Jits (state, frozen weights, clips, [seed, step]) to the next state and the loss terms.

    A step whose loss or gradient isn't finite changes nothing, and reports `skipped`.
    """

    def total_loss(
        params: Weights, statistics: Weights, clip: Clip[Array], key: PRNGKeyArray, frozen: Weights
    ) -> tuple[Float[Array, ""], tuple[dict[str, Float[Array, ""]], Weights]]:
        weights = jax.lax.with_sharding_constraint(params | statistics | frozen, layout.replicated)
        with recomputing() if config.remat else contextlib.nullcontext():
            terms, updated = model.apply(
                variables.as_variables(weights, live=statistics),
                jax.lax.with_sharding_constraint(clip, layout.batch),
                method="loss",
                mutable=[LIVE_STATS],
                rngs={"dropout": key},
            )
        loss = functools.reduce(jnp.add, terms.values())
        return loss, ({"loss": loss, **terms}, variables.flatten(updated))

    def step(
        state: TrainState, frozen: Weights, clip: Clip[Array], counter: Integer[Array, "2"]
    ) -> tuple[TrainState, dict[str, Shaped[Array, ""]]]:
        run = functools.partial(jax.grad(total_loss, has_aux=True), state.params, frozen=frozen)
        key = jax.random.fold_in(jax.random.key(counter[0]), counter[1])
        grads, (terms, statistics) = _accumulated(run, state, clip, key, config.accumulate)
        updates, moments = optimizer.update(grads, state.optimizer, state.params)
        params: Weights = optax.apply_updates(state.params, updates)  # type: ignore[assignment]
        kept = getattr(model, "batch_norm_decay", 0.9) ** config.accumulate
        if kept > 0.9:
            statistics = _caught_up(state.statistics, statistics, kept, _steps_done(moments))
        finite = jnp.isfinite(terms["loss"] + optax.tree.norm(grads))
        stepped = _averaged(
            TrainState(params, statistics, moments, state.average), config.optimizer.ema_decay
        )
        state = jax.tree.map(lambda new, old: jnp.where(finite, new, old), stepped, state)
        results = (state, terms | {"skipped": ~finite})
        shardings = (layout.of_weights(state), layout.replicated)
        return jax.lax.with_sharding_constraint(results, shardings)

    return jax.jit(step, donate_argnums=0)


def make_layout(config: RunSettings) -> Layout:
    return Layout(config.batch_size, config.accumulate, **config.mesh.to_dict())
