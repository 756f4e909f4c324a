import json
import shutil

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.support import fixtures
from tests.support.helpers import snapshot, write_tree
from tests.support.runs import IMAGE_STAGE_ONLY, TOY, changed, history
from vps_jax import UserError
from vps_jax.config.loading import load_config
from vps_jax.models.base import Model
from vps_jax.structures import Clip
from vps_jax.training.logs import Meter
from vps_jax.training.step import TrainState, make_layout, make_step
from vps_jax.weights.model_files import load_model

SMOKE = "--config=configs/global_s1.py:smoke"
LABEL = "panoptic_maps/train/0000/000003.png"


def test_a_run_folder(toy_run):
    assert {"vpq", "stq", "per_class"} <= json.loads((toy_run / "metrics.json").read_text()).keys()
    report = (toy_run / "report.html").read_text()
    assert "&lt;b&gt;smoke &amp; café" in report and "<b>" not in report
    assert "window of 4" in report and report.count("<img") > 3
    assert [entry["step"] for entry in history(toy_run)] == [1, 2, 3, 4, 5, 6]
    assert list((toy_run / "tensorboard").glob("events*"))


def test_frozen_weights_and_statistics_stay_bit_identical(toy_run):
    second = changed(toy_run / "stage1", toy_run / "stage2")
    assert {path.split("/")[0] for path in second} == {"video"}
    assert any(path.endswith("bn/mean") for path in second)
    third = changed(toy_run / "stage2", toy_run / "stage3")
    assert not any("/bn/" in path for path in third)
    assert {path.split("/")[0] for path in third} == {"backbone", "semantic", "video"}


def test_evaluate_repeats_the_runs_scores(toy_run, cli, tmp_path):
    cli("evaluate", f"--model={toy_run}", f"--json={tmp_path}/scores.json")
    ours, theirs = (
        json.loads(p.read_text()) for p in (tmp_path / "scores.json", toy_run / "metrics.json")
    )
    assert ours["per_class"] == theirs["per_class"]


def test_other_classes_replace_the_head_and_bad_steps_are_skipped(toy_run, cli, tmp_path):
    source = write_tree(tmp_path / "mine", fixtures.custom_files())
    data = ("--config.data.name=custom", f"--config.data.source={source}")
    start = (f"--config.init_from={toy_run}", "--config.model.loss_weight=3e38")
    printed = cli(TOY, *data, *start, *IMAGE_STAGE_ONLY, f"--workdir={tmp_path}/run")
    assert "class head is replaced" in printed
    assert [entry["skipped"] for entry in history(tmp_path / "run")] == [1, 1]
    fresh = {path for path in changed(toy_run, tmp_path / "run") if not path.startswith("video/")}
    assert fresh == {"semantic/kernel", "semantic/bias"}
    assert all(np.isfinite(x).all() for x in load_model(tmp_path / "run").weights.values())
    write_tree(source, {"panoptic_maps/train/0001/000000.png": fixtures.step_files()[LABEL]})
    again = (TOY, *data, *start, *IMAGE_STAGE_ONLY, f"--workdir={tmp_path}/run")
    assert "on other frames" in cli(*again, fails=True)
    assert "classes" in cli(
        "evaluate", f"--model={tmp_path}/run", "--dataset=synthetic", fails=True
    )


def test_cityscapes_from_zips_to_a_scored_submission(cli, tmp_path):
    zips = ",".join(map(str, fixtures.cityscapes_zips(tmp_path / "downloads", size=(64, 128))))
    cli("prepare", "--dataset=cityscapes_vps", f"--source={zips}", f"--data_dir={tmp_path}/tfds")
    data = ("--config.data.name=cityscapes_vps", f"--config.data.dir={tmp_path}/tfds")
    cli(TOY, *data, "--config.stages.stage3.steps=0", f"--workdir={tmp_path}/run")
    assert load_model(tmp_path / "run/stage1").trained_on == ["cityscapes"]

    evaluate = ("evaluate", f"--model={tmp_path}/run", f"--data_dir={tmp_path}/tfds")
    cli(*evaluate, f"--output={tmp_path}/val", f"--json={tmp_path}/a.json")
    score = ("score", "--dataset=cityscapes_vps", f"--truth={zips}", f"--json={tmp_path}/b.json")
    cli(*score, f"--predictions={tmp_path}/val", "--format=vpsnet:train_ids")
    evaluated, scored = (json.loads((tmp_path / f"{name}.json").read_text()) for name in "ab")
    assert scored["frames"] == 6
    for key in "vpq", "vpq_things", "pq", "stq", "miou", "id_switches":
        assert scored[key] == pytest.approx(evaluated[key], abs=1e-12)

    cli(*evaluate, "--split=test", f"--output={tmp_path}/test")
    assert len(list((tmp_path / "test/pan_pred").iterdir())) == 6
    assert "Cityscapes val" in cli(*evaluate, "--dataset=cityscapes", fails=True)


def test_no_data_says_what_to_do(cli, tmp_path):
    words = (
        "--config=configs/global_s1.py",
        f"--config.data.dir={tmp_path}",
        f"--workdir={tmp_path}/w",
    )
    printed = cli(*words, fails=True)
    for advice in (
        "gtFine_trainvaltest.zip",
        "prepare --dataset=cityscapes_vps",
        "global_s1.py:demo",
    ):
        assert advice in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.batch_sise=4", "Did you mean batch_size"),
        ("--config.batch_size=four", "doesn't fit"),
        ("--config.batch_size=0", "must be positive"),
        ("--config.data.crop=(50,64)", "multiples of 32"),
        ("--config.data.name=kitty", "unknown data set"),
        ("--config.model.backbone=vgg", "unknown backbone"),
        ("--config.model.video.attention=all", "can't be 'all'"),
        ("--config.model.video.heads=5", "heads"),
        ("--config.model.flow.enabled=false", "needs flow"),
        ("--config.stages.stage2.frozen=('backbon/*',)", "backbon/*"),
        ("--config.init_from=nowhere", "nowhere"),
        ("--config.data.source=configs", "synthetic is generated"),
        ("--config=configs/global_s2.py", "no such config"),
        ("--config=configs/global_s1.py:tiny", "unknown config variant"),
    ],
)
def test_config_mistakes_write_nothing(flag, message, cli, tmp_path):
    assert message in cli(SMOKE, flag, f"--workdir={tmp_path}/run", fails=True)
    assert not list(tmp_path.iterdir())


def test_another_frame_spacing_must_be_asked_for(cli, tmp_path):
    data = ("--config.data.name=cityscapes_dvps", f"--config.data.source={tmp_path}")
    assert "--config.data.frame_step=5" in cli(TOY, *data, f"--workdir={tmp_path}/run", fails=True)


def test_a_used_workdir_is_left_alone(toy_run, cli, tmp_path):
    before = snapshot(toy_run)
    printed = cli(SMOKE, f"--workdir={toy_run}", fails=True)
    assert "another config: model.family" in printed and snapshot(toy_run) == before
    kept = shutil.copytree(toy_run, tmp_path / "kept", ignore=shutil.ignore_patterns("checkpoints"))
    assert "no checkpoint to resume" in cli(TOY, f"--workdir={kept}", fails=True)
    write_tree(tmp_path, {"notes.txt": "mine"})
    assert "isn't an empty folder" in cli(TOY, f"--workdir={tmp_path}", fails=True)


def test_accumulation_gives_the_whole_batchs_gradient():
    class Line(Model):
        @nn.compact
        def loss(self, clip):
            slope = self.param("slope", nn.initializers.ones, ())
            return {"error": jnp.square(slope * clip.classes - clip.track_ids).mean()}

    x, y = np.random.default_rng(0).normal(size=(2, 6, 3)).astype("f4")
    frames = np.zeros((6, 1, 2, 2))
    clip = Clip(frames, frames, x, y, frames[:, 0], frames[:, 0, 0, 0])
    config = load_config("configs/global_s1.py", {"batch_size": "6", "accumulate": "3"})
    step = make_step(Line(None, None, None), sgd := optax.sgd(1), make_layout(config), config)
    params = {"slope": jnp.float32(1)}
    state, terms = step(TrainState(params, {}, sgd.init(params)), {}, clip, np.int32([0, 0]))
    assert terms["loss"] == pytest.approx(np.square(x - y).mean())
    assert state.params["slope"] == pytest.approx(1 - (2 * (x - y) * x).mean(), abs=1e-6)


def test_a_run_of_bad_steps_stops_the_job():
    meter = Meter(frames_a_step=1)
    for skipped in [True] * 19 + [False] + [True] * 20:
        meter.add({"skipped": jnp.bool_(skipped)})
    with pytest.raises(UserError, match="20 steps in a row"):
        meter.summary()


def test_slow_steps_are_saved_by_the_clock(cli, tmp_path):
    flags = ("--config.checkpoint_minutes=1e-9", "--config.log_every=50")
    cli(TOY, *IMAGE_STAGE_ONLY, *flags, f"--workdir={tmp_path}")
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["1", "2"]


def test_the_best_model_and_a_trace_are_kept(cli, tmp_path):
    often = ("--config.data.holdout=0.3", "--config.validate_every=1", "--profile")
    cli(TOY, *IMAGE_STAGE_ONLY, *often, f"--workdir={tmp_path}")
    first, last = (x["validation/vpq"] for x in history(tmp_path) if "validation/vpq" in x)
    assert bool(changed(tmp_path / "best", tmp_path)) == (first >= last)
    assert list((tmp_path / "tensorboard").rglob("*.xplane.pb"))
    assert 0 <= history(tmp_path)[0]["input_wait"] <= 1
