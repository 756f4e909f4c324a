import jax.numpy as jnp
import pytest

from vps_jax.config.loading import load_config
from vps_jax.training.optimizer import make_optimizer, stage_optimizer


def test_stage_2_warms_up_and_slows_the_transformer():
    config = load_config("configs/global_s1.py", {"optimizer.backbone_factor": "0.5"})
    assert stage_optimizer(config, config.stages["stage1"]).warmup_steps == 0
    factors = {
        "video/time/key/kernel": 0.1,
        "video/expansion/bias": 1,
        "flow/x": 1,
        "backbone/x": 0.5,
    }
    optimizer = make_optimizer(stage_optimizer(config, config.stages["stage2"]), 1e-3, 1000)
    ones = dict.fromkeys(factors, jnp.ones(()))
    updates, _ = optimizer.update(ones, optimizer.init(ones), ones)
    for path, factor in factors.items():  # Adam's first step is as large as the rate.
        assert updates[path] == pytest.approx(-factor * 1e-3 / 201, rel=1e-4)
