import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support.helpers import LABELS, randomized
from vps_jax.config.loading import load_config
from vps_jax.models import build_model
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.training.optimizer import make_optimizer, schedule

SMOKE = "configs/mask2former_swin_t.py:smoke"


def test_streamed_clips_equal_clips_run_one_by_one():
    model = build_model(load_config(SMOKE).model, LABELS)
    variables = as_variables(randomized(weight_shapes(model)))
    whole = jax.jit(functools.partial(model.apply, variables))
    stream = jax.jit(functools.partial(model.apply, variables, method="stream"))
    video = np.random.default_rng(0).integers(256, size=(1, 4, 64, 96, 3), dtype=np.uint8)
    memory = jax.tree.map(jnp.zeros_like, jax.eval_shape(stream, None, False, video[:, 0])[0])
    for time in range(4):
        memory, streamed = stream(memory, time > 0, video[:, time])
        for ours, expected in zip(streamed, whole(video[:, [max(time - 1, 0), time]]), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def test_the_reports_optimiser():
    settings = load_config("configs/mask2former_swin_t.py").optimizer
    rate = schedule(settings, 1e-4, 100)
    assert [rate(step) for step in (0, 50, 100)] == pytest.approx([1e-4, 5.05e-5, 1e-6], 1e-4)
    paths = [
        "backbone/stem/kernel",
        "pixel_decoder/level_embedding",
        "backbone/stem_norm/scale",
        "query_decoder/level_embedding",
    ]
    params, optimizer = dict.fromkeys(paths, jnp.ones(())), make_optimizer(settings, 1e-4, 100)
    updates, _ = optimizer.update(
        jax.tree.map(jnp.zeros_like, params), optimizer.init(params), params
    )
    assert [updates[path] for path in paths] == pytest.approx([-5e-7, -5e-6, 0, 0])
