"""The manual's examples run, and its commands and links are real."""

import pathlib
import re
import shlex
import shutil

import pytest

from vps_jax.commands.command_line import parse
from vps_jax.config.loading import load_config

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
            command, flags, operands = parse(shlex.split(line)[3:])
            if command.__name__.endswith("train") and not flags.config.endswith(".json"):
                assert load_config(flags.config, dict(word.split("=", 1) for word in operands))


def test_python_examples(smoke_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(smoke_run / "stage3", "runs/global_s1_demo")
    shutil.copy(smoke_run / "overlay.mp4", "drive.mp4")
    names = {}
    for page in "predict.md", "scoring.md", "tracking.md":
        exec(*blocks(ROOT / "docs" / page, "python"), names)
    assert names["picture"].shape == names["frame"].shape
