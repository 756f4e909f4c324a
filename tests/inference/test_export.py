import json
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

import vps_jax
from tests.support.helpers import randomized
from vps_jax.weights.model_files import load_model, save_model

DOCS = (pathlib.Path(__file__).parents[2] / "docs/export.md").read_text()


@pytest.mark.parametrize("tracker", ["flow", "memory"])
def test_the_artifact_runs_alone_and_gives_the_same_ids(tracker, smoke_run, cli, tmp_path):
    saved = load_model(smoke_run)
    weights = randomized(saved.weights)
    weights["instance/center/bias"] += 5
    weights["semantic/logits/bias"][-1] += 5
    save_model(tmp_path, saved._replace(weights=weights))
    words = ("export", f"--model={tmp_path}", f"--tracker={tracker}", "--frame=100x64")
    cli(*words, f"--output={tmp_path}/step.jax")
    assert "exists" in cli(*words, f"--output={tmp_path}/step.jax", fails=True)
    assert json.loads((tmp_path / "step.jax.json").read_text())["width"] == 100

    scene = np.random.default_rng(0).integers(256, size=(64, 110, 3), dtype=np.uint8)
    frames = np.stack([scene[:, shift : shift + 100] for shift in range(4)])
    np.save(tmp_path / "frames.npy", frames)
    program = [
        "import sys, numpy; sys.modules['vps_jax'] = sys.modules['flax'] = None",
        "frames, found = numpy.load('frames.npy'), []",
        re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1],
        "    found.append((semantic, instance))",
        "numpy.save('found.npy', found)",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(program)], cwd=tmp_path, check=True)
    expected = [(x.semantic, x.instance) for _, x in vps_jax.load(tmp_path, tracker).stream(frames)]
    assert np.array_equal(np.load(tmp_path / "found.npy"), expected)
    assert set(np.unique(expected[0][1])) & set(np.unique(expected[1][1])) - {0}
