"""Each form for the CPU gives what its plain form does, and reaches no other platform."""

import functools
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.ops.helpers import noise
from vps_jax import ops
from vps_jax.ops.attention import attend
from vps_jax.ops.convolution import conv, depthwise_conv, matmul
from vps_jax.ops.cpu.stored import stored
from vps_jax.ops.cpu.switch import SCOPE
from vps_jax.ops.normalization import normalize_channels
from vps_jax.ops.pooling import max_pool
from vps_jax.ops.reductions import top_k_weights, weighted_sum
from vps_jax.ops.residual import add_residual


def attention(query, key, value, bias=None):
    return attend(query, key, value, 3, bias)


# Each is a function, and the shapes of its arguments.
CASES = {
    "matmul to fewer channels": (matmul, (2, 9, 8), (8, 3)),
    "matmul to more channels": (matmul, (2, 9, 3), (3, 8)),
    "winograd": (conv, (2, 17, 19, 64), (3, 3, 64, 72)),
    "dilated winograd": (functools.partial(conv, dilation=6), (1, 17, 33, 64), (3, 3, 64, 72)),
    "depthwise": (functools.partial(depthwise_conv, dilation=1), (2, 17, 29, 4), (5, 5, 4)),
    "dilated depthwise": (functools.partial(depthwise_conv, dilation=6), (2, 17, 29, 4), (3, 3, 4)),
    "attention": (attention, (2, 5, 12), (2, 7, 12), (2, 7, 12)),
    "masked attention": (attention, (2, 5, 12), (2, 7, 12), (2, 7, 12), (2, 1, 5, 7)),
    "window attention": (attention, *[(2, 4, 5, 12)] * 3, (3, 5, 5)),
    "shifted window attention": (attention, *[(2, 4, 5, 12)] * 3, (4, 3, 5, 5)),
    "max pool": (max_pool, (2, 6, 8, 3)),
    "max pool of odd sides": (max_pool, (2, 7, 9, 3)),
    "layer norm": (normalize_channels, (2, 3, 5, 8), (8,), (8,)),
    "residual": (add_residual, (2, 5), (2, 5)),
    "top k with ties": (lambda x: x * top_k_weights(jnp.round(4 * x), 37), (3, 200)),
    "weighted sum": (lambda x, weights: weighted_sum(x, jax.nn.relu(weights)), (3, 20), (3, 20)),
}
each_case = pytest.mark.parametrize("name", CASES)


def with_gradients(name):
    """A case as a new function, which also gives the gradients; and arguments for it."""
    function, *shapes = CASES[name]

    def run(*inputs):
        result, pull_back = jax.vjp(function, *inputs)
        return result, *pull_back(jnp.cos(jnp.arange(result.size)).reshape(result.shape))

    return run, [noise(*shape) for shape in shapes]


@pytest.fixture(scope="module")
def plain():
    """By case: the arguments, and the results with the switch taken out."""
    found = {}
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lax, "platform_dependent", lambda *arrays, cpu, default: default(*arrays))
        for name in CASES:
            run, inputs = with_gradients(name)
            lowered = jax.jit(run).lower(*inputs)
            assert not has_cpu_form(lowered)
            found[name] = inputs, lowered.compile()(*inputs)
    jax.clear_caches()
    return found


def has_cpu_form(lowered):
    return SCOPE in lowered.as_text(debug_info=True)


@each_case
def test_values_and_gradients_match_the_plain_form(name, plain):
    inputs, results = plain[name]
    for ours, expected in zip(jax.jit(with_gradients(name)[0])(*inputs), results, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5 * abs(expected).max())


@each_case
def test_only_a_cpu_gets_its_form_even_under_vmap(name):
    run, inputs = with_gradients(name)
    traced = jax.jit(jax.vmap(run)).trace(*(np.stack([x, x]) for x in inputs))
    for platform in "cpu", "cuda", "tpu":
        lowered = traced.lower(lowering_platforms=(platform,))
        assert has_cpu_form(lowered) == (platform == "cpu")
        assert "stablehlo.case" not in lowered.as_text()


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_stored_changes_no_value_or_gradient(dtype):
    x = jnp.array([0, -1e-30, 1 / 3, 3e38, -np.inf, np.nan], dtype)
    value, backward = jax.vjp(stored, x)
    for result in value, *backward(x):
        assert result.dtype == dtype
        np.testing.assert_array_equal(np.float32(result), np.float32(x))


def test_there_is_one_switch_and_only_ops_know_of_it():
    folder = pathlib.Path(ops.__file__).parent
    for path in folder.parent.rglob("*.py"):
        text = path.read_text()
        assert "ops.cpu" not in text or path.is_relative_to(folder), path
        assert "platform_dependent" not in text or path == folder / "cpu/switch.py", path
