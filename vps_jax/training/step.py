"""The jitted training step of one stage."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from vps_jax.models import variables
from vps_jax.models.base import Model
from vps_jax.models.variables import Weights
from vps_jax.nn.layers import LIVE_STATS
from vps_jax.sharding import Layout
from vps_jax.structures import Array, Clip


class TrainState(NamedTuple):
    """What a step changes. Frozen weights stay outside, so no step can touch them."""

    params: Weights
    statistics: Weights
    optimizer: optax.OptState


def split_weights(weights: Weights, frozen: Iterable[str]) -> tuple[Weights, Weights, Weights]:
    """The parameters that train, the statistics that follow the batches, and the frozen rest."""
    fixed = {path: x for path, x in weights.items() if variables.matches(path, frozen)}
    statistics = {p: x for p, x in weights.items() if p not in fixed and variables.is_statistic(p)}
    params = {
        path: x for path, x in weights.items() if path not in fixed and path not in statistics
    }
    return params, statistics, fixed


Step = Callable[[TrainState, Weights, Clip, Array], tuple[TrainState, dict[str, Array]]]


def make_step(
    model: Model, optimizer: optax.GradientTransformation, layout: Layout, seed: int
) -> Step:
    """(state, frozen weights, clips, step number) to the next state and the loss terms.

    A step whose loss or gradient isn't finite changes nothing, and reports `skipped`.
    """

    def step(
        state: TrainState, frozen: Weights, clip: Clip, number: Array
    ) -> tuple[TrainState, dict[str, Array]]:
        def total_loss(params: Weights) -> tuple[Array, tuple[dict[str, Array], Weights]]:
            terms, updated = model.apply(
                variables.as_variables(params | state.statistics | frozen, live=state.statistics),
                clip,
                method="loss",
                mutable=[LIVE_STATS],
                rngs={"dropout": jax.random.fold_in(jax.random.key(seed), number)},
            )
            return sum(terms.values()), (terms, variables.flatten(updated))

        (loss, (terms, statistics)), grads = jax.value_and_grad(total_loss, has_aux=True)(
            state.params
        )
        updates, moments = optimizer.update(grads, state.optimizer, state.params)
        params: Weights = optax.apply_updates(state.params, updates)  # type: ignore[assignment]
        finite = jnp.isfinite(loss + optax.tree.norm(grads))
        stepped = TrainState(params, statistics, moments)
        state = jax.tree.map(lambda new, old: jnp.where(finite, new, old), stepped, state)
        return state, {"loss": loss, **terms, "skipped": ~finite}

    shardings = (layout.replicated, layout.replicated, layout.batch, layout.replicated)
    return jax.jit(step, in_shardings=shardings, out_shardings=layout.replicated, donate_argnums=0)
