import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, optimize

from tests.support.helpers import LABELS, row
from vps_jax.models.queries import loss
from vps_jax.ops.bilinear import sample_map, sample_masks


@pytest.mark.parametrize("seed", range(10))
def test_matching_costs_what_scipys_does(seed):
    rng = np.random.default_rng(seed)
    costs, present = rng.normal(size=(12, 8)).astype("f4"), rng.random(8) < 0.7
    queries = np.asarray(jax.jit(loss.assign)(costs, present))
    best = costs[:, present][optimize.linear_sum_assignment(costs[:, present])].sum()
    assert len(set(queries[present])) == present.sum()
    assert costs[queries[present], present].sum() == pytest.approx(best, abs=1e-4)


def test_the_matcher_ends_on_nan():
    assert len(set(loss.assign(jnp.full((5, 3), jnp.nan), jnp.ones(3, bool)).tolist())) == 3


def test_tubes_are_stuff_classes_and_objects_seen_in_any_frame():
    table = row("R c1 c0 p2 p3 v")
    slots = table.slots[0, [[[0, 1, 1, 2]], [[0, 0, 3, 5]]]]  # Person 3 was cropped away.
    tubes = loss.find_tubes(*map(jnp.asarray, (slots, *table[1:3])), LABELS.thing_table, 5)
    assert tubes.classes[tubes.present].tolist() == [0, 3, 4]


def test_a_perfect_prediction_costs_little_and_an_all_void_clip_is_finite():
    table = row("R c1 p1")
    slots = np.repeat(table.slots[0], 40)[None, None].repeat(2, 0).repeat(120, 1)
    features = jnp.asarray(40 * np.eye(4, dtype="f4")[slots] - 20)
    class_logits, vectors = (
        20 * jnp.eye(6)[np.array([4, 5, 0, 3])],
        jnp.eye(4)[np.array([3, 0, 1, 2])],
    )

    @jax.jit
    def terms(slots, vectors):
        tubes = loss.find_tubes(slots, *map(jnp.asarray, table[1:3]), LABELS.thing_table, 4)
        outputs = (class_logits[None], vectors[None], features)
        sums = loss.clip_loss(*outputs, tubes, jax.random.key(0), tubes.present.sum(), 2000)
        return {name: values[0] for name, values in sums.items()}

    right, wrong = terms(slots, vectors), terms(slots, 0 * vectors)
    assert right["class"] < 1e-6 and right["class_weights"] == pytest.approx(3.1)
    assert right["dice"] < 0.1 * wrong["dice"]
    void = terms(0 * slots, vectors)
    assert void["mask"] == void["dice"] == 0 and np.isfinite(void["class"])


@pytest.mark.parametrize(("spare", "weights"), [(False, 1.2), (True, 1.1)])
def test_a_query_on_a_crowd_can_be_spared(spare, weights):
    """The queries find the road, the crowd of cars and nothing."""
    table = row("R c0")
    slots = np.repeat(table.slots[0], 16)[None, None].repeat(32, 1)
    features = jnp.asarray(2 * np.eye(4, dtype="f4")[slots] - 1)
    vectors, class_logits = (
        20 * jnp.eye(4)[jnp.array([1, 2, 3])],
        20 * jnp.eye(6)[jnp.array([0, 3, 5])],
    )

    @jax.jit
    def terms(slots):
        tubes = loss.find_tubes(slots, *map(jnp.asarray, table[1:3]), LABELS.thing_table, 2, spare)
        outputs = (class_logits[None], vectors[None], features)
        return loss.clip_loss(*outputs, tubes, jax.random.key(0), tubes.present.sum(), 200)

    sums = terms(slots)
    assert sums["class_weights"][0] == pytest.approx(weights)
    assert sums["class"][0] == pytest.approx(0 if spare else 2, abs=1e-3)


def test_mask_losses_match_whole_masks_that_are_sampled_and_sorted():
    rng, key, points = np.random.default_rng(0), jax.random.key(1), 40
    class_logits, vectors, features = (
        rng.normal(size=s).astype("f4") for s in ((2, 20, 6), (2, 20, 8), (2, 6, 9, 8))
    )
    slots = rng.integers(1, 12, (2, 6, 9)).repeat(4, 1).repeat(4, 2)
    tubes = loss.Tubes(
        jnp.asarray(slots), jnp.arange(1, 20), jnp.arange(19) % 5, jnp.arange(19) < 11
    )
    ours = jax.jit(loss.clip_loss, static_argnums=6)(
        class_logits, vectors, features, tubes, key, 11, points
    )

    pool = np.array(jax.random.uniform(key, (3 * points + points // 4, 2)))

    def sample(maps):
        where = (pool[:, ::-1] * maps.shape[-2:] - 0.5).T
        flat = maps.reshape(-1, *maps.shape[-2:]).astype("f4")
        values = [ndimage.map_coordinates(x, where, order=1, mode="grid-constant") for x in flat]
        return np.reshape(values, (*maps.shape[:2], -1))

    targets = sample(slots == np.arange(1, 12)[:, None, None, None])
    for layer in range(2):
        logits = sample(np.einsum("qc,thwc->qthw", vectors[layer], features))
        first = (x[..., :points].reshape(len(x), -1) for x in (logits, targets))
        costs = loss.matching_costs(
            class_logits[layer], next(first), tubes.classes[:11], next(first)
        )
        logits = logits[optimize.linear_sum_assignment(costs.T)[1]]
        doubt = np.where(np.arange(len(pool)) < 3 * points, abs(logits), -1)
        x, y = (np.take_along_axis(v, doubt.argsort()[..., :points], -1) for v in (logits, targets))
        masks = 1 / (1 + np.exp(-x))
        dice = 1 - (2 * (masks * y).sum(-1) + 1) / ((masks + y).sum(-1) + 1)
        assert ours["dice"][layer] == pytest.approx(dice.sum(), 1e-4)
        assert ours["mask"][layer] == pytest.approx(
            (np.logaddexp(0, x) - x * y).mean(-1).sum(), 1e-4
        )


@pytest.mark.peer
def test_loss_terms_match_transformers_on_the_same_points():
    import torch
    from transformers import Mask2FormerConfig
    from transformers.models.mask2former import modeling_mask2former as peer

    rng = np.random.default_rng(0)
    logits, class_logits = (3 * rng.normal(size=s).astype("f4") for s in ((7, 8, 12), (7, 6)))
    slots, points = (
        rng.integers(4, size=(8, 12)).repeat(4, 0).repeat(4, 1),
        rng.random((500, 2), "f4"),
    )
    tubes = loss.Tubes(slots, jnp.arange(1, 4), jnp.array([0, 3, 3]), jnp.ones(3, bool))

    def sample(maps):
        where = torch.tensor(points).expand(len(maps), -1, -1)
        return peer.sample_point(torch.tensor(maps).float()[:, None], where, align_corners=False)[
            :, 0
        ]

    x, y = sample(logits), sample(slots == np.arange(1, 4)[:, None, None])
    ours = (
        sample_map(np.moveaxis(logits, 0, -1), points).T,
        sample_masks(slots, tubes.slot, points),
    )
    costs = 5 * peer.pair_wise_sigmoid_cross_entropy_loss(x, y) + 5 * peer.pair_wise_dice_loss(x, y)
    costs -= 2 * torch.tensor(class_logits).softmax(-1)[:, [0, 3, 3]]
    our_costs = loss.matching_costs(class_logits, ours[0], tubes.classes, ours[1])
    np.testing.assert_allclose(our_costs, costs, atol=1e-4)

    queries = np.array(loss.assign(our_costs, tubes.present))
    entropy, dice = loss.mask_losses(ours[0][queries], ours[1], jnp.ones(500))
    assert entropy.mean() == pytest.approx(
        peer.sigmoid_cross_entropy_loss(x[queries], y, 3).item(), 1e-5
    )
    assert dice.mean() == pytest.approx(peer.dice_loss(x[queries], y, 3).item(), 1e-5)
    criterion = peer.Mask2FormerLoss(Mask2FormerConfig(num_labels=5), {})
    match = [(torch.tensor(queries).long(), torch.arange(3))]
    expected = criterion.loss_labels(
        torch.tensor(class_logits)[None], [torch.tensor([0, 3, 3])], match
    )
    total, weights = loss.class_loss(class_logits, queries, tubes)
    assert total / weights == pytest.approx(expected["loss_cross_entropy"].item(), 1e-5)
