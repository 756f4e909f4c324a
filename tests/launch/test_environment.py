"""launch/environment.sh, in a small checkout and with stand-ins for Python, pip and uv."""

import pathlib
import shutil
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]
TOOLS = ("bash", "cat", "cp", "dirname", "find", "ln", "mkdir", "mktemp", "rm", "sed", "tr")
# It is no real version, so the scripts can only know it from .python-version.
WANTED = "3.77"

PYTHON = """
case "$1 $2" in
  "-c "*version_info*) echo $version ;;
  "-c "*ensurepip*) [ ! -e "$self.bare" ] && echo "$self" ;;
  "-m venv")
    echo venv >>"$MACHINE/calls"
    mkdir -p "$3/bin" && : >"$3/pyvenv.cfg" && ln -s "$self" "$3/bin/python"
    echo "#!$PWD/$3/bin/python" >"$3/bin/pip" ;;
  "-m ensurepip") echo "#!$PWD/$0" >"$(dirname "$0")/pip" ;;
  "-m pip")
    [ "$3" = --version ] && exit
    [ -e "$MACHINE/offline" ] && exit 1
    echo "pip ${!#}" >>"$MACHINE/calls"
    if [ "${!#}" = uv ]; then mkdir bin && cp "$MACHINE/uv" bin; fi ;;
  *) exit 2 ;;
esac
"""
UV = f"""
[ "$1" = --version ] && exit
[ "${{!#}}" = {WANTED} ] || exit 2
case $2 in
  install) [ ! -e "$MACHINE/offline" ] && echo download >>"$MACHINE/calls" ;;
  find) echo "$MACHINE/downloaded/python" ;;
esac
"""
FRESH = ["venv", "pip .[dev]"]


class Machine:
    """Its PATH has a few plain tools, and the stand-ins in shims/ and bin/."""

    def __init__(self, folder):
        self.folder = folder
        self.checkout = folder / "my checkout"
        shutil.copytree(ROOT / "launch", self.checkout / "launch")
        (self.checkout / ".python-version").write_text(f"{WANTED}\n")
        (self.checkout / "setup.cfg").write_text("[metadata]\n")
        for name in "bin", "tmp":
            (folder / name).mkdir()
        for tool in TOOLS:
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        self.program("uv", UV)
        self.python("downloaded/python")

    @property
    def venv(self):
        return self.checkout / ".venv"

    def program(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{text}\n")
        path.chmod(0o755)
        return path

    def python(self, name, version=WANTED):
        return self.program(name, f"version={version} self='{self.folder / name}'{PYTHON}")

    def enter(self, error=None, **env):
        """Sources the script as demo.sh does, and gives the calls that changed something."""
        calls = self.folder / "calls"
        calls.write_text("")
        env |= {"PATH": f"{self.folder}/shims:{self.folder}/bin", "MACHINE": self.folder}
        env |= {"HOME": self.folder, "TMPDIR": self.folder / "tmp"}
        script = self.checkout / "launch/environment.sh"
        command = ["bash", "-c", 'set -euo pipefail; source "$1"', "-", script]
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == (error is not None), done.stderr
        assert (error or "") in done.stderr
        return calls.read_text().splitlines()

    def uses(self, name):
        return (self.venv / "bin/python").resolve() == self.folder / name


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def installed(machine):
    machine.python("bin/python3")
    assert machine.enter() == FRESH
    (machine.venv / "extra").touch()
    return machine


def test_later_runs_need_no_network_and_a_reinstall_keeps_extras(installed):
    assert installed.enter() == []
    (installed.checkout / "setup.cfg").write_text("[options]\n")
    assert installed.enter() == ["pip .[dev]"]
    assert (installed.venv / "extra").exists()


def test_another_version_a_failing_shim_and_a_python_without_ensurepip_are_passed_over(machine):
    machine.python("shims/python3", "3.78")
    machine.python("bin/python3")
    (machine.folder / "bin/python3.bare").touch()
    machine.program(f"shims/python{WANTED}", "exit 127")
    machine.python(f"bin/python{WANTED}")
    assert machine.enter() == FRESH and machine.uses(f"bin/python{WANTED}")


def test_the_named_python_is_used_or_refused(machine):
    machine.python("bin/python3")
    machine.python("own/python")
    machine.python("own/newer", "3.78")
    for name in "own/newer", "missing":
        assert machine.enter(f"isn't a working Python {WANTED}", PYTHON=name) == []
    assert machine.enter(PYTHON="own/python") == FRESH and machine.uses("own/python")


def test_the_users_uv_brings_python(machine):
    machine.program("bin/uv", UV)
    assert machine.enter() == ["download", *FRESH] and machine.uses("downloaded/python")


def test_uv_is_installed_for_the_while_even_by_a_shim_that_fails_in_the_checkout(machine):
    python = machine.python("own/python", "3.78")
    machine.program("shims/python3", f'[ ! -e .python-version ] && exec "{python}" "$@"')
    assert machine.enter() == ["pip uv", "download", *FRESH]
    assert machine.uses("downloaded/python") and not any((machine.folder / "tmp").iterdir())


@pytest.mark.parametrize("version", [WANTED, "3.78"])
def test_a_failed_install_does_not_block_the_next(version, machine):
    machine.python("bin/python3", version)
    (machine.folder / "offline").touch()
    machine.enter(error="")
    (machine.folder / "offline").unlink()
    assert machine.enter()[-1] == "pip .[dev]"


@pytest.mark.parametrize("fault", ["version", "broken link", "no python", "moved", "copied"])
def test_an_unfit_environment_is_rebuilt(fault, installed):
    python, elsewhere = installed.venv / "bin/python", installed.folder / "elsewhere"
    match fault:
        case "moved":
            installed.checkout = installed.checkout.rename(elsewhere)
        case "copied":
            installed.checkout = shutil.copytree(installed.checkout, elsewhere, symlinks=True)
        case _:
            python.unlink()
            if fault != "no python":
                python.symlink_to(elsewhere)
            if fault == "version":
                installed.python("elsewhere", "3.78")
    assert installed.enter() == FRESH and not (installed.venv / "extra").exists()
    assert installed.enter() == []


def test_an_environment_that_was_only_begun_is_finished(machine):
    machine.python("bin/python3")
    (machine.venv / "lib").mkdir(parents=True)
    (machine.venv / ".gitignore").touch()
    assert machine.enter() == FRESH


def test_an_environment_without_pip_gets_it(installed):
    (installed.venv / "bin/pip").unlink()
    assert installed.enter() == [] and (installed.venv / "bin/pip").exists()


def test_an_environment_stays_until_there_is_a_python_to_replace_it(installed):
    installed.python("bin/python3", "3.78")
    (installed.folder / "offline").touch()
    installed.enter(f"found no Python {WANTED}")
    assert (installed.venv / "extra").exists()


def test_a_folder_that_is_no_environment_is_kept(installed):
    (installed.venv / "pyvenv.cfg").unlink()
    installed.enter("isn't a virtual environment")
    assert (installed.venv / "extra").exists()


def test_a_linked_environment_is_used_but_never_rebuilt(installed):
    target = installed.venv.rename(installed.folder / "elsewhere")
    installed.venv.symlink_to(target)
    assert installed.enter() == []
    (target / "bin/python").unlink()
    installed.enter("is a link")
    assert (target / "extra").exists()


def test_a_real_python_makes_an_environment_that_counts_as_fit(machine):
    (machine.checkout / ".python-version").write_text("{}.{}\n".format(*sys.version_info))
    # `python -m pip` finds this first, so nothing is downloaded.
    (machine.checkout / "pip.py").touch()
    machine.enter(PYTHON=sys.executable)
    (machine.venv / "extra").touch()
    machine.enter()
    assert (machine.venv / "extra").exists() and (machine.venv / "bin/pip").exists()
