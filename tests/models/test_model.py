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
from vps_jax.models.deeplab.targets import make_targets, with_earlier_centers
from vps_jax.models.deeplab.video_module import VideoModule
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.nn.remat import recomputing
from vps_jax.structures import Clip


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


def test_next_frame_offsets_point_to_where_an_object_was():
    pair = np.zeros((2, 4, 8), np.uint8)
    pair[0, 1, 1], pair[1, 2, 5], pair[1, 0, 0] = 1, 1, 2  # The second is new.
    table = jnp.array([255, 3, 3]), jnp.array([0, 1, 2])
    targets = make_targets(jnp.asarray(pair[1]), *table, LABELS.thing_table, 1, 0)
    targets = with_earlier_centers(targets, jnp.asarray(pair), 3)
    assert targets.offsets[:, 2, 5].tolist() == [-1, -4]
    assert np.argwhere(targets.offset_weight).tolist() == [[2, 5]]


def test_a_model_built_after_its_settings_changed_is_another_model():
    settings = load_config("configs/global_s1.py:smoke").model
    first = build_model(settings, LABELS)
    changed = load_config("configs/global_s1.py:smoke", {"model.postprocess.nms_window": "9"}).model
    assert first != build_model(changed, LABELS)  # Or it would run the first one's program.


@pytest.mark.parametrize("name", ["vip_deeplab", "mask2former_swin_t"])
def test_remat_changes_no_loss(name):
    flags = {"model.decoder.dropout": "0.3"} if name == "vip_deeplab" else {}
    model = build_model(load_config(f"configs/{name}.py:smoke", flags).model, LABELS)
    variables, rng = as_variables(randomized(weight_shapes(model))), np.random.default_rng(0)
    slots = rng.integers(4, size=(1, 2, 4, 4), dtype=np.uint8).repeat(8, 2).repeat(8, 3)
    images = rng.integers(256, size=(1, 2, 32, 32, 3), dtype=np.uint8)
    table = np.int32([[0, 1, 3, 4]]), np.int32([[0, 0, 1, 2]])
    clip = Clip(images, slots, *table, np.ones((1, 32, 32), bool), np.ones(1, bool))

    def terms():
        loss = functools.partial(model.apply, method="loss", rngs={"dropout": jax.random.key(0)})
        return jax.device_get(jax.jit(loss)(variables, clip))

    plain = terms()
    with recomputing():
        assert terms() == pytest.approx(plain, rel=1e-6)
