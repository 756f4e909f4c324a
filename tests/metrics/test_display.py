"""How HOTA and the MOTS scores are shown, with and without the panoptic scores."""

import copy
import json
import re

import pytest

from tests.evaluation.test_compare import write_clips
from tests.support.helpers import LABELS, row
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, read_predictions
from vps_jax.display.tables import summary
from vps_jax.evaluation.compare import score_runs
from vps_jax.evaluation.compare_report import write_comparison
from vps_jax.metrics import Scorer, ScoringProtocol
from vps_jax.training.report import render_report

with_and_without_panoptic = pytest.mark.parametrize("panoptic", [True, False])


def scores_of(truth, *predictions, panoptic):
    scorer = Scorer(LABELS, ScoringProtocol("test", tracks=True, panoptic=panoptic))
    for prediction in predictions:
        scorer.update(row(truth), row(prediction))
    return scorer.result()


def lines(text):
    return re.sub(" +", " ", text).splitlines()


@with_and_without_panoptic
def test_summary_and_report(panoptic):
    scores = scores_of("R c1", "R c1", "R c2", panoptic=panoptic)
    text, figures = summary(scores), "70.7 100.0 50.0 100.0 50.0 50.0 1"
    assert {"class HOTA DetA AssA LocA sMOTSA IDF1 IDSW", f"car {figures}"} < {*lines(text)}
    assert f"all {figures}" in lines(text) and ("VPQ" in text) == ("road" in text) == panoptic
    scores["trackers"] = {"flow": scores.copy(), "iou": scores.copy()}
    assert f"iou {figures}" in lines(summary(scores))
    report = render_report("run", scores, [], {})
    assert report.count("sMOTSA") == 2 and ("VPQ" in report) == panoptic


@with_and_without_panoptic
def test_a_truth_without_objects(panoptic):
    text = summary(scores_of("R S", "R S", panoptic=panoptic))
    assert f"all {'n/a ' * 6}0" in lines(text) and ("no object with an id" in text) == panoptic
    assert not re.search(r"\d\.\d", summary(scores_of("v v", "R c1", panoptic=panoptic)))


@with_and_without_panoptic
def test_compare(panoptic, tmp_path, monkeypatch):
    monkeypatch.setattr("vps_jax.evaluation.compare.RESAMPLES", 50)
    dataset = get_dataset("kitti_step")
    protocol = ScoringProtocol("test", tracks=True, panoptic=panoptic)
    dataset = copy.replace(dataset, protocol=protocol)
    right = write_clips(tmp_path / "truth/panoptic_maps/val", 4)
    wrong = write_clips(tmp_path / "wrong", 4, lambda clip, t: (1 + 7 * (clip < 2 and t > 1), 2))
    split = dataset.open(Source(str(tmp_path / "truth")), "val")
    runs = {x.name: read_predictions(str(x), dataset, split) for x in (right, wrong)}
    text = write_comparison(tmp_path / "out", "title", score_runs(dataset, split, runs), split)
    assert "wrong 92.6 100.0 85.7 100.0 92.9 85.7 2" in lines(text) and ("VPQ" in text) == panoptic
    intervals = json.loads((tmp_path / "out/scores.json").read_text())["wrong"][
        "difference_intervals"
    ]
    assert intervals["deta"] == [0, 0] and intervals["assa"][0] < -1 / 7 < intervals["assa"][1]
    assert "<th>HOTA</th>" in (tmp_path / "out/report.html").read_text()
