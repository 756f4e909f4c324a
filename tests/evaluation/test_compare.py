import json
import re

import numpy as np
import pytest

from tests.support.helpers import LABELS, png, row, step_pixels, write_tree
from vps_jax.display.tables import as_latex, as_markdown
from vps_jax.metrics import VPQ
from vps_jax.metrics.mistakes import Mistakes

NAME = "<b>a&b"


def picture(time, first=1, second=2):
    """Two cars on a road. The second enters at time 1."""
    semantic, instance = np.zeros((2, 16, 48), int)
    for left, number in [(4 + time, first), (30, second)][: 1 + (time > 0)]:
        semantic[4:12, left : left + 10], instance[4:12, left : left + 10] = 13, number
    return png(step_pixels(semantic, instance))


def write_clips(root, clips, ids=lambda clip, time: (1, 2)):
    files = {
        f"{clip:04}/{time:06}.png": picture(time, *ids(clip, time))
        for clip in range(clips)
        for time in range(4)
    }
    return write_tree(root, files)


@pytest.fixture
def compare(cli, tmp_path):
    write_clips(tmp_path / "truth/panoptic_maps/val", 6)

    def run(*runs, fails=False):
        words = ("--dataset=kitti_step", f"--truth={tmp_path}/truth", f"--output={tmp_path}/out")
        printed = cli("compare", *words, *runs, fails=fails)
        return printed if fails else json.loads((tmp_path / "out/scores.json").read_text())

    return run


def test_differences_intervals_and_the_report(compare, tmp_path):
    right = write_clips(tmp_path / "right", 6)
    wrong = write_clips(tmp_path / "wrong", 6, lambda clip, t: (1 + 7 * (clip < 3 and t > 1), 2))
    scores = compare(f"right={right}", f"{NAME}={wrong}", f"same={right}")
    assert scores["same"]["difference_intervals"]["aq"] == [0, 0]
    # A switch halves one of a clip's two tubes. Of six clips drawn, 1 to 5 mostly have one.
    assert scores[NAME]["aq"] == pytest.approx(1 - 3 / 24) and scores[NAME]["id_switches"] == 3
    assert scores[NAME]["difference_intervals"]["aq"] == pytest.approx([-5 / 24, -1 / 24])
    report = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in report and "&lt;b&gt;a&amp;b" in report and report.count("<img") == 4
    assert report.index("0002, from left") < report.index("0003, from left")


def test_raw_vip_deeplab_pairs_are_stitched(compare, tmp_path):
    files = {}
    for clip in range(6):
        for time in range(3):  # Each pair numbers the cars anew. The last frame begins none.
            stem, ids = f"raw_panoptic/{clip:04}/{time:06}", (1, 2) if time % 2 else (2, 1)
            files |= {
                f"{stem}.png": picture(time, *ids),
                f"{stem}_next.png": picture(time + 1, *ids),
            }
    raw, right = write_tree(tmp_path / "vis", files), write_clips(tmp_path / "right", 6)
    stitched = compare(f"right={right}", f"raw={raw}")["raw"]
    assert stitched["vpq"] == stitched["stq"] == 1


def test_mistakes_in_the_runs(compare, tmp_path):
    right, short = write_clips(tmp_path / "right", 6), write_clips(tmp_path / "short", 5)
    for runs in [f"a={right}"], [f"a={right}"] * 2, [f"a={right}", right]:
        assert "two or more runs" in compare(*runs, fails=True)
    assert "b: No prediction for 0005" in compare(f"a={right}", f"b={short}", fails=True)
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_tables():
    table = [["", "x"], ["<b>a&b|50%_", "1"]]
    assert r"| \<b\>a\&b\|50%\_ | 1 |" in re.sub(" +", " ", as_markdown(table))
    assert r"\textless{}b\textgreater{}a\&b\textbar{}50\%\_ & 1 \\" in re.sub(
        " +", " ", as_latex(table)
    )


def test_switches_and_merges_are_counted():
    mistakes = Mistakes(LABELS)
    for prediction in "c5 c5 c6 c6", "R R c6 c6", "c7 c7 c6 c6", "c6 c6 c6 c6":
        mistakes.update(row("c1 c1 c2 c2"), row(prediction))
    assert mistakes.summary(mistakes.totals()) == {
        "objects": 8,
        "id_switches": 2,
        "merged_objects": 2,
    }


def test_totals_of_clips_add_up_to_the_whole():
    clips = [VPQ(LABELS), VPQ(LABELS)]
    clips[0].update(row("R c1 c1"), row("R c1 c1"), "a")
    clips[1].update(row("R c1 c1"), row("R R R"), "b")
    added = {key: x + clips[1].totals()[key] for key, x in clips[0].totals().items()}
    assert clips[0].summary(added)["pq"] == clips[0].merge(clips[1]).result()["pq"]
