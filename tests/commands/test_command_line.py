import io
import subprocess
import sys

import pytest

from vps_jax import UserError
from vps_jax.commands.command_line import COMMANDS, parse
from vps_jax.config.loading import load_config
from vps_jax.main import main
from vps_jax.runtime.progress import progress

PLAIN = """
from vps_jax.config.deeplab import vps_transformer

def get_config():
    config = vps_transformer()
    config.validate_every = config.get_ref("log_every") * 10
    return config
"""


def test_help_lists_commands_and_flags_without_loading_jax():
    program = f"""
import sys
from vps_jax.main import main
codes = [main([*command, "--help"]) for command in [[], *([name] for name in {COMMANDS})]]
sys.exit(any(codes) or bool({{"jax", "numpy"}} & sys.modules.keys()))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert all(word in printed for word in (*COMMANDS, "--workdir", "--stitching", "NAME=DIR"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config=c.py", "--workdri=x"], "Did you mean: workdir"),
        (["predcit"], "unknown command 'predcit'"),
        (["predict", "--model=m"], "needs --input and --output"),
        (["predict", "drive.mp4"], "'drive.mp4' is no flag"),
        (["score", "--split=dev"], "train|val|test"),
        (["prepare", "--stderrthreshold=zz"], "zz"),
        (["--flagfile=nowhere.txt"], "nowhere.txt"),
    ],
)
def test_a_mistake_in_the_flags(words, message, capsys):
    assert main(words) == 2 and message in capsys.readouterr().err


def test_a_flagfile_and_every_spelling_of_an_override(tmp_path):
    lines = ["# A comment.", "--config=configs/space.py", "--config.data.crop=(512, 2048)", ""]
    (tmp_path / "flags").write_text("\r\n".join(lines))
    words = ["--config.seed", "7", "--config.remat", "--noconfig.data.flip", "--workdir", "a b"]
    _, flags, overrides = parse([f"--flagfile={tmp_path}/flags", *words])
    config = load_config(flags.config, dict(word.split("=", 1) for word in overrides))
    assert (config.seed, config.remat, config.data.flip) == (7, True, False)
    assert config.data.crop == (512, 2048) and flags.workdir == "a b"


def test_a_plain_get_config_keeps_its_references(tmp_path):
    (path := tmp_path / "plain.py").write_text(PLAIN)
    assert load_config(str(path), {"log_every": "7"}).validate_every == 70
    with pytest.raises(UserError, match="takes no argument"):
        load_config(f"{path}:demo")


@pytest.mark.parametrize(
    ("text", "frozen"), [("()", ()), ("['a/*', 'b']", ("a/*", "b")), ("a/*", ("a/*",))]
)
def test_tuples_as_people_write_them(text, frozen):
    config = load_config("configs/space.py", {"stages.stage1.frozen": text})
    assert config.stages["stage1"].frozen == frozen


def test_logging_flags_reach_absl(tmp_path):
    program = """
import sys
from absl import logging
from vps_jax.commands import prepare
from vps_jax.main import main
prepare.run = lambda flags: logging.info("a detail")
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", program, "prepare", "--dataset=x"]
    quiet, loud, _ = (
        subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stderr
        for flags in ([], ["--verbosity=0"], ["-v=0", f"--log_dir={tmp_path}/logs"])
    )
    assert not quiet and "a detail" in loud
    assert "a detail" in (tmp_path / "logs/vps_jax.INFO").read_text()


def test_a_bar_is_a_few_plain_lines_in_a_log(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    for _ in progress(range(5000), "long"):
        assert sum(progress(range(2), "brief", leave=False))
    first, last = log.getvalue().splitlines()
    assert "0/5000" in first and "5000/5000" in last and (first + last).isprintable()
