import functools
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import LABELS, randomized

from vps_jax.config_files import load_config
from vps_jax.models import build_model
from vps_jax.models.deeplab.video_module import VideoModule
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.structures import Clip

CONFIGS = sorted(
    path.name for path in (pathlib.Path(__file__).parents[1] / "configs").glob("[!_]*.py")
)


@pytest.mark.parametrize("name", ["space", "global_s1", "local_s3"])
def test_streaming_equals_the_training_pass(name):
    model = build_model(load_config(f"configs/{name}.py:smoke").model, LABELS)
    variables = as_variables(randomized(weight_shapes(model)))
    whole = jax.jit(functools.partial(model.apply, variables))
    stream = jax.jit(functools.partial(model.apply, variables, method="stream"))
    video = np.random.default_rng(0).integers(256, size=(2, 5, 64, 96, 3), dtype=np.uint8)
    length = model.clip_spec(video=True).frames

    shapes = jax.eval_shape(stream, None, False, video[:, 0])[0]
    memory = jax.tree.map(jnp.zeros_like, shapes)
    for time in range(5):
        memory, streamed = stream(memory, time > 0, video[:, time])
        clip = video[:, np.maximum(np.arange(time - length + 1, time + 1), 0)]
        for ours, expected in zip(*map(jax.tree.leaves, (streamed, whole(clip))), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())

    for past in range(length - 1):
        changed = clip.copy()
        changed[:, past] //= 4
        difference = np.abs(whole(changed).logits - whole(clip).logits).max()
        assert difference == 0 if name == "space" else difference > 1e-5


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


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_traces_at_full_size_in_bfloat16(name):
    config = load_config(f"configs/{name}")
    model = build_model(config.model, LABELS, "bfloat16")
    spec, batch, size = model.clip_spec(video=True), config.batch_size, config.data.crop
    shape = jax.ShapeDtypeStruct
    table = shape((batch, 256), jnp.int32)
    clip = Clip(
        shape((batch, spec.frames, *size, 3), jnp.uint8),
        shape((batch, spec.labelled, *size), jnp.uint8),
        table,
        table,
        shape((batch, *size), bool),
        shape((batch,), bool),
    )
    variables = as_variables(weight_shapes(model))
    terms = jax.eval_shape(
        functools.partial(model.apply, method="loss", rngs={"dropout": jax.random.key(0)}),
        variables,
        clip,
    )
    assert {(term.shape, term.dtype.name) for term in terms.values()} == {((), "float32")}
