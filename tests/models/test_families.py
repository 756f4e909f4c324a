import functools

import jax
import numpy as np
import pytest

from tests.support.helpers import LABELS, randomized
from vps_jax.config.loading import load_config
from vps_jax.models import build_model
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.nn.remat import recomputing
from vps_jax.structures import Clip


def test_a_model_built_after_its_settings_changed_is_another_model():
    settings = load_config("configs/global_s1.py:smoke").model
    first = build_model(settings, LABELS)
    changed = load_config("configs/global_s1.py:smoke", {"model.postprocess.nms_window": "9"}).model
    assert first != build_model(changed, LABELS)  # Or it would run the first one's program.


@pytest.mark.parametrize(
    "name", ["vip_deeplab", pytest.param("mask2former_swin_t", marks=pytest.mark.slow)]
)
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
        return jax.tree.map(float, jax.jit(loss)(variables, clip))

    plain = terms()
    with recomputing():
        assert terms() == pytest.approx(plain, rel=1e-6)
