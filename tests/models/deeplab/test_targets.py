import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from tests.models.deeplab.helpers import scene, targets_of
from tests.support.helpers import LABELS
from vps_jax import VOID, Panoptic
from vps_jax.models.deeplab.targets import balanced, make_targets, with_earlier_centers


def test_targets():
    frame = scene()
    targets = targets_of(frame)
    y, x = np.indices(frame.slots.shape)
    heatmap = np.zeros(frame.slots.shape)
    for label, weight in (3, 3), (4, 1):
        mask = (frame.semantic == label) & (frame.instance == 1)
        center = ndimage.center_of_mass(mask)
        dy, dx = y - int(center[0]), x - int(center[1])
        bump = np.exp(-(dy**2 + dx**2) / 8) * (np.maximum(abs(dy), abs(dx)) <= 7)
        heatmap = np.maximum(heatmap, bump)
        expected = [center[0] - y[mask], center[1] - x[mask]]
        np.testing.assert_allclose(targets.offsets[:, mask], expected, atol=1e-4)
        assert (targets.semantic_weight[mask] == weight).all()
    np.testing.assert_allclose(targets.heatmap, heatmap, atol=1e-6)
    void, crowd = frame.semantic == VOID, (frame.semantic == 3) & (frame.instance == 0)
    np.testing.assert_array_equal(targets.offset_weight, frame.instance > 0)
    np.testing.assert_array_equal(targets.heatmap_weight, ~void & ~crowd)
    np.testing.assert_array_equal(targets.semantic_weight == 0, void)


def test_balance_favours_the_rare_and_the_small_and_keeps_the_mean_weight():
    semantic, instance = np.zeros((2, 32, 50), int)
    semantic[:, :10], semantic[:, -10:-8], instance[:, :2], instance[:, 2:10] = 3, VOID, 1, 2
    label = Panoptic.from_maps(semantic, instance)
    plain = jax.tree.map(lambda x: x[None], targets_of(label))
    plain = plain._replace(semantic_weight=1.0 * (plain.semantic != VOID))
    targets = balanced(plain, label.slots[None], 0.5)
    classes, objects = np.asarray(targets.semantic_weight[0]), np.asarray(targets.offset_weight[0])
    assert classes[0, 0] / classes[0, 20] == pytest.approx(3.8**0.5, 0.01) and classes[0, -9] == 0
    assert objects[0, 0] / objects[0, 5] == pytest.approx(2, 0.02) and objects[0, 20] == 0
    assert (classes.sum(), objects.sum()) == pytest.approx((32 * 48, 32 * 10), 1e-5)


def test_next_frame_offsets_point_to_where_an_object_was():
    pair = np.zeros((2, 4, 8), np.uint8)
    pair[0, 1, 1], pair[1, 2, 5], pair[1, 0, 0] = 1, 1, 2  # The second is new.
    table = jnp.array([255, 3, 3]), jnp.array([0, 1, 2])
    targets = make_targets(jnp.asarray(pair[1]), *table, LABELS.thing_table, 1, 0)
    targets = with_earlier_centers(targets, jnp.asarray(pair), 3)
    assert targets.offsets[:, 2, 5].tolist() == [-1, -4]
    assert np.argwhere(targets.offset_weight).tolist() == [[2, 5]]
