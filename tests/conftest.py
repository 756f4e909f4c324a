import contextlib
import io
import os
import pathlib
import sys

os.environ["JAX_PLATFORMS"] = "cpu"

from tests import shape_checks

shape_checks.install()

import jax
import pytest

from tests.support.helpers import save_random_model
from tests.support.runs import TOY
from vps_jax.main import main


def pytest_configure(config):
    """Tests are small, so compiling takes most of their time. The peer tests are full size."""
    if config.option.markexpr != "peer":
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        jax.config.update("jax_disable_most_optimizations", True)
    # The toy model is installed there, for this process and those that it starts.
    sys.path.append(site := str(pathlib.Path(__file__).parent / "support/site"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), site)))


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("first"))


@pytest.fixture(scope="session", autouse=True)
def scratch_folders(tmp_path_factory, worker_id):
    """Keeps prepared data out of the home folder, and compiles each program once."""
    own = tmp_path_factory.getbasetemp()
    fresh = str((own if worker_id == "master" else own.parent) / "compiled")
    settings = {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", fresh),
        "jax_compilation_cache_max_size": 1 << 32,  # With a limit, processes take turns.
        "jax_persistent_cache_min_compile_time_secs": 0.2,
    }
    for name, value in settings.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("tfds"))


@pytest.fixture(scope="session")
def cli():
    """Runs a command, checks its exit code, and returns all that it printed."""

    def run(*words, fails=False):
        output = io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            code = main([str(word) for word in words])
        assert code == int(fails), output.getvalue()
        return output.getvalue()

    return run


@pytest.fixture(scope="session")
def toy_run(cli, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "<b>smoke & café"
    printed = cli(TOY, f"--workdir={workdir}")
    assert "report.html" in printed and "overlay.mp4" in printed
    return workdir


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a small VPS-Transformer that finds objects."""
    return save_random_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def reference_cases():
    """Truth and predictions with the official scorers' answers, kept outside the repository."""
    folder = pathlib.Path(__file__).parents[2] / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip("the reference cases aren't beside this checkout")
    return folder
