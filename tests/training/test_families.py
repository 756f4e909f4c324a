"""Each family's smoke run as users make it: a command, fully optimised, in bfloat16."""

import json
import math

import pytest

from tests.support.runs import changed, finish, history, logged_steps, start

pytestmark = pytest.mark.first
LAST_STAGE_ONLY = ("--config.stages.stage1.steps=0", "--config.stages.stage2.steps=0")


def run(recipe, workdir, *flags):
    words = (f"--config=configs/{recipe}.py:smoke", "--config.precision=bfloat16", *flags)
    optimised = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
    assert "Report:" in finish(start(*words, f"--workdir={workdir}", env=optimised))
    steps = logged_steps(workdir)
    assert all(math.isfinite(entry["loss"]) and not entry["skipped"] for entry in steps)
    return json.loads((workdir / "metrics.json").read_text())


def test_vps_transformer(model, tmp_path):
    scores = run("global_s1", tmp_path, *LAST_STAGE_ONLY, f"--config.init_from={model}")
    assert (
        list(scores["trackers"]) == ["flow", "memory", "iou", "none"] and scores["flow_error"] > 0
    )
    assert history(tmp_path)[-1]["probe/change_with_other_past"] != 0
    assert "Use of the past" in (tmp_path / "report.html").read_text()
    trained = changed(model, tmp_path)
    assert not any("/bn/" in path for path in trained)
    parts = {"backbone", "semantic", "instance", "video", "flow"}
    assert {path.partition("/")[0] for path in trained} == parts


def test_vip_deeplab(tmp_path):
    assert "next_frame" in run("vip_deeplab", tmp_path, *LAST_STAGE_ONLY)["trackers"]
    assert history(tmp_path)[0]["next_offset"] > 0


def test_mask2former_on_a_rig(tmp_path):
    scores = run("mask2former_vps", tmp_path)
    assert scores["frames"] == 30 and {"wstq", "waq"} <= scores.keys()
    assert {"clip", "memory", "clip, stitching: strips"} < scores["trackers"].keys()
