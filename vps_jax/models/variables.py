"""A model's parameters and statistics as one flat dict, from 'a/b/kernel' to its array."""

import fnmatch
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import traverse_util
from jaxtyping import PRNGKeyArray

from vps_jax.models.base import SIZE_MULTIPLE, Model
from vps_jax.nn.layers import FIXED_STATS, LIVE_STATS

# The values are NumPy arrays in a file, JAX arrays in training, and only shapes in a plan.
Weights = dict[str, Any]


def is_statistic(path: str) -> bool:
    return path.endswith(("/bn/mean", "/bn/var"))


def matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)


def flatten(variables: Mapping[str, Any]) -> Weights:
    collections = (traverse_util.flatten_dict(tree, sep="/") for tree in variables.values())
    return {path: value for collection in collections for path, value in collection.items()}


def as_variables(weights: Weights, live: Collection[str] = ()) -> dict[str, Any]:
    """Flax's collections. The BatchNorms whose statistics are named in `live` will train."""

    def collection(path: str) -> str:
        return LIVE_STATS if path in live else FIXED_STATS if is_statistic(path) else "params"

    flat = {f"{collection(path)}/{path}": value for path, value in weights.items()}
    return traverse_util.unflatten_dict(flat, sep="/")


def _initialize(model: Model, key: PRNGKeyArray) -> Weights:
    image = jnp.zeros((SIZE_MULTIPLE, SIZE_MULTIPLE, 3), jnp.uint8)
    extent = jnp.array(image.shape[:2])
    return flatten(model.init(key, None, False, image, extent, False, method="step"))


@functools.lru_cache(maxsize=4)
def weight_shapes(model: Model) -> dict[str, jax.ShapeDtypeStruct]:
    return jax.eval_shape(lambda: _initialize(model, jax.random.key(0)))


def init_weights(model: Model, seed: int) -> Weights:
    # The program runs once, so time spent on optimising it would be lost.
    options = {"xla_backend_optimization_level": 0}
    initialize = jax.jit(_initialize, static_argnums=0, compiler_options=options)
    return initialize(model, jax.random.key(seed, impl="unsafe_rbg"))
