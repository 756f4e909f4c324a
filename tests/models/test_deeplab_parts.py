"""Targets, losses and post-processing, against their plain forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special

from tests.support.helpers import LABELS
from vps_jax import VOID, Panoptic
from vps_jax.datasets.synthetic.render import render
from vps_jax.datasets.synthetic.street import Street
from vps_jax.models.deeplab import loss
from vps_jax.models.deeplab.appearance import slot_embeddings
from vps_jax.models.deeplab.flow import photometric_loss, smoothness_loss
from vps_jax.models.deeplab.postprocess import find_centers, postprocess
from vps_jax.models.deeplab.targets import balanced, make_targets


def enlarge(x):
    return ndimage.zoom(x, (4, 4, 1), order=1, mode="nearest", grid_mode=True)


def scene():
    semantic, instance = np.zeros((2, 32, 48), int)
    semantic[2:9, 3:14], instance[2:9, 3:14] = 3, 1
    semantic[6:30, 10:25], instance[6:30, 10:25] = 4, 1
    semantic[20:, 40:] = 3  # A crowd.
    semantic[:4, 40:] = VOID
    return Panoptic.from_maps(semantic, instance)


def targets_of(panoptic):
    return make_targets(
        *map(jnp.asarray, panoptic[:3]), LABELS.thing_table, sigma=2, small_area=100
    )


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


def test_semantic_loss_averages_the_hardest_fifth():
    targets = targets_of(scene())
    logits = np.random.default_rng(0).normal(size=(8, 12, 5)).astype(np.float32)
    labels = np.minimum(targets.semantic, 4)[..., None]
    entropy = -np.take_along_axis(special.log_softmax(enlarge(logits), -1), labels, -1)[..., 0]
    hardest = np.sort((entropy * targets.semantic_weight).ravel())[-int(0.2 * entropy.size) :]
    ours = loss.semantic_loss(logits[None], jax.tree.map(lambda x: x[None], targets), 0.2)
    assert ours == pytest.approx(hardest.mean(), rel=1e-5)


def test_background_loss_is_the_entropy_of_any_stuff_class():
    logits = jnp.broadcast_to(jnp.log(jnp.array([0.1, 0.2, 0.3, 0.25, 0.15])), (1, 2, 2, 5))
    background = (np.arange(64) < 16).reshape(1, 8, 8)
    value = loss.background_loss(logits, background, jnp.array(LABELS.is_thing))
    assert value == pytest.approx(-np.log(0.6) / 4)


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


def test_an_all_void_crop_has_no_loss():
    void = Panoptic.from_maps(np.full((32, 48), VOID), np.zeros((32, 48), int))
    targets = jax.tree.map(lambda x: x[None], targets_of(void))

    def total(x):
        regression = loss.center_loss(x[..., :1], targets) + loss.offset_loss(x[..., :2], targets)
        return loss.semantic_loss(x, targets, 0.2) + regression

    value, gradient = jax.jit(jax.value_and_grad(total))(jnp.ones((1, 8, 12, 5)))
    assert value == 0 and not gradient.any()


def test_the_true_flow_has_the_least_photometric_loss():
    street = Street((5, 0))
    before, now = (render(street.shapes, street.camera, t, (64, 128), street.light) for t in (2, 3))
    flow = now.flow.reshape(1, 16, 4, 32, 4, 2).mean((2, 4))
    frames = (now.image[None], before.image[None], np.ones((1, 64, 128), bool))
    measure = jax.jit(lambda flow: photometric_loss(flow, *frames, (1, 4)))
    assert measure(flow) < 0.6 * min(map(measure, (0 * flow, -flow, flow[..., ::-1], 2 * flow)))
    ramp = np.moveaxis(np.indices((16, 32), np.float32), 0, -1)[None]
    assert smoothness_loss(ramp, frames[0]) == 0 < smoothness_loss(ramp**2, frames[0])


def plain_postprocess(logits, heatmap, offsets, max_centers, stuff_area):
    semantic, heat, offsets = enlarge(logits).argmax(-1), enlarge(heatmap)[..., 0], enlarge(offsets)
    peaks = np.argwhere((heat > 0.1) & (heat == ndimage.maximum_filter(heat, 7)))
    centers = peaks[np.argsort(-heat[*peaks.T])][:max_centers]
    pointed = np.moveaxis(np.indices(heat.shape), 0, -1) + offsets
    groups = 1 + np.linalg.norm(pointed[:, :, None] - centers, axis=-1).argmin(-1)
    groups *= LABELS.thing_table[semantic]
    for group in np.unique(groups[groups > 0]):
        semantic[groups == group] = np.bincount(semantic[groups == group]).argmax()
    for label in range(3):
        if (semantic == label).sum() < stuff_area:
            semantic[semantic == label] = VOID
    return semantic, np.searchsorted(np.unique(groups), groups)


@pytest.mark.parametrize(("seed", "max_centers"), [(0, 200), (1, 200), (2, 200), (3, 19)])
def test_postprocess_matches_the_plain_form(seed, max_centers):
    rng = np.random.default_rng(seed)
    logits, heatmap, offsets = (rng.normal(size=(24, 32, n)).astype(np.float32) for n in (5, 1, 2))
    heatmap[[0, -1]] = heatmap[:, [0, -1]] = 0  # Enlarging makes peaks at the border tie.
    logits[..., 2] -= 1
    heads = (logits, heatmap, 5 * offsets)
    ours, _ = postprocess(*heads, LABELS, max_centers=max_centers, stuff_area=1000)
    semantic, instance = plain_postprocess(*heads, max_centers, 1000)
    assert (semantic == VOID).any() and instance.max() > 16
    assert (ours.semantic == semantic).mean() > 0.9995 < (ours.instance == instance).mean()


def test_votes_find_large_and_small_objects_from_offsets_that_fall_short():
    semantic, instance = np.zeros((2, 96, 192), int)
    instance[8:88, 8:120], instance[40:52, 120:132], instance[40:52, 132:144] = 1, 2, 3
    instance[80:84, 180:184] = 4  # Too few votes.
    semantic[instance > 0] = 3
    exact = targets_of(Panoptic.from_maps(semantic, instance)).offsets * (instance > 0)
    offsets = 0.5 * np.moveaxis(exact, 0, -1).reshape(24, 4, 48, 4, 2).mean((1, 3))
    heads = (np.eye(5)[semantic[::4, ::4]], np.zeros((24, 48, 1)), offsets)
    found, centers = postprocess(*heads, LABELS, by_votes=True, nms_window=15)
    assert centers.found == 3
    ids = [np.bincount(found.instance[instance == number]) for number in (1, 2, 3)]
    assert len({x.argmax() for x in ids}) == 3 and all(x.max() > 0.85 * x.sum() for x in ids)


def test_a_flat_peak_is_one_centre():
    heatmap = np.zeros((16, 16), np.float32)
    heatmap[7:9, 7:9] = 0.9
    assert (find_centers(heatmap, 0.1, 7, 5)[1] > 0).sum() == 1


@pytest.mark.parametrize(("fill_void", "expected"), [(False, VOID), (True, 1)])
def test_things_without_a_centre(fill_void, expected):
    logits = np.broadcast_to(np.float32([0, 1, 0, 2, 0]), (8, 8, 5))
    heads = (logits, np.zeros((8, 8, 1)), np.zeros((8, 8, 2)))
    semantic = postprocess(*heads, LABELS, np.array([30, 20]), fill_void=fill_void)[0].semantic
    assert (semantic[:30, :20] == expected).all()
    assert (semantic[30:] == VOID).all() and (semantic[:, 20:] == VOID).all()


def test_embeddings_are_means_under_each_mask():
    cells = np.array([[1, 1, 2], [0, 2, 2]], np.uint8)
    frame = Panoptic(np.kron(cells, np.ones((8, 8), np.uint8)), *np.zeros((3, 4)))
    features = np.random.default_rng(0).normal(size=(2, 3, 5))
    expected = [features[cells == slot].mean(0) for slot in range(3)] + [np.zeros(5)]
    np.testing.assert_allclose(slot_embeddings(features, 8, frame), expected, atol=1e-6)
