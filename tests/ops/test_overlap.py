import numpy as np

from tests.ops.helpers import rng
from vps_jax.ops.overlap import overlap_table


def test_overlap_table_counts_and_weighs():
    rows, columns = rng.integers(250, size=(2, 30, 40)).astype(np.uint8)
    for weights in None, rng.random((30, 40)).astype(np.float32):
        expected = np.zeros((250, 251))
        np.add.at(expected, (rows, columns), 1 if weights is None else weights)
        np.testing.assert_allclose(
            overlap_table(rows, columns, (250, 251), weights), expected, 1e-6
        )
