import json
import os
import pathlib
import subprocess

import numpy as np
import pytest
from pycocotools import mask as masks

from tests.metrics.videos import CAR, PERSON, feed, tracked_video
from tests.support.helpers import LABELS, row, write_tree
from vps_jax import VOID
from vps_jax.metrics import Scorer, ScoringProtocol

SCRIPT = pathlib.Path(__file__).parents[2] / "benchmarks/peers/trackeval_side.py"
MOTS_CLASSES = {CAR: 1, PERSON: 2, VOID: 10}


def mots_text(frames):
    lines = []
    for time, frame in enumerate(frames):
        for slot in np.unique(frame.slots):
            if label := MOTS_CLASSES.get(frame.classes[slot]):
                code = masks.encode(np.asfortranarray(frame.slots == slot, np.uint8))
                fields = time, 1000 * label + frame.track_ids[slot], label, *code["size"]
                lines.append(f"{' '.join(map(str, fields))} {code['counts'].decode()}\n")
    return "".join(lines)


def rows(*frames):
    return [(row(truth), row(prediction)) for truth, prediction in frames]


@pytest.mark.peer
@pytest.mark.skipif("LABEL_PEERS_PYTHON" not in os.environ, reason="set LABEL_PEERS_PYTHON")
def test_hota_and_the_mots_scores_equal_trackevals(tmp_path):
    videos = {f"{seed:04}": tracked_video(np.random.default_rng(seed)) for seed in range(30)}
    # Exact halves, and an IoU at every threshold.
    videos["halves"] = rows(
        ("c1 c1 p1 p2", "c2 c2 R p1"),
        ("c1 c1 p1 p2", "R R R R"),
        ("c1 c1 p1 p2", "c1 c2 p1 p1"),
        ("c1 c1 v R", "c2 R p2 p2"),
    )
    videos["thresholds"] = rows(
        *[("c1 p1 " * 20, "c1 p1 " * n + "R R " * (20 - n)) for n in range(21)]
    )
    files = {"lengths.json": json.dumps({name: len(video) for name, video in videos.items()})}
    for name, video in videos.items():
        for side, frames in zip(("truth", "prediction"), zip(*video)):
            files[f"{side}/{name}.txt"] = mots_text(frames)
    command = [os.environ["LABEL_PEERS_PYTHON"], SCRIPT, write_tree(tmp_path, files)]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    protocol = ScoringProtocol("test", tracks=True, panoptic=False)
    for name, part in {"all": videos, **{name: {name: x} for name, x in videos.items()}}.items():
        ours = feed(Scorer(LABELS, protocol), part).result()["per_class"]
        assert ours["car"] == pytest.approx(theirs["car"][name], abs=1e-9), name
        assert ours["person"] == pytest.approx(theirs["pedestrian"][name], abs=1e-9), name
    assert 0.1 < theirs["car"]["all"]["hota"] < 0.9 and theirs["car"]["all"]["mots_id_switches"]
