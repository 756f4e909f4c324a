"""Every way of running the one streaming step gives the same result."""

import json
import pathlib
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import vps_jax
from tests.support.helpers import png, write_tree
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.inference.device_scaling import scale_image, scale_slots
from vps_jax.io.scaling import resize_image, resize_slots

DOCS = (pathlib.Path(__file__).parents[2] / "docs/export.md").read_text()


@pytest.fixture(scope="module")
def videos(model):
    """[2, 5, 64, 128, 3]: the val split that `evaluate` scores this model on."""
    source = Source("", vps_jax.load(model).saved.scenes)
    sequences = get_dataset("synthetic").open(source, "val").sequences
    return np.array([[frame.read_image() for frame in x.frames] for x in sequences])


def maps(results):
    return np.array([(panoptic.semantic, panoptic.instance) for panoptic in results])


def streamed(predictor, frames):
    return maps(panoptic for _, panoptic in predictor.stream(frames))


def read_step_pngs(folder):
    pixels = np.array([Image.open(path) for path in sorted(folder.iterdir())], int)
    return np.stack([pixels[..., 0], pixels[..., 1] * 256 + pixels[..., 2]], 1)


def run_artifact(folder, frames):
    """With the manual's program, in a process that can't import vps_jax."""
    np.save(folder / "frames.npy", frames)
    program = [
        "import sys, numpy; sys.modules['vps_jax'] = sys.modules['flax'] = None",
        "frames, found = numpy.load('frames.npy'), []",
        re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1],
        "    found.append((semantic, instance))",
        "numpy.save('found.npy', found)",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(program)], cwd=folder, check=True)
    return np.load(folder / "found.npy")


def test_predict_evaluate_export_and_a_rig_agree(model, videos, cli, tmp_path):
    predictor = vps_jax.load(model)
    expected = [streamed(predictor, frames) for frames in videos]
    assert set(np.unique(expected[0][0, 1])) & set(np.unique(expected[0][1, 1])) - {0}

    write_tree(tmp_path, {f"in/{time}.png": png(frame) for time, frame in enumerate(videos[0])})
    flags = (f"--input={tmp_path}/in", f"--output={tmp_path}/predict", "--format=step")
    cli("predict", f"--model={model}", *flags)
    np.testing.assert_array_equal(read_step_pngs(tmp_path / "predict/panoptic"), expected[0])

    cli("evaluate", f"--model={model}", f"--output={tmp_path}/evaluate")
    np.testing.assert_array_equal(read_step_pngs(tmp_path / "evaluate/0001"), expected[1])

    cli("export", f"--model={model}", "--frame=128x64", f"--output={tmp_path}/step.jax")
    np.testing.assert_array_equal(run_artifact(tmp_path, videos[0]), expected[0])

    cameras = zip(*predictor.rig_results(videos.swapaxes(0, 1)), strict=True)
    for results, alone in zip(cameras, expected, strict=True):
        assert np.mean(maps(result.tracked["flow"] for result in results) == alone) > 0.999


def test_an_export_takes_frames_of_the_size_that_it_was_given(model, videos, cli, tmp_path):
    frames = videos[0].repeat(2, 1).repeat(2, 2)[:, :, :200]
    words = ("export", f"--model={model}", "--tracker=memory", "--frame=200x128")
    cli(*words, f"--output={tmp_path}/step.jax")
    about = json.loads((tmp_path / "step.jax.json").read_text())
    assert (about["height"], about["width"]) == (128, 200)
    expected = streamed(vps_jax.load(model, "memory"), frames)
    np.testing.assert_array_equal(run_artifact(tmp_path, frames), expected)

    assert "exists" in cli(*words, f"--output={tmp_path}/step.jax", fails=True)
    assert "Name it step.jax" in cli(*words, f"--output={tmp_path}/step.ONNX", fails=True)
    assert not (tmp_path / "step.ONNX").exists()


def test_the_pure_step_scans_over_a_video(model, videos):
    predictor = vps_jax.load(model)
    state, step = vps_jax.make_step(predictor, (64, 128))
    _, results = jax.device_get(jax.lax.scan(step, state, videos[0]))
    ours = maps(map(vps_jax.Panoptic, *results))
    assert np.mean(ours == streamed(predictor, videos[0])) > 0.999
    with pytest.raises(vps_jax.UserError, match="must be uint8"):
        step(state, videos[0, 0, :32])


def test_a_cut_in_one_camera_leaves_the_other_alone(model, videos):
    predictor, first, second = vps_jax.load(model), list(videos[0]), list(videos[1])
    second[2:] = [frame[:, :120] for frame in second[2:]]
    for results, frames in zip(zip(*predictor.rig_results(zip(first, second))), (first, second)):
        for result, (_, alone) in zip(results, predictor.stream(frames), strict=True):
            assert np.mean(maps([result.tracked["flow"]]) == maps([alone])) > 0.999


@pytest.mark.parametrize(
    ("old", "new"),
    [((108, 192), (102, 182)), ((270, 480), (64, 114)), ((37, 53), (64, 92)), ((90, 40), (64, 64))],
)
def test_scaling_on_the_device_is_opencvs(old, new):
    rng = np.random.default_rng(0)
    image, slots = (rng.integers(256, size=size, dtype=np.uint8) for size in ((*old, 3), new))
    ours = np.asarray(jax.jit(scale_image, static_argnums=1)(image, new), int)
    assert np.abs(ours - resize_image(image, new)).max() <= 1
    ours = jax.jit(scale_slots, static_argnums=1)(slots, old)
    np.testing.assert_array_equal(ours, resize_slots(slots, old))
