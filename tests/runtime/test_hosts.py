"""Two processes of one job, on this machine."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.runs import two_ranks


def run_two(program, folder, caches=("a", "b"), **environment):
    """The exit code and output of each process. `program` has `hosts`, joined, and `folder`."""
    start = "import jax, os, pathlib, sys, time; from vps_jax.runtime import hosts; hosts.join()\n"
    start += "folder = pathlib.Path(sys.argv[1])\n"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", start + textwrap.dedent(program), folder],
            env=os.environ | environment | rank | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/{name}"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank, name in zip(two_ranks(), caches, strict=True)
    ]
    try:
        return [(process.communicate(timeout=300)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_the_others_wait_outside_any_collective_and_stop_if_the_lead_dies(tmp_path):
    program = """
        hosts.multihost_utils = None  # A collective would now fail.
        with hosts.lead_first():
            if hosts.is_lead():
                time.sleep(1)
                (folder / "data").write_text("prepared")
            print((folder / "data").read_text(), flush=True)
        with hosts.lead_first():
            if hosts.is_lead():
                os._exit(9)
            print("went on without the lead", flush=True)
    """
    (_, lead_code), (printed, code) = run_two(program, tmp_path)
    assert lead_code == 9 and code != 0 and printed.endswith("prepared\n")


@pytest.mark.parametrize(
    ("caches", "limit", "used"), [("ab", -1, False), ("aa", 1 << 30, False), ("aa", -1, True)]
)
def test_all_use_the_compilation_cache_or_none_does(caches, limit, used, tmp_path):
    program = """
        hosts.gather(jax.jit(lambda x: x * 3)(2.0).item())
        print(jax.config.jax_enable_compilation_cache)
    """
    options = {
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(limit),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for printed, code in run_two(program, tmp_path, caches, **options):
        assert code == 0 and printed.endswith(f"{used}\n")
    assert any(tmp_path.glob("a/*")) == used


def test_each_process_restores_only_its_own_shards(tmp_path):
    program = """
        import numpy as np
        from vps_jax.training import checkpoints
        from vps_jax.runtime.mesh import Layout

        layout, whole = Layout(2, 1, 1, shard_weights=True), np.arange(8, dtype=np.float32)
        saver = checkpoints.Checkpoints(folder, keep=1)
        saver.save({"step": 1}, layout.place_weights({"weights": {"w": whole}}))
        saver.close()
        restored = checkpoints.restore(folder, layout.of_weights).arrays["weights"]["w"]
        print([shard.data.tolist() for shard in restored.addressable_shards])
    """
    (lead, _), (other, _) = run_two(program, tmp_path)
    assert lead.endswith("[[0.0, 1.0, 2.0, 3.0]]\n") and other.endswith("[[4.0, 5.0, 6.0, 7.0]]\n")
