import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from vps_jax.ops.correlation import correlation
from vps_jax.ops.depthwise import depthwise_conv, grouped_conv
from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.resize import resize
from vps_jax.ops.warp import warp_image, warp_slots

rng = np.random.default_rng(0)


def noise(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("size", [(12, 20), (6, 5), (7, 11), (2, 3)])
def test_resize_matches_scipy(size):
    x = noise(3, 5, 2)
    zoom = (size[0] / 3, size[1] / 5, 1)
    expected = ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(resize(x, size), expected, atol=1e-5)


@pytest.mark.parametrize(("size", "dilation"), [(5, 1), (3, 6)])
def test_depthwise_values_and_gradients_match_the_grouped_convolution(size, dilation):
    x, kernel, weights = noise(2, 7, 9, 4), noise(size, size, 4), noise(2, 7, 9, 4)

    def through(conv):
        total = jax.value_and_grad(lambda x, k: (conv(x, k, dilation) * weights).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(total)(x, kernel))

    for ours, plain in zip(through(depthwise_conv), through(grouped_conv)):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)


def test_correlation_runs_over_dy_then_dx():
    first, second = noise(1, 4, 5, 3), noise(1, 4, 5, 3)
    costs = np.asarray(correlation(first, second, 1))[0]
    for y, x, dy, dx in np.ndindex(4, 5, 3, 3):
        inside = 0 <= y + dy - 1 < 4 and 0 <= x + dx - 1 < 5
        expected = (first[0, y, x] * second[0, y + dy - 1, x + dx - 1]).mean() if inside else 0
        assert costs[y, x, 3 * dy + dx] == pytest.approx(expected, abs=1e-6)


def test_warps_match_scipy():
    image, flow = noise(2, 9, 11), 3 * noise(2, 9, 11)
    where = np.indices((9, 11)) + flow
    expected = [ndimage.map_coordinates(plane, where, order=1, mode="nearest") for plane in image]
    np.testing.assert_allclose(warp_image(jnp.asarray(image), flow)[0], expected, atol=1e-5)
    slots = rng.integers(1, 200, (9, 11)).astype(np.uint8)
    expected = ndimage.map_coordinates(slots, where, order=0, mode="grid-constant")
    np.testing.assert_array_equal(warp_slots(slots, flow), expected)


def test_overlap_table_counts_and_weighs():
    rows, columns = rng.integers(250, size=(2, 30, 40)).astype(np.uint8)
    for weights in None, rng.random((30, 40)).astype(np.float32):
        expected = np.zeros((250, 251))
        np.add.at(expected, (rows, columns), 1 if weights is None else weights)
        np.testing.assert_allclose(
            overlap_table(rows, columns, (250, 251), weights), expected, 1e-6
        )
