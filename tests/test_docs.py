"""The manual's examples run, and its commands and links are real."""

import pathlib
import re
import shlex
import shutil

import pytest

from vps_jax.config.loading import load_config
from vps_jax.main import parse

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("python -m vps_jax.main"):
            args = parse(shlex.split(line)[3:])
            is_recipe = args.command == "train" and not args.config.endswith(".json")
            assert not is_recipe or load_config(args.config, args.overrides)


def test_python_examples(smoke_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(smoke_run / "stage3", "runs/global_s1_demo")
    shutil.copy(smoke_run / "overlay.mp4", "drive.mp4")
    names = {}
    for page in "predict.md", "scoring.md", "tracking.md":
        exec(*blocks(ROOT / "docs" / page, "python"), names)
    assert names["picture"].shape == names["frame"].shape
