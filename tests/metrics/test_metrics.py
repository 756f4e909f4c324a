import numpy as np
import pytest

from tests.support import brute_force
from tests.support.helpers import LABELS, row
from vps_jax import VOID, Panoptic, UserError
from vps_jax.display.tables import summary
from vps_jax.metrics import STQ, VPQ, Scorer, ScoringProtocol


def scores_of(*frames, **options):
    scorer = Scorer(LABELS, ScoringProtocol("test"), **options)
    for truth, prediction in frames:
        scorer.update(row(truth), row(prediction))
    return scorer.result()


def test_renamed_ids_are_perfect_and_an_id_may_serve_two_classes():
    scores = scores_of(*[("R c1 p1 p1", "R c7 p70000 p70000")] * 4)
    assert [scores[key] for key in ("vpq", "pq", "stq", "aq", "miou")] == [1] * 5


def test_half_an_overlap_is_no_match_and_unused_classes_are_left_out():
    assert scores_of(("R R S S W W", "R R S S S W"))["pq"] == pytest.approx(5 / 9)


def test_no_thing_anywhere():
    scores = scores_of(("R S", "R S"))
    assert scores["vpq_things"] is None and scores["vpq"] == 1 and scores["stq"] == 0
    assert "n/a" in summary(scores)


def test_id_switch():
    scores = scores_of(*[("R R c1 c1", f"R R c{n} c{n}") for n in (1, 1, 1, 2, 2, 2)])
    assert (scores["vpq"], scores["stq"]) == pytest.approx((0.8409, 0.7071), abs=5e-5)
    by_window = scores["per_class"]["car"]["vpq_by_window"]
    assert by_window == pytest.approx({"1": 1, "2": 8 / 11, "3": 2 / 3, "4": 1 / 3})


def test_predictions_on_crowd_are_excused():
    assert scores_of(*[("R R c1 c1 c0 c0", "R R c1 c1 c2 c3")] * 4)["vpq"] == 1


@pytest.mark.parametrize(
    ("truth", "prediction", "aq", "miou"),
    [
        ("c1 c1 c1 c1", "c1 c1 c1 v", 0.5625, 0.375),
        ("c1 c1 v v", "c1 c1 c1 c1", 0.5, 1),
        ("c1 c1 c0 c0", "c1 c1 c1 c1", 1, 1),
        ("c1 c1", "p1 p1", 1, 0),
    ],
)
def test_stq_as_deeplab2_scores_it(truth, prediction, aq, miou):
    scores = scores_of((truth, prediction))
    assert (scores["aq"], scores["miou"]) == pytest.approx((aq, miou))


def test_void_is_no_class_in_the_miou_of_stills():
    scorer = Scorer(LABELS, ScoringProtocol("stills", windows=()))
    scorer.update(row("R R R R"), row("R R R v"))
    assert scorer.result()["miou"] == 0.75 and "vpq" not in scorer.result()


def random_video(rng):
    """Truth with void and crowd, and a prediction with noise, class flips and id switches."""
    frames = rng.integers(1, 7)
    kinds = np.array([(0, 0), (1, 0), (2, 0), (VOID, 0), (3, 0), (3, 1), (3, 2), (4, 1), (4, 3)])
    truth = rng.integers(len(kinds), size=(1, 3, 4)).repeat(frames, 0).repeat(3, 2)
    truth = np.where(
        rng.random(truth.shape) < 0.1, rng.integers(len(kinds), size=truth.shape), truth
    )
    seen = np.where(
        rng.random(truth.shape) < 0.15, rng.integers(len(kinds), size=truth.shape), truth
    )
    table, prediction = kinds.copy(), []
    table[4:, 1] = rng.permutation(5) + 1
    for frame in seen:
        changed = rng.integers(4, len(kinds))
        if rng.random() < 0.3:
            table[changed, 0] = 7 - table[changed, 0]
        elif rng.random() < 0.4:
            table[changed, 1] = table[:, 1].max() + 1
        prediction.append(table[frame])
    return np.moveaxis(kinds[truth], -1, 0), np.moveaxis(np.array(prediction), -1, 0)


def feed(metric, videos, first=0):
    for name, (truth, prediction) in enumerate(videos, first):
        for time in range(truth.shape[1]):
            frames = (Panoptic.from_maps(*side[:, time]) for side in (truth, prediction))
            metric.update(*frames, sequence=name)
    return metric


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_brute_force_after_a_merge(seed, by_id):
    rng = np.random.default_rng(seed)
    videos = [random_video(rng) for _ in range(3)]
    halves = (Scorer(LABELS, ScoringProtocol("test"), by_id) for _ in range(2))
    scores = feed(next(halves), videos[:1]).merge(feed(next(halves), videos[1:], 1)).result()
    for window in (1, 2, 3, 4):
        expected = brute_force.vpq(videos, LABELS.is_thing, window, by_id)
        ours = [scores["per_class"][name]["vpq_by_window"][str(window)] for name in LABELS.names]
        assert {c: value for c, value in enumerate(ours) if value is not None} == pytest.approx(
            expected
        )
    assert (scores["aq"], scores["miou"]) == pytest.approx(brute_force.stq(videos, LABELS.is_thing))


def test_many_runs_and_many_segments():
    rng = np.random.default_rng(0)
    ids = rng.integers(1, 600, (200, 400))
    frame = Panoptic.from_maps(np.full_like(ids, 3), ids)
    metric = STQ(LABELS)
    metric.update(frame, frame)
    assert metric.result()["stq"] == pytest.approx(1)


def test_misuse_is_refused():
    first, second = VPQ(LABELS), VPQ(LABELS)
    for metric in first, second:
        metric.update(row("R"), row("R"), "a")
    with pytest.raises(UserError, match="whole sequences"):
        first.merge(second)
    with pytest.raises(UserError, match="2×1 pixels"):
        first.update(row("R"), row("R R"))
    with pytest.raises(UserError, match="class 9"):
        first.update(row("R"), Panoptic.from_maps([[9]], [[0]]))
