import jax.numpy as jnp
import numpy as np

from tests.ops.helpers import noise
from vps_jax.ops.reductions import top_k_weights


def test_top_k_weights_match_a_sort_and_share_ties():
    values = noise(3, 200)
    expected = abs(values) >= np.sort(abs(values))[:, -37, None]
    np.testing.assert_array_equal(top_k_weights(values, 37), expected)
    assert top_k_weights(jnp.array([0, 5, 2, 2, 0, 1.0]), 2).tolist() == [0, 1, 0.5, 0.5, 0, 0]
