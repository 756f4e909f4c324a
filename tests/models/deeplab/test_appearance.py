import numpy as np

from vps_jax import Panoptic
from vps_jax.models.deeplab.appearance import slot_embeddings


def test_embeddings_are_means_under_each_mask():
    cells = np.array([[1, 1, 2], [0, 2, 2]], np.uint8)
    frame = Panoptic(np.kron(cells, np.ones((8, 8), np.uint8)), *np.zeros((3, 4)))
    features = np.random.default_rng(0).normal(size=(2, 3, 5))
    expected = [features[cells == slot].mean(0) for slot in range(3)] + [np.zeros(5)]
    np.testing.assert_allclose(slot_embeddings(features, 8, frame), expected, atol=1e-6)
