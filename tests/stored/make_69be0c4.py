"""Makes 69be0c4.tar.xz: one of each stored format as that release writes it, and its answers.

It runs in a checkout of that commit, and in no other:

    PYTHONPATH=.:tests python make_69be0c4.py /tmp/stored 69be0c4.tar.xz
"""

import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tarfile
import time

import fixtures
import jax
import numpy as np
import waymo_fixtures
from helpers import write_tree
from vps_jax.config_files import load_config
from vps_jax.model_files import SavedModel, save_model

import vps_jax
from vps_jax.datasets import get_dataset, prepared
from vps_jax.datasets.base import Source
from vps_jax.models import build_model
from vps_jax.models.variables import weight_shapes
from vps_jax.weights import hugging_face

# The release runs `adapt` first, as it takes stages in alphabetical order.
RECIPE = """from vps_jax.config.deeplab import vps_transformer


def get_config(variant=""):
    config = vps_transformer("smoke").unlock()
    config.update(init_from="models/vps_transformer", keep_checkpoints=1, checkpoint_every=1)
    config.data.update(name="custom", dir="prepared", holdout=0.0)
    config.model.video.width = 16
    frozen = ("backbone/*", "flow/*", "video/*", "*/aspp/*")
    stage = {"epochs": 0.0, "video": False, "frozen": frozen}
    config.stages = {
        "polish": stage | {"steps": 2, "learning_rate": 1e-4},
        "adapt": stage | {"steps": 12, "learning_rate": 2e-3},
    }
    return config.lock()
"""
TRANSFORMERS_CONFIG = {
    "model_type": "mask2former",
    "backbone_config": {"model_type": "swin", "embed_dim": 32, "depths": [1] * 4, "window_size": 4},
    "num_attention_heads": 2,
    "feature_size": 32,
    "encoder_layers": 1,
    "encoder_feedforward_dim": 32,
    "num_queries": 12,
    "decoder_layers": 3,
    "dim_feedforward": 32,
}


def command(*words):
    return subprocess.Popen([sys.executable, "-m", "vps_jax.main", *words])


def three_valued(shapes):
    """Weights that keep activations alive, and compress to a sixteenth of their size."""
    rng = np.random.default_rng(0)

    def draw(path, shape):
        signs = rng.choice([-1, 0, 0, 0, 0, 0, 0, 1], shape)
        if path.endswith(("/var", "/scale")):
            return 1 + signs / 4
        return signs * 2 / (np.prod(shape[:-1]) if path.endswith("kernel") else 16) ** 0.5

    return {path: draw(path, x.shape).astype(np.float32) for path, x in sorted(shapes.items())}


def make_models(frames, labels, answers):
    narrow = {"model.video.width": "16"}
    for name, settings, tracker in (
        ("vps_transformer", load_config("global_s1.py:smoke", narrow).model, "flow"),
        ("vip_deeplab", load_config("vip_deeplab.py:smoke").model, "next_frame"),
        ("mask2former", load_config("mask2former_swin_t.py:smoke").model, "clip"),
        ("imported_swin", hugging_face._settings(TRANSFORMERS_CONFIG), "memory"),
    ):
        weights = three_valued(weight_shapes(build_model(settings, labels)))
        if "instance/center/bias" in weights:  # So that there are objects to track.
            weights["instance/center/bias"] += 1
            weights["semantic/logits/bias"][13] += 3
        saved = SavedModel(weights, labels, settings, 64, 1, False, tracker, "custom", {}, None, [])
        save_model(pathlib.Path("models", name), saved)
        results = list(vps_jax.load(f"models/{name}").results(frames, logits=True))
        answers[f"{name}/logits"] = [result.logits[::8, ::8] for result in results]
        answers[f"{name}/semantic"] = [result.tracked[tracker].semantic for result in results]
        answers[f"{name}/instance"] = [result.tracked[tracker].instance for result in results]


def make_prepared(answers):
    """Cityscapes-VPS has frames that two clips share, and Waymo coverage and calibration."""
    write_tree(pathlib.Path("sources/custom"), fixtures.custom_files())
    fixtures.cityscapes_zips(pathlib.Path("sources/cityscapes_vps"), size=(32, 32))
    folder = pathlib.Path("sources/waymo/validation")
    waymo_fixtures.write_v1(folder, "1_0_000_20_000", waymo_fixtures.segment(0))
    for name, split in ("custom", "train"), ("cityscapes_vps", "train"), ("waymo", "val"):
        words = (f"--dataset={name}", f"--source=sources/{name}", "--data_dir=prepared")
        assert command("prepare", *words).wait() == 0
        copy = prepared.open_prepared(get_dataset(name), Source(), "prepared")
        for sequence in copy.open(split).sequences:
            for frame in sequence.frames:
                key = f"{name}/{split}/{sequence.name}/{frame.name}"
                answers[f"{key}/image"] = frame.read_image()
                if label := frame.label and frame.label():
                    answers[f"{key}/maps"] = [label.semantic, label.instance]
                if frame.coverage:
                    answers[f"{key}/coverage"] = frame.coverage()
    shutil.rmtree("prepared/vps_jax_cityscapes")
    return get_dataset("custom").labels(Source("sources/custom"))


def make_run(frames, answers):
    write_tree(pathlib.Path(), {"recipe.txt": RECIPE, "recipe.py": RECIPE})
    job = command("--config=recipe.py", "--workdir=run")
    while not pathlib.Path("run/history.jsonl").exists():
        time.sleep(0.01)
    job.send_signal(signal.SIGTERM)
    assert job.wait() == 143
    shutil.rmtree("run/tensorboard")  # Its file names hold the machine's.
    shutil.copytree("run", "finished")
    assert command("--config=recipe.py", "--workdir=finished").wait() == 0
    history = map(json.loads, pathlib.Path("finished/history.jsonl").read_text().splitlines())
    answers["run/stages"], answers["run/losses"] = zip(*((x["stage"], x["loss"]) for x in history))
    results = vps_jax.load("run").results(frames, logits=True)
    answers["run/logits"] = [result.logits[::8, ::8] for result in results]


def make_export(frames, answers):
    words = ("--model=models/vps_transformer", "--frame=128x64", "--output=export/step.jax")
    assert command("export", *words).wait() == 0
    step = jax.export.deserialize(bytearray(pathlib.Path("export/step.jax").read_bytes()))
    state, maps = [np.zeros(x.shape, x.dtype) for x in step.in_avals[2:]], []
    for frame in frames:
        slots, classes, track_ids, _, *state = jax.jit(step.call)(frame, np.float32(0.1), *state)
        maps.append([classes[slots], track_ids[slots]])
    answers["export/maps"] = maps


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(scratch, archive):
    archive = pathlib.Path(archive).absolute()
    os.mkdir(scratch)
    os.chdir(scratch)
    frames = np.stack([fixtures.street_frame(0, time, (64, 128))[0] for time in range(3)])
    answers = {"frames": frames}
    make_models(frames, make_prepared(answers), answers)
    make_run(frames, answers)
    make_export(frames, answers)
    np.savez("answers.npz", **answers)
    with tarfile.open(archive, "w:xz") as tar:
        for name in "answers.npz", "models", "export", "run", "recipe.txt", "prepared":
            tar.add(name, filter=anonymous)
        tar.add("sources/custom", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
