import os
import subprocess
import sys

import pytest

PROGRAM = """
import resource
from vps_jax import process
process.keep_freed_memory()
import jax, jax.numpy as jnp, numpy as np

@jax.jit
def step(x):
    large = jax.lax.optimization_barrier(x[:, None] * jnp.arange(256.0))  # 400 MB.
    return (large @ jnp.ones(256)).at[0].add(large.max())

x, kept = jnp.ones(400_000), []
for _ in range(4):
    x = step(x).block_until_ready()
    kept.append(np.ones(1 << 20))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt * resource.getpagesize())
"""


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() > 16, reason="malloc is left alone")
def test_later_steps_reuse_the_first_ones_memory():
    printed = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, check=True
    ).stdout
    first, *_, last = map(int, printed.split())
    assert last - first < 200e6
