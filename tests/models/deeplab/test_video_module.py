import functools

import jax
import numpy as np
import pytest

from vps_jax.models.deeplab.video_module import VideoModule


def test_local_attention_reads_only_its_own_position_in_the_past():
    rng = np.random.default_rng(0)
    features, tokens, past = (
        rng.normal(size=s).astype("f4") for s in ((1, 3, 4, 6), (1, 3, 4, 8), (1, 2, 3, 4, 8))
    )
    changed = past.copy()
    changed[0, 0, 1, 2] += 1
    for attention, affected in ("local", 1), ("global", 12):
        module = VideoModule(attention, width=8, heads=2, position_grid=(2, 2))
        variables = module.init(jax.random.key(0), features, tokens, past)
        fresh = module.apply(variables, features, tokens, past)
        np.testing.assert_allclose(fresh, np.maximum(features, 0), atol=1e-6)
        variables = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype("f4"), variables)
        before, after = (module.apply(variables, features + 9, tokens, p) for p in (past, changed))
        assert (np.abs(before - after).max(-1) > 1e-6).sum() == affected


@pytest.mark.parametrize("width", [64, 1024])
def test_time_attention_starts_out_reading_the_same_place(width):
    rng = np.random.default_rng(0)
    features, earlier = np.abs(rng.normal(size=(2, 1, 4, 8, 32))).astype("f4")
    module = VideoModule("global", width, heads=1, position_grid=(4, 8))

    def run(module):
        module(features, module.reduce(features), module.reduce(earlier)[:, None])

    start = functools.partial(module.init_with_output, method=run, capture_intermediates=True)
    time = jax.jit(start)(jax.random.key(0))[1]["intermediates"]["time"]
    queries, keys = (time[name]["__call__"][0][0] for name in ("query", "key"))
    weights = np.array(jax.nn.softmax(queries @ keys.T / width**0.5))
    assert np.median(weights.diagonal()) > 0.5
