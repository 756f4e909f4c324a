import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vps_jax.datasets.synthetic.render import render
from vps_jax.datasets.synthetic.street import Street
from vps_jax.models.deeplab.flow import STRIDES, match_coarse_to_fine
from vps_jax.models.deeplab.flow_loss import end_point_loss, photometric_loss, smoothness_loss
from vps_jax.models.deeplab.warped_past import warped_past


def test_the_true_flow_has_the_least_photometric_loss():
    street = Street((5, 0))
    before, now = (render(street.shapes, street.camera, t, (64, 128), street.light) for t in (2, 3))
    flow = now.flow.reshape(1, 16, 4, 32, 4, 2).mean((2, 4))
    frames = (now.image[None], before.image[None], np.ones((1, 64, 128), bool))
    measure = jax.jit(lambda flow: photometric_loss(flow, *frames, (1, 4)))
    assert measure(flow) < 0.6 * min(map(measure, (0 * flow, -flow, flow[..., ::-1], 2 * flow)))
    ramp = np.moveaxis(np.indices((16, 32), np.float32), 0, -1)[None]
    assert smoothness_loss(ramp, frames[0]) == 0 < smoothness_loss(ramp**2, frames[0])


def test_matching_follows_motion_beyond_any_one_levels_reach():
    rng, shift = np.random.default_rng(0), np.array([-12, 52])
    canvas = rng.normal(size=(320, 448, 24)).astype("f4")

    def levels(corner):
        """Unit vectors that vary smoothly over about a cell."""
        for stride in STRIDES:
            smooth = cv2.GaussianBlur(canvas, (0, 0), 0.4 * stride)
            rows, columns = (start + np.arange(stride // 2, n, stride) for start, n in corner)
            x = smooth[rows][:, columns]
            yield jnp.asarray(x / np.sqrt(np.square(x).mean(-1, keepdims=True)))[None]

    now, before = ([*levels([*zip(corner, (192, 320))])] for corner in ((64, 64), 64 - shift))
    flow = jax.jit(match_coarse_to_fine, static_argnums=2)(now, before, (2, 2, 2, 2))[1]
    assert np.median(np.linalg.norm(flow[0, 8:, :-20] - shift, axis=-1)) < STRIDES[0] / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_warped_past_has_the_flow_that_it_states(seed):
    noise = np.random.default_rng(seed).uniform(0, 255, (8, 16, 3)).astype("u1")
    image, things = cv2.resize(noise, (128, 64)), np.zeros((64, 128), bool)
    things[20:44, 40:80] = True
    make = jax.jit(warped_past, static_argnums=(3, 4))
    past, flow = map(np.array, make(jax.random.key(seed), image, things, 2, 24.0))
    rows, columns = np.indices((64, 128), "f4") + flow
    errors = np.abs(cv2.remap(past[-1], columns, rows, cv2.INTER_LINEAR) - image.astype(int))
    assert np.median(errors[things]) <= 2 and np.median(errors[~things]) <= 2
    assert np.abs(past[0] - image.astype(int)).mean() > np.abs(past[1] - image.astype(int)).mean()


def test_the_end_point_loss_is_the_mean_distance_on_valid_cells():
    known, valid = np.zeros((1, 2, 8, 8), "f4"), np.ones((1, 8, 8), bool)
    known[0, :, :4], known[0, :, 4:], valid[0, 7] = np.reshape([3, 4], (2, 1, 1)), 99, False
    loss = jax.jit(end_point_loss)(np.zeros((1, 2, 2, 2), "f4"), known, valid)
    assert loss == pytest.approx(5, abs=1e-3)
