import numpy as np
import pytest

from tests.ops.helpers import noise
from vps_jax.ops.correlation import correlation


@pytest.mark.parametrize("radius", [1, 3])
def test_correlation_runs_over_dy_then_dx(radius):
    first, second, side = noise(1, 6, 9, 3), noise(1, 6, 9, 3), 2 * radius + 1
    costs = np.asarray(correlation(first, second, radius))[0]
    for y, x, dy, dx in np.ndindex(6, 9, side, side):
        row, column = y + dy - radius, x + dx - radius
        inside = 0 <= row < 6 and 0 <= column < 9
        expected = (first[0, y, x] * second[0, row, column]).mean() if inside else 0
        assert costs[y, x, side * dy + dx] == pytest.approx(expected, abs=1e-6)
