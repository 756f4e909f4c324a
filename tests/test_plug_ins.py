"""Parts from other packages. The tutorial's code is one such package."""

import json
import os
import pathlib
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.support.helpers import write_tree
from tests.support.runs import finish, start
from vps_jax import UserError
from vps_jax.registry import Registry, instance_of
from vps_jax.weights.model_files import load_model

TUTORIAL = (pathlib.Path(__file__).parents[1] / "docs/tutorial.md").read_text()


@pytest.mark.first
def test_the_tutorials_package_installs_and_each_part_is_used(tmp_path):
    write_tree(tmp_path, dict(re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", TUTORIAL, re.DOTALL)))
    script = re.search(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)[1].replace("\\\n", "")
    install, *commands = map(shlex.split, script.splitlines())
    offline = ("--no-index", "--no-build-isolation", "--quiet", "--target=site")
    subprocess.run([sys.executable, "-m", *install, *offline], cwd=tmp_path, check=True)
    env = {"PYTHONPATH": f"{tmp_path}/site{os.pathsep}{os.environ['PYTHONPATH']}"}
    printed = [finish(start(*words[3:], env=env, cwd=tmp_path)) for words in commands]

    saved = load_model(tmp_path / "runs/discs")
    assert (saved.settings.backbone, saved.tracker) == ("five_layers", "nearest")
    assert saved.weights["backbone/ConvBN_4/kernel"].shape == (3, 3, 32, 48)
    scores = json.loads((tmp_path / "runs/discs/metrics.json").read_text())
    assert scores["dataset"] == "discs" and scores["miou"] > 0.7
    assert scores["trackers"]["nearest"]["aq"] > 0.4
    assert "as npz" in printed[-1]
    for folder in "out_discs", "tracked":
        files = list((tmp_path / folder).rglob("*.npz"))
        with np.load(files[0]) as arrays:
            assert len(files) == 16 and arrays["instance"].any()

    evaluate = start("evaluate", "--model=runs/discs", cwd=tmp_path)
    assert "unknown tracker 'nearest'" in finish(evaluate, code=1)  # Without the package.


@pytest.fixture
def registry(tmp_path, monkeypatch):
    groups = {
        "one": "text = string:digits\nours = string:digits\nnumber = math:pi\ntwice = os:sep\n"
        "broken = no_such_module:part",
        "two": "twice = os:linesep",
    }
    for name, entries in groups.items():
        files = {"METADATA": f"Name: {name}", "entry_points.txt": f"[vps_jax.words]\n{entries}"}
        write_tree(tmp_path / f"{name}-1.dist-info", files)
    monkeypatch.syspath_prepend(tmp_path)
    return Registry("words", {"ours": "built in"}, instance_of(str))


def test_listing_imports_nothing_and_a_built_in_name_wins(registry):
    assert list(registry) == ["ours", "broken", "number", "text", "twice"]
    assert (registry["ours"], registry["text"]) == ("built in", "0123456789")
    assert "os:system" not in registry and registry.get("os:system") is None


@pytest.mark.parametrize(
    ("name", "message"),
    [("broken", "No module named"), ("number", "must be a str"), ("twice", "two packages")],
)
def test_a_faulty_plug_in_is_named(name, message, registry):
    with pytest.raises(UserError, match=message):
        registry[name]
