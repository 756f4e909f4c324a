"""The manual's examples run, and its commands and links are real."""

import pathlib
import re
import shlex
import shutil

import pytest

from tests.io.test_video import write_video
from tests.support.fixtures import street_frame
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
            if command.__name__.endswith("train") and flags.config.startswith("configs/"):
                assert load_config(flags.config, dict(word.split("=", 1) for word in operands))


def test_python_examples(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "runs/global_s1_demo")
    write_video(tmp_path / "drive.mp4", [street_frame(0, time, (64, 128))[0] for time in range(3)])
    names = {}
    for page in "predict.md", "scoring.md", "tracking.md", "api.md":
        exec(*blocks(ROOT / "docs" / page, "python"), names)
    assert names["picture"].shape == names["frame"].shape
