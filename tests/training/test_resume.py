"""Which settings a job runs with, in a folder that holds a run."""

import json
import shutil

import pytest

from tests.support.helpers import snapshot
from tests.support.runs import TOY, changed, history
from vps_jax import UserError
from vps_jax.config.loading import load_config
from vps_jax.training import run_folder
from vps_jax.training.resume import job_in, read_request

RECIPE = """
from vps_jax.config.deeplab import vps_transformer
from vps_jax.config.shared import stage

def get_config(variant):
    config = vps_transformer("smoke")
    config.stages = {{name: stage({rate}, video=False, steps=2) for name in {names!r}}}
    return config
"""


@pytest.fixture
def recipe(tmp_path):
    def write(names=("warm", "adapt"), rate=0.1, file="recipe.py"):
        (tmp_path / file).write_text(RECIPE.format(names=names, rate=rate))
        return str(tmp_path / file)

    return write


@pytest.fixture
def folder(recipe, tmp_path):
    """A run of the recipe with another seed, which has saved a model."""
    (folder := tmp_path / "run").mkdir()
    run_folder.Claim(folder, read_request(recipe(), {"seed": "3"}).run, None).close()
    (folder / "model.safetensors").touch()
    return folder


def test_stages_run_in_the_order_written(recipe):
    names = ("stage2", "stage10", "finetune")
    assert tuple(load_config(recipe(names), {"stages.stage10.steps": "5"}).active_stages) == names


def test_a_changed_recipe_leaves_the_run_as_it_was(recipe, folder):
    edited = recipe(names=("adapt", "warm", "more"), rate=0.5)
    job = job_in(folder, read_request(edited, {"seed": "3", "log_every": "7"}))
    stages = job.run.settings.active_stages
    assert [(name, x.learning_rate) for name, x in stages.items()] == [
        ("warm", 0.1),
        ("adapt", 0.1),
    ]
    assert job.run.settings.log_every == 7 and "0.1 there and 0.5 here" in job.notice


def test_a_stored_run_gets_the_default_of_a_field_that_it_lacks(recipe, folder):
    stored = json.loads((folder / "config.json").read_text())
    del stored["accumulate"], stored["model"]["video"]["pure"]
    (folder / "config.json").write_text(json.dumps(stored, sort_keys=True))
    request = read_request(recipe(), {"seed": "3"})
    job = job_in(folder, request)
    assert job.run.settings == request.run.settings and not job.notice


@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("recipe.py", {}, "seed is 3 there and 0 here"),
        ("recipe.py", {"seed": "3", "batch_size": "4"}, "batch_size is 2 there and 4 here"),
        ("recipe.py", {"seed": "3", "stages.warm.steps": "9"}, "warm.steps is 2 there"),
        ("recipe.py", {"seed": "3", "stages.adapt.steps": "0"}, "not left out"),
        ("other.py", {"seed": "3"}, "0.1 there and 0.5 here"),
    ],
)
def test_a_request_for_another_run_is_refused(file, flags, message, recipe, folder):
    with pytest.raises(UserError, match=message):
        job_in(folder, read_request(recipe(rate=0.5, file=file), flags))


def test_a_run_that_saved_nothing_starts_afresh(recipe, folder):
    (folder / "model.safetensors").unlink()
    assert job_in(folder, read_request(recipe(), {"batch_size": "4"})).run.settings.batch_size == 4


def test_a_finished_run_goes_on_with_more_steps(toy_run, cli, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    longer = (f"--config={run}/config.json", "--config.stages.stage3.steps=4")
    assert "at step 6 of 8" in cli(*longer)
    entries = history(run)
    assert entries[:6] == history(toy_run)
    expected = [1e-4 * (1 - done / 4) ** 0.9 for done in (2, 3)]
    assert [entry["learning_rate"] for entry in entries[6:]] == pytest.approx(expected)
    assert changed(toy_run, run) and not changed(run, run / "stage3")

    before = snapshot(run)
    shorter = (TOY, "--config.stages.stage3.steps=3", f"--workdir={run}")
    assert "can't be cut to 3" in cli(*shorter, fails=True) and snapshot(run) == before


def test_a_mistyped_length_can_be_taken_back(toy_run, cli, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["stages"]["stage3"]["steps"] = 4_000_000
    (run / "config.json").write_text(json.dumps(config))
    assert "at step 6 of 7" in cli(TOY, "--config.stages.stage3.steps=3", f"--workdir={run}")


def test_stages_that_no_longer_fit_the_checkpoint_are_refused(toy_run, cli, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["stages"]["stage1"]["steps"] = 5
    (run / "config.json").write_text(json.dumps(config))
    assert "doesn't fit the stages" in cli(f"--config={run}/config.json", fails=True)


def test_a_copied_config_repeats_the_run_and_overwrites_nothing(
    toy_run, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toy_run / "config.json", "config.json")
    (tmp_path / "report.html").write_text("mine")
    before = snapshot(tmp_path)
    assert "isn't an empty folder" in cli("--config=config.json", "--workdir=.", fails=True)
    cli("--config=config.json")
    assert not changed(toy_run, tmp_path / "runs/config")
    assert before.items() <= snapshot(tmp_path).items()


def test_a_run_that_lost_its_checkpoints_is_never_started_over(toy_run, cli, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run", ignore=shutil.ignore_patterns("?", "metrics*"))
    assert "no checkpoint to resume" in cli(TOY, f"--workdir={run}", fails=True)


def test_a_mistyped_keyword_of_a_stage_is_an_error(recipe, tmp_path):
    (path := tmp_path / "recipe.py").write_text(RECIPE.format(names="a", rate="0.1, step=9"))
    with pytest.raises(UserError, match="unexpected keyword argument 'step'"):
        load_config(str(path))
