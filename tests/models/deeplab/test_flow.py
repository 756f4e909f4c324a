import jax
import numpy as np

from vps_jax.datasets.synthetic.render import render
from vps_jax.datasets.synthetic.street import Street
from vps_jax.models.deeplab.flow import photometric_loss, smoothness_loss


def test_the_true_flow_has_the_least_photometric_loss():
    street = Street((5, 0))
    before, now = (render(street.shapes, street.camera, t, (64, 128), street.light) for t in (2, 3))
    flow = now.flow.reshape(1, 16, 4, 32, 4, 2).mean((2, 4))
    frames = (now.image[None], before.image[None], np.ones((1, 64, 128), bool))
    measure = jax.jit(lambda flow: photometric_loss(flow, *frames, (1, 4)))
    assert measure(flow) < 0.6 * min(map(measure, (0 * flow, -flow, flow[..., ::-1], 2 * flow)))
    ramp = np.moveaxis(np.indices((16, 32), np.float32), 0, -1)[None]
    assert smoothness_loss(ramp, frames[0]) == 0 < smoothness_loss(ramp**2, frames[0])
