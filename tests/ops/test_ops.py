import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from vps_jax.nn.layers import attend
from vps_jax.ops.convolution import conv, direct_conv, matmul
from vps_jax.ops.correlation import correlation
from vps_jax.ops.depthwise import depthwise_conv
from vps_jax.ops.largest import among_largest
from vps_jax.ops.overlap import overlap_table
from vps_jax.ops.resize import resize
from vps_jax.ops.stored import stored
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


def assert_same_values_and_gradients(tuned, plain, *inputs):
    def through(function):
        result, pull_back = jax.vjp(function, *inputs)
        return result, *pull_back(jnp.cos(jnp.arange(result.size)).reshape(result.shape))

    for ours, expected in zip(*(jax.jit(through, static_argnums=0)(f) for f in (tuned, plain))):
        np.testing.assert_allclose(ours, expected, atol=2e-5 * abs(expected).max())


@pytest.mark.parametrize(("size", "dilation"), [(5, 1), (3, 6)])
def test_depthwise_matches_the_grouped_convolution(size, dilation):
    assert_same_values_and_gradients(
        lambda x, kernel: depthwise_conv(x, kernel, dilation),
        lambda x, kernel: direct_conv(x, kernel[:, :, None], dilation=dilation),
        noise(2, 17, 29, 4),
        noise(size, size, 4),
    )


@pytest.mark.parametrize(("size", "dilation"), [((16, 20), 1), ((17, 19), 1), ((17, 33), 6)])
def test_winograd_matches_the_direct_convolution(size, dilation):
    tuned, plain = (functools.partial(f, dilation=dilation) for f in (conv, direct_conv))
    inputs = noise(2, *size, 64), noise(3, 3, 64, 72)
    assert "convolution" not in jax.jit(tuned).lower(*inputs).as_text()
    assert_same_values_and_gradients(tuned, plain, *inputs)


@pytest.mark.parametrize("shape", [(8, 3), (3, 8)])
def test_matmul_matches_the_plain_product(shape):
    assert_same_values_and_gradients(matmul, jnp.matmul, noise(2, 9, shape[0]), noise(*shape))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_stored_changes_no_value_or_gradient(dtype):
    x = jnp.array([0, -1e-30, 1 / 3, 3e38, -np.inf, np.nan], dtype)
    value, backward = jax.vjp(jax.jit(stored), x)
    for result in value, *backward(x):
        assert result.dtype == dtype
        np.testing.assert_array_equal(np.float32(result), np.float32(x))


def test_attention_matches_jaxs_own():
    def plain(query, key, value, bias):
        split = (x.reshape(2, -1, 3, 4) for x in (query, key, value))
        return jax.nn.dot_product_attention(*split, bias).reshape(query.shape)

    inputs = noise(2, 5, 12), noise(2, 7, 12), noise(2, 7, 12), noise(2, 3, 5, 7)
    assert_same_values_and_gradients(lambda *x: attend(*x[:3], 3, x[3]), plain, *inputs)


def test_among_largest_matches_a_sort_and_shares_ties():
    values = noise(3, 200)
    expected = abs(values) >= np.sort(abs(values))[:, -37, None]
    np.testing.assert_array_equal(among_largest(values, 37), expected)
    assert among_largest(jnp.array([0, 5, 2, 2, 0, 1.0]), 2).tolist() == [0, 1, 0.5, 0.5, 0, 0]


@pytest.mark.parametrize("radius", [1, 3])
def test_correlation_runs_over_dy_then_dx(radius):
    first, second, side = noise(1, 6, 9, 3), noise(1, 6, 9, 3), 2 * radius + 1
    costs = np.asarray(correlation(first, second, radius))[0]
    for y, x, dy, dx in np.ndindex(6, 9, side, side):
        row, column = y + dy - radius, x + dx - radius
        inside = 0 <= row < 6 and 0 <= column < 9
        expected = (first[0, y, x] * second[0, row, column]).mean() if inside else 0
        assert costs[y, x, side * dy + dx] == pytest.approx(expected, abs=1e-6)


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
