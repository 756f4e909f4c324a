import numpy as np
import pytest
from scipy import ndimage

from tests.ops.helpers import noise
from vps_jax.ops.resize import resize


@pytest.mark.parametrize("size", [(12, 20), (6, 5), (7, 11), (2, 3)])
def test_resize_matches_scipy(size):
    x = noise(3, 5, 2)
    zoom = (size[0] / 3, size[1] / 5, 1)
    expected = ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(resize(x, size), expected, atol=1e-5)
