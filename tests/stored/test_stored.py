"""What each release stored still opens, and gives that release's answers."""

import json
import pathlib
import tarfile

import jax
import numpy as np
import pytest
import safetensors.numpy
import tensorflow_datasets as tfds

import vps_jax
import vps_jax.pipeline.builders
from tests.support.helpers import snapshot
from tests.support.runs import history
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.io.versions import Format
from vps_jax.pipeline import prepared
from vps_jax.weights.model_files import load_model

ARCHIVES = sorted(pathlib.Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def answers(request, tmp_path, monkeypatch):
    """Unpacks a release's files into the working folder, and gives its answers."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    for pointer in tmp_path.glob("prepared/*/latest.json"):  # Whatever this machine has there.
        pointer.write_text(pointer.read_text().replace("/tmp/stored", f"{tmp_path}/gone"))
    with np.load("answers.npz") as arrays:
        return dict(arrays)


def check_logits(results, expected):
    ours = [result.logits[::8, ::8] for result in results]
    np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["vps_transformer", "vip_deeplab", "mask2former", "imported_swin"])
def test_a_model_gives_its_logits_and_ids(name, answers):
    predictor = vps_jax.load(f"models/{name}")
    predictor.grows = False  # Random weights meet the limit on objects, where the release stopped.
    results = list(predictor.results(answers["frames"], logits=True))
    check_logits(results, answers[f"{name}/logits"])
    for field in "semantic", "instance":
        ours = [getattr(result.tracked[predictor.tracker], field) for result in results]
        assert np.mean(ours == answers[f"{name}/{field}"]) > 0.99


def rewrite_header(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["vps_jax"])
    change(header)
    weights = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(weights, path, {"vps_jax": json.dumps(header)})


def test_a_field_that_a_model_lacks_takes_its_default_and_an_unknown_one_is_refused(answers):
    path = "models/vps_transformer/model.safetensors"
    whole = load_model(path).settings
    rewrite_header(path, lambda header: header["settings"]["video"].pop("pure"))
    assert load_model(path).settings == whole
    rewrite_header(path, lambda header: header["settings"]["video"].update(gate=True))
    with pytest.raises(vps_jax.UserError, match=r"settings\.video\.gate: no such field"):
        load_model(path)
    rewrite_header(path, lambda header: header.update(format_version=99))
    with pytest.raises(vps_jax.UserError, match="newer vps_jax"):
        load_model(path)


def test_migrations_run_from_the_stored_version_on():
    three = Format([lambda x: x | {"n": x["n"] + 1}, lambda x: x | {"n": x["n"] * 10}])
    assert [three.migrated({"format_version": v, "n": 1})["n"] for v in (1, 2, 3)] == [20, 10, 1]
    assert three.stamped({}) == {"format_version": 3}


def test_a_run_resumes_as_it_was_stored_after_its_recipe_has_changed(answers, cli):
    check_logits(vps_jax.load("run").results(answers["frames"], logits=True), answers["run/logits"])
    recipe = pathlib.Path("recipe.txt").read_text()
    changed = recipe.replace("2e-3", "0.5").replace('"steps": 2,', '"steps": 7,')
    pathlib.Path("recipe.py").write_text(changed)
    pathlib.Path("other.py").write_text(recipe.replace("video.width = 16", "backbone = 'resnet18'"))
    assert "another config" in cli("--config=other.py", "--workdir=run", fails=True)

    flags = ("--config.data.source=sources/custom", "--config.checkpoint_every=100")
    printed = cli("--config=recipe.py", "--workdir=run", *flags)
    assert "keeps the settings that it was started with" in printed and "at step 2 of 14" in printed
    entries = history(pathlib.Path("run"))
    assert [entry["stage"] for entry in entries] == list(answers["run/stages"])
    assert [entry["loss"] for entry in entries] == pytest.approx(answers["run/losses"], rel=2e-3)
    assert entries[2]["loss"] == pytest.approx(answers["run/losses"][2], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "split"), [("custom", "train"), ("cityscapes_vps", "train"), ("waymo", "val")]
)
def test_prepared_data_opens_without_its_source(name, split, answers):
    ours = {}
    for sequence in prepared.open_split(get_dataset(name), Source(), split, "prepared").sequences:
        assert (sequence.calibration is not None) == (name == "waymo")
        for frame in sequence.frames:
            key = f"{name}/{split}/{sequence.name}/{frame.name}"
            ours[f"{key}/image"] = frame.read_image()
            if label := frame.label and frame.label():
                ours[f"{key}/maps"] = [label.semantic, label.instance]
            if frame.coverage:
                ours[f"{key}/coverage"] = frame.coverage()
    np.testing.assert_equal(ours, {k: x for k, x in answers.items() if k.startswith(f"{name}/")})


@pytest.mark.parametrize(
    ("name", "split"), [("custom", "train"), ("cityscapes_vps", "train"), ("waymo", "val")]
)
def test_tfds_reads_prepared_data_without_its_source_and_changes_nothing(name, split, answers):
    before, ours = snapshot(pathlib.Path("prepared")), {}
    for sequence in tfds.data_source(name, split=split, data_dir="prepared"):
        assert sequence["camera"]["intrinsic"].any() == (name == "waymo")
        for frame in sequence["frames"]:
            key = f"{name}/{split}/{sequence['name'].decode()}/{frame['name'].decode()}"
            ours[f"{key}/image"] = frame["image"]
            if frame["labelled"]:
                ours[f"{key}/maps"] = [frame["semantic"][..., 0], frame["instance"][..., 0]]
            if name == "waymo":
                ours[f"{key}/coverage"] = frame["coverage"][..., 0]
    np.testing.assert_equal(ours, {k: x for k, x in answers.items() if k.startswith(f"{name}/")})
    assert snapshot(pathlib.Path("prepared")) == before


def test_prepared_data_serves_its_source_and_outlives_a_rebuild(answers):
    custom, source = get_dataset("custom"), Source("sources/custom")
    stored = prepared.open_prepared(custom, Source(), "prepared")
    fresh = prepared.prepare(custom, source, "elsewhere")
    assert fresh.metadata["checksums"] == stored.metadata["checksums"]

    # Unpacking moved the source, so the stored copy takes the name that it would have had here.
    folder = pathlib.Path("prepared/vps_jax_custom", fresh.path.parent.name)
    pathlib.Path(stored.path.parent).rename(folder)
    old = folder / stored.path.name
    before = snapshot(old)
    assert pathlib.Path(prepared.prepare(custom, source, "prepared").path) == old
    assert prepared.prepare(custom, source, "prepared", rebuild=True).path.name == fresh.path.name
    assert snapshot(old) == before


def test_an_export_runs_on_todays_jax(answers):
    step = jax.export.deserialize(bytearray(pathlib.Path("export/step.jax").read_bytes()))
    run, state = jax.jit(step.call), [np.zeros(x.shape, x.dtype) for x in step.in_avals[2:]]
    for frame, expected in zip(answers["frames"], answers["export/maps"], strict=True):
        slots, classes, track_ids, _, *state = run(frame, np.float32(0.1), *state)
        assert np.mean(np.array([classes[slots], track_ids[slots]]) == expected) > 0.99
