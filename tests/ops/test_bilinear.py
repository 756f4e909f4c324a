import numpy as np
from scipy import ndimage

from tests.ops.helpers import noise, rng
from vps_jax.ops.bilinear import sample_map, sample_masks
from vps_jax.ops.deformable import deformable_sample


def random_points(*shape):
    """Many lie outside the map, and some far outside."""
    return 0.5 + 0.5 * noise(*shape, 2)


def scipy_sample(plane, points):
    where = np.moveaxis(points[..., ::-1] * plane.shape - 0.5, -1, 0)
    return ndimage.map_coordinates(plane.astype("f4"), where, order=1, mode="grid-constant")


def test_maps_and_masks_are_zero_outside():
    values, slots, points = noise(5, 7, 2), rng.integers(4, size=(5, 7)), random_points(300)
    expected = [scipy_sample(values[..., channel], points) for channel in range(2)]
    np.testing.assert_allclose(sample_map(values, points).T, expected, atol=1e-5)
    expected = [scipy_sample(slots == slot, points) for slot in (3, 1)]
    np.testing.assert_allclose(sample_masks(slots, np.array([3, 1]), points), expected, atol=1e-5)


def test_deformable_sampling_sums_over_levels_and_points():
    levels = [noise(2, 3, 4, 1), noise(2, 6, 8, 1)]
    points, weights = random_points(2, 9, 2, 4), noise(2, 9, 2, 4)
    expected = np.zeros((2, 9, 1))
    for n, level in np.ndindex(2, 2):
        samples = scipy_sample(levels[level][n, ..., 0], points[n, :, level])
        expected[n, :, 0] += (samples * weights[n, :, level]).sum(-1)
    np.testing.assert_allclose(deformable_sample(levels, points, weights), expected, atol=1e-5)
