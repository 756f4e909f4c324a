import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from tests.ops.helpers import noise, rng
from vps_jax.ops.warp import warp_image, warp_slots


def test_warps_match_scipy():
    image, flow = noise(2, 9, 11), 3 * noise(2, 9, 11)
    where = np.indices((9, 11)) + flow
    expected = [ndimage.map_coordinates(plane, where, order=1, mode="nearest") for plane in image]
    np.testing.assert_allclose(warp_image(jnp.asarray(image), flow)[0], expected, atol=1e-5)
    slots = rng.integers(1, 200, (9, 11)).astype(np.uint8)
    expected = ndimage.map_coordinates(slots, where, order=0, mode="grid-constant")
    np.testing.assert_array_equal(warp_slots(slots, flow), expected)
