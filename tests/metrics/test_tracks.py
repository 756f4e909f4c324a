import functools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from tests.metrics.videos import CAR, feed, tracked_video
from tests.support.helpers import LABELS, row
from vps_jax import Panoptic, UserError
from vps_jax.metrics import HOTA, MOTS, Scorer, ScoringProtocol
from vps_jax.metrics.base import Overlaps
from vps_jax.metrics.matching import heaviest_matching

TRACKS = ScoringProtocol("test", tracks=True, panoptic=False)
FRACTIONS = ("hota", "deta", "assa", "loca", "smotsa", "idf1")


def scores_of(*frames, protocol=TRACKS):
    video = [(row(truth), row(prediction)) for truth, prediction in frames]
    return feed(Scorer(LABELS, protocol), {"a": video}).result()


def fractions(scores):
    return [scores[key] for key in FRACTIONS]


def test_a_switch_halves_association_and_leaves_detection():
    scores = scores_of(*[("R c1", f"R c{n}") for n in (1, 1, 1, 2, 2, 2)])
    assert fractions(scores) == pytest.approx([0.5**0.5, 1, 0.5, 1, 5 / 6, 0.5])
    assert scores["mots_id_switches"] == scores["per_class"]["car"]["mots_id_switches"] == 1


def test_a_match_counts_at_each_threshold_that_its_iou_reaches():
    scores = scores_of(("c1 c1 c1 c1 c1", "c1 c1 c1 R R"))  # 0.6 is the twelfth.
    assert fractions(scores) == pytest.approx([*[12 / 19] * 3, (12 * 0.6 + 7) / 19, 0.6, 1])


def test_hota_prefers_the_track_that_agrees_in_other_frames():
    scores = scores_of(*[("c1 c1 c1", "c1 c1 c1")] * 9, ("c1 c1 c1", "c1 c2 c2"))
    # Track 1 takes the last frame too, with an IoU of 1/3, which six thresholds accept.
    assert scores["deta"] == pytest.approx((6 * 10 / 11 + 13 * 9 / 12) / 19)
    assert scores["mots_id_switches"] == 1


def test_idf1_pairs_tracks_for_the_whole_sequence():
    frames = [("c1", "c1")] * 3 + [("c1", "c2")] * 2 + [("c2", "c1")] * 2
    assert scores_of(*frames)["idf1"] == pytest.approx(4 / 7)


def test_a_switch_is_seen_across_a_gap_but_not_across_sequences():
    assert scores_of(("c1", "c1"), ("R", "R"), ("c1", "R"), ("c1", "c2"))["mots_id_switches"] == 1
    videos = {"a": [(row("c1"), row("c1"))], "b": [(row("c1"), row("c2"))]}
    assert fractions(feed(Scorer(LABELS, TRACKS), videos).result()) == [1] * 6


@pytest.mark.parametrize(
    ("between", "switches"),
    [([], 0), ([("c1 c1", "R R")], 0), ([("c1 R", "R c9")], 1), ([("c1 c1", "c1 c2")], 0)],
)
def test_of_two_exact_halves_the_one_that_was_just_matched_wins(between, switches):
    scores = scores_of(("c1 c1", "c2 c2"), *between, ("c1 c1", "c1 c2"))
    assert scores["mots_id_switches"] == switches


def test_a_prediction_matches_one_of_two_exact_halves():
    assert scores_of(("c1 c2", "c1 c1"))["smotsa"] == 0.25


@pytest.mark.parametrize(
    ("truth", "excused"),
    [("v v v R", True), ("c0 c0 v R", True), ("v v R R", False), ("p0 p0 p0 p0", False)],
)
def test_a_prediction_mostly_on_void_or_on_its_own_crowd_is_dropped(truth, excused):
    scores = scores_of((f"c1 {truth}", "c1 c2 c2 c2 c2"))
    assert (scores["deta"], scores["smotsa"]) == ((1, 1) if excused else (0.5, 0))


def test_void_stays_in_the_union_and_a_dropped_prediction_matches_nothing():
    assert scores_of(("c1 c1 v", "c1 c1 c1"))["smotsa"] == pytest.approx(2 / 3)
    assert scores_of(("c1 v v", "c1 c1 c1"))["hota"] == 0


def test_predicted_things_without_an_id_are_no_objects():
    assert fractions(scores_of(("c1 R", "c1 c0"))) == [1] * 6
    assert fractions(scores_of(("c1", "c0"))) == [0, 0, 0, None, 0, 0]


def test_classes_are_scored_apart_and_weigh_the_same():
    scores = scores_of(("c1 c2 c3 p1", "c1 c2 c3 R"))
    assert fractions(scores) == [0.5, 0.5, 0.5, 1, 0.5, 0.5]
    assert fractions(scores["per_class"]["road"]) == [None] * 6
    assert scores_of(("c1", "p1"))["hota"] == 0


def test_false_objects_alone_define_no_smotsa_and_no_loca():
    assert fractions(scores_of(("R", "c1"))) == [0, 0, 0, None, None, 0]
    assert scores_of(("c1 R R", "c1 c2 c3"))["smotsa"] == -1


@pytest.mark.parametrize("frames", [[], [("R S", "R S")], [("c0 c0", "c1 c2")], [("v v", "c1 R")]])
def test_no_object_gives_no_score(frames):
    assert fractions(scores_of(*frames)) == [None] * 6


@pytest.mark.parametrize("windows", [(), (1, 2)])
@pytest.mark.parametrize("prediction", ["v v", "R c1"])
def test_a_void_truth_gives_no_score_of_any_kind(prediction, windows):
    protocol = ScoringProtocol("test", windows, tracks=True)
    scores = scores_of(*[("v v", prediction)] * 2, protocol=protocol)
    floats = []
    json.loads(json.dumps(scores), parse_float=floats.append, parse_constant=floats.append)
    assert not floats


def test_an_object_in_several_slots_is_one_object():
    pieces = Panoptic(
        np.array([[1, 2, 3]]), np.array([255, CAR, CAR, CAR]), np.array([0, 7, 7, 7]), None
    )
    assert fractions(feed(Scorer(LABELS, TRACKS), {0: [(pieces, pieces)]}).result()) == [1] * 6


def test_the_protocol_chooses_the_scores():
    frame = ("R c1", "R c1")
    panoptic, tracks = scores_of(frame, protocol=ScoringProtocol("test")), scores_of(frame)
    assert panoptic.keys() & tracks.keys() == {"protocol", "frames", "per_class"}
    both = scores_of(frame, protocol=TRACKS._replace(panoptic=True))
    assert both | {"per_class": 0} == panoptic | tracks | {"per_class": 0}
    with pytest.raises(UserError, match="no scores"):
        Scorer(LABELS, TRACKS._replace(tracks=False))
    with pytest.raises(UserError, match="different metrics"):
        Scorer(LABELS, TRACKS).merge(Scorer(LABELS, ScoringProtocol("test")))


@pytest.mark.parametrize("seed", range(5))
def test_names_of_ids_do_not_matter_and_hota_is_symmetric(seed):
    rng = np.random.default_rng(seed)
    video = tracked_video(rng, frames=12)
    names = np.append(0, rng.choice(2**31 - 1, 1000, replace=False) + 1)
    renamed = [[Panoptic.from_maps(x.semantic, names[x.instance]) for x in pair] for pair in video]
    first, second = (feed(Scorer(LABELS, TRACKS), {0: x}).result() for x in (video, renamed))
    assert fractions(first) == pytest.approx(fractions(second)) and 0 < first["hota"] < 1
    assert (
        fractions(feed(Scorer(LABELS, TRACKS), {0: [(t, t) for t, _ in video]}).result()) == [1] * 6
    )

    no_void = [(t._replace(classes=t.classes % 255), p) for t, p in video]
    there, back = (feed(HOTA(LABELS), {0: [x[::n] for x in no_void]}).result() for n in (1, -1))
    assert there["hota"] == pytest.approx(back["hota"])


@pytest.mark.parametrize("kind", [HOTA, MOTS])
@pytest.mark.parametrize("seed", range(3))
def test_merged_metrics_and_added_totals_equal_one_pass(kind, seed):
    rng = np.random.default_rng(seed)
    videos = {name: tracked_video(rng, frames=8) for name in "abc"}
    whole = feed(kind(LABELS), videos)
    parts = [pickle.loads(pickle.dumps(feed(kind(LABELS), {k: x}))) for k, x in videos.items()]
    added = {key: sum(part.totals()[key] for part in parts) for key in whole.totals()}
    assert whole.summary(added) == pytest.approx(whole.summary(whole.totals()))
    assert functools.reduce(kind.merge, parts).result() == whole.result()
    with pytest.raises(UserError, match="whole sequences"):
        whole.merge(parts[1])


def test_thousands_of_chained_tracks_need_no_square_table():
    scorer, area = Scorer(LABELS, TRACKS), np.ones(1)
    for time in range(10_000):  # Each track shares one frame with each of two others.
        keys = (np.array([CAR << 32 | n // 2 + 1]) for n in (time, time + 1))
        scorer.add(Overlaps(*keys, area, area), "a")
    tracemalloc.start()
    try:
        scores, peak = scorer.result(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (scores["idf1"], scores["mots_id_switches"]) == (0.5, 5000) and peak < 20e6


@pytest.mark.parametrize("seed", range(4))
def test_matching_is_as_heavy_as_scipys(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        shape = rng.integers(1, 14, 2)
        table = rng.integers(1, 4, shape) if seed % 2 else rng.random(shape)
        table *= rng.random(shape) < rng.random()
        rows, columns = table.nonzero()
        taken = heaviest_matching(rows, columns, table[rows, columns])
        assert len({*rows[taken]}) == len({*columns[taken]}) == taken.sum()
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        assert table[rows[taken], columns[taken]].sum() == pytest.approx(best)
