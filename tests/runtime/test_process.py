import os
import pathlib
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")

# Python runs this at each start.
SITE = 'import os; print("start", os.environ["GLIBC_TUNABLES"], flush=True)'
# It fails at once, before JAX loads.
FLAGS = ["predict", "--model=m", "--input=a b é.mp4", "--output=out"]
CALLER = f"import sys; from vps_jax.main import main; sys.argv[1:] = {FLAGS}; sys.exit(main())"
HUGE = "glibc.malloc.hugetlb=1"


def starts(words, folder, tunables="", **options):
    """The setting at each start of Python, after checking that the command ran once."""
    (folder / "sitecustomize.py").write_text(SITE)
    environment = os.environ | {"GLIBC_TUNABLES": tunables, "PYTHONPATH": str(folder)}
    done = subprocess.run(
        [*words, *FLAGS], env=environment, cwd=folder, capture_output=True, text=True, **options
    )
    assert done.returncode == 1 and done.stderr.count("a b é.mp4") == 1, done.stderr
    return [line.removeprefix("start ") for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", ["", HUGE]),
        ("glibc.malloc.check=0", ["glibc.malloc.check=0", f"glibc.malloc.check=0:{HUGE}"]),
        ("glibc.malloc.hugetlb=0", ["glibc.malloc.hugetlb=0"]),
    ],
)
def test_our_program_restarts_once_and_keeps_its_command(given, expected, tmp_path):
    assert starts([sys.executable, "-u", "-m", "vps_jax.main"], tmp_path, given) == expected


def test_the_console_script_restarts(tmp_path):
    assert starts([pathlib.Path(sys.executable).with_name("vps-jax")], tmp_path) == ["", HUGE]


@pytest.mark.parametrize("how", [["theirs.py"], ["-m", "theirs"], ["-c", CALLER], ["-"]])
def test_a_program_that_calls_main_is_never_restarted(how, tmp_path):
    (tmp_path / "theirs.py").write_text(CALLER)
    assert starts([sys.executable, *how], tmp_path, input=CALLER) == [""]
