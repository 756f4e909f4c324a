import contextlib
import io
import os
import pathlib

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import pytest

from vps_jax.main import main


def pytest_configure(config):
    """Tests are small, so compiling takes most of their time. The peer tests are full size."""
    if config.option.markexpr != "peer":
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session", autouse=True)
def scratch_folders(tmp_path_factory):
    """Keeps prepared data out of the home folder, and compiles each program once."""
    fresh = str(tmp_path_factory.mktemp("compiled"))
    cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", fresh)
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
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
def smoke_run(cli, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "<b>smoke & café"
    printed = cli("--config=configs/global_s1.py:smoke", f"--workdir={workdir}")
    assert "report.html" in printed and "overlay.mp4" in printed
    return workdir


@pytest.fixture(scope="session")
def reference_cases():
    """Truth and predictions with the official scorers' answers, kept outside the repository."""
    folder = pathlib.Path(__file__).parents[2] / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip("the reference cases aren't beside this checkout")
    return folder
