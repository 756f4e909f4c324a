"""The moving averages of the weights and of BatchNorm's statistics."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.support.runs import TOY, changed
from vps_jax import UserError
from vps_jax.training.step import TrainState, _averaged, _caught_up
from vps_jax.training.trainer import Trainer

EMA = "--config.optimizer.ema_decay=0.9"


def test_the_average_follows_its_recurrence():
    adam, weights = optax.adam(1.0), {"w": jnp.zeros(())}
    state, expected = TrainState(weights, {}, adam.init(weights), weights), 0
    for value, decay in (10, 1 / 10), (20, 2 / 11), (30, 0.25), (40, 0.25):
        moments = adam.update(weights, state.optimizer)[1]
        stepped = state._replace(params={"w": jnp.float32(value)}, optimizer=moments)
        state = jax.jit(_averaged, static_argnums=1)(stepped, 0.25)
        expected = decay * expected + (1 - decay) * value
        np.testing.assert_allclose(state.weights()["w"], expected, rtol=1e-6)


def test_the_average_is_the_model_and_resumes_exactly(toy_run, cli, tmp_path, monkeypatch):
    cli(TOY, EMA, f"--workdir={tmp_path}/whole")
    assert changed(toy_run / "stage1", tmp_path / "whole/stage1")

    def stop_within_stage_2(trainer, stage):
        if trainer.step == 3:
            trainer._wait_for_files()
            raise UserError("Stopped.")

    words = (TOY, EMA, "--config.checkpoint_every=1", f"--workdir={tmp_path}/broken")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "validate_if_due", stop_within_stage_2)
        cli(*words, fails=True)
    assert "at step 3" in cli(*words)
    assert not changed(tmp_path / "whole", tmp_path / "broken")


def test_slow_statistics_forget_their_start_in_a_short_stage():
    def step(variance, number):
        moved = {"var": 0.99 * variance["var"] + 0.01 * 1e-6}
        return _caught_up(variance, moved, 0.99, number), None

    early = jax.lax.scan(step, {"var": jnp.ones(())}, jnp.arange(1, 201))[0]
    assert early["var"] == pytest.approx(1e-6, rel=0.05)
    assert step({"var": jnp.ones(())}, jnp.int32(2000))[0]["var"] == pytest.approx(0.99)
