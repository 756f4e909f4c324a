import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support.helpers import LABELS, randomized
from vps_jax.config.loading import load_config
from vps_jax.models import build_model
from vps_jax.models.deeplab.heads import at_cell_middles
from vps_jax.models.deeplab.postprocess import Centers, carry_instances
from vps_jax.models.variables import as_variables, weight_shapes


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


def test_vip_deeplab_streams_what_it_trains_on():
    model = build_model(load_config("configs/vip_deeplab.py:smoke").model, LABELS)
    variables = as_variables(randomized(weight_shapes(model)))
    video = np.random.default_rng(0).integers(256, size=(2, 64, 96, 3), dtype=np.uint8)
    extent = np.array([64, 96])
    step = jax.jit(functools.partial(model.apply, variables, fill_void=False, method="step"))
    memory, _ = step(None, False, video[0], extent)
    memory = memory._replace(centers=Centers(np.int32([[10, 10], [50, 80]] * 16), np.int32(2)))
    _, found = step(memory, True, video[1], extent)
    heads = jax.jit(model.apply)(variables, video[None])
    np.testing.assert_allclose(found.logits, at_cell_middles(heads.logits[0]), atol=1e-4)
    carried = carry_instances(found.panoptic, heads.next_offsets[0], memory.centers)
    assert np.array_equal(found.carried_slots, carried)
