"""Imports of DeepLab2's checkpoints, against its own code."""

import functools
import os
import pathlib
import re
import sys
import tarfile

import jax
import numpy as np
import pytest

from benchmarks import scenes
from benchmarks.peers import run_deeplab2
from benchmarks.timing import PeerMissing
from tests.support.helpers import write_tree
from vps_jax import UserError
from vps_jax.config.deeplab import DEEPLAB2
from vps_jax.datasets.label_spaces import CITYSCAPES, KITTI_STEP, MOTCHALLENGE_STEP
from vps_jax.models import build_model
from vps_jax.models.deeplab.postprocess import postprocess
from vps_jax.models.variables import as_variables
from vps_jax.ops.resize import resize
from vps_jax.weights import deeplab2
from vps_jax.weights.model_files import load_model

VIP = "cityscapes_dvps/vip_deeplab/resnet50_beta_os32"
WIDE_VIP = "cityscapes_dvps/vip_deeplab/wide_resnet41_os16"
WIDE = "cityscapes/panoptic_deeplab/wide_resnet41_os16"
KITTI = "kitti/panoptic_deeplab/resnet50_os32"
MOT = "motchallenge/panoptic_deeplab/resnet50_os32"
ZOO_NAME = "resnet50_os32_panoptic_deeplab_cityscapes_trainfine.tar.gz"
CROWD = "resnet50_os32_panoptic_deeplab_cityscapes_crowd_trainfine"

# With the next table, every Panoptic-, ViP- and Motion-DeepLab of the model zoo.
RUNNABLE = {
    "resnet50_os32_panoptic_deeplab_cityscapes_trainfine": "cityscapes",
    "resnet50_beta_os32_panoptic_deeplab_cityscapes_trainfine": "cityscapes",
    CROWD: "cityscapes",
    f"{CROWD}_netsurgery_last_layer": "motchallenge_step",
    "resnet50_os32_panoptic_deeplab_kitti_train": "kitti_step",
    "resnet50_os32_panoptic_deeplab_kitti_trainval": "kitti_step",
    "resnet50_beta_os32_vip_deeplab_cityscapes_dvps_train": "cityscapes_dvps",
    "wide_resnet41_os16_panoptic_deeplab_cityscapes_trainfine": "cityscapes",
    "wide_resnet41_os16_vip_deeplab_cityscapes_dvps_train": "cityscapes_dvps",
}
REFUSED = {
    "mobilenet_v3_small_os16_panoptic_deeplab_cityscapes_dwo": "MobileNet",
    "mobilenet_v3_large_os16_panoptic_deeplab_cityscapes_dwo": "MobileNet",
    "swidernet_sac_1_1_1_os16_panoptic_deeplab_cityscapes_trainfine": "SWideRNet",
    "swidernet_sac_1_1_3_os16_panoptic_deeplab_cityscapes_trainfine": "SWideRNet",
    "swidernet_sac_1_1_4.5_os16_panoptic_deeplab_cityscapes_trainfine": "SWideRNet",
    "resnet50_os32_panoptic_deeplab_coco_train_2": "COCO",
    "resnet50_os16_panoptic_deeplab_coco_train": "COCO",
    "resnet50beta_os32_panoptic_deeplab_coco_train": "COCO",
    "resnet50beta_os16_panoptic_deeplab_coco_train": "COCO",
    "resnet50_beta_os32_vip_deeplab_semkitti_dvps_train": "SemKITTI",
    "resnet50_os32_motion_deeplab_kitti_train": "Motion-DeepLab",
    "resnet50_os32_motion_deeplab_kitti_trainval": "Motion-DeepLab",
    f"{CROWD}_netsurgery_first_layer": "Motion-DeepLab",
    f"{CROWD}_netsurgery_first_and_last_layer": "Motion-DeepLab",
}
# One of each of the zoo's other kinds.
OTHER_MODELS = {
    "axial_swidernet_1_1_1_os16_axial_deeplab_cityscapes_trainfine": "Axial-DeepLab",
    "max_deeplab_s_os16_res641_100k_coco_train": "MaX-DeepLab",
    "kmax_resnet50_cityscapes_train": "kMaX-DeepLab",
    "resnet50_imagenet1k": "ImageNet",
}
# From DeepLab2's configs: the classes, the training crop less 1, and stuff_area_limit.
THEIR_SETTINGS = {
    "cityscapes": (CITYSCAPES, (1024, 2048), 2048),
    "cityscapes_dvps": (CITYSCAPES, (512, 1024), 2048),
    "kitti_step": (KITTI_STEP, (384, 1248), 0),
    "motchallenge_step": (MOTCHALLENGE_STEP, (1088, 1920), 0),
}


def peer(*args, **kwargs):
    try:
        return run_deeplab2(*args, **kwargs)
    except PeerMissing as reason:
        pytest.skip(str(reason))


def full_size(head):
    return resize(head, [4 * side - 3 for side in head.shape[-3:-1]], align_corners=True)


@pytest.mark.peer
@pytest.mark.parametrize(
    ("config", "name", "size"),
    [
        (VIP, "resnet50_beta_os32_vip_deeplab_cityscapes_dvps_train", (1024, 2048)),
        (WIDE_VIP, "wide_resnet41_os16_vip_deeplab_cityscapes_dvps_train", (576, 1088)),
        (WIDE, "wide_resnet41_os16_panoptic_deeplab_cityscapes_trainfine", (1024, 2048)),
        (KITTI, "resnet50_os32_panoptic_deeplab_kitti_train", (384, 1248)),
        (f"{KITTI}_trainval", "resnet50_os32_panoptic_deeplab_kitti_trainval", (384, 1248)),
        (KITTI, "resnet50_os16_panoptic_deeplab_kitti_step", (384, 1248)),
        (MOT, f"{CROWD}_netsurgery_last_layer", (1088, 1920)),
    ],
)
def test_heads_match_deeplab2s(config, name, size, cli, tmp_path):
    rng, is_vip = np.random.default_rng(0), config in (VIP, WIDE_VIP)
    coarse = rng.integers(200, size=(1 + is_vip, size[0] // 32, size[1] // 32, 3))
    images = (coarse.repeat(32, 1).repeat(32, 2) + rng.integers(56, size=(*size, 3))).astype("u1")
    padded = np.pad(images.astype("f4"), ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=127.5)
    stride = 16 if "os16" in name else 32
    expected = peer("checkpoint", config, folder=tmp_path, images=padded, output_stride=stride)
    with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(tmp_path / "trained", name)
    printed = cli("import", f"--source={tmp_path / name}.tar.gz", f"--output={tmp_path}/model")
    assert ("depth head is dropped" in printed) == is_vip
    saved = load_model(tmp_path / "model")

    apply = jax.jit(build_model(saved.settings, saved.labels).apply)
    heads = apply(as_variables(saved.weights), images[None, :1])
    ours = dict(zip(("semantic_logits", "center_heatmap", "offset_map"), heads))
    if is_vip:
        ours["next_offset_map"] = apply(as_variables(saved.weights), images[None]).next_offsets
    for key, head in ours.items():
        error = np.abs(full_size(head) - expected[key]).max() / np.abs(expected[key]).max()
        print(key, error)
        assert error < 1e-4

    convert = functools.partial(deeplab2.convert, "x", dataset=saved.dataset, output_stride=stride)
    tensors = deeplab2.read_tensors(str(tmp_path / "exports"))
    assert all(np.array_equal(x, saved.weights[p]) for p, x in convert(tensors).weights.items())
    with pytest.raises(UserError, match="has the unknown more"):
        convert(tensors | {"more": np.zeros(1)})
    del tensors["_model/_decoder/_semantic_head/final_conv/bias"]
    with pytest.raises(UserError, match="lacks semantic/logits/bias"):
        convert(tensors)


@pytest.mark.peer
def test_panoptic_maps_match_deeplab2s():
    rng = np.random.default_rng(0)
    heads = [
        np.pad(head, ((0, 1), (0, 1), (0, 0)), "edge")
        for head in scenes.ideal_heads(next(iter(scenes.clip(0, frames=1)))[1])
    ]
    heads = [(x + rng.normal(0, s, x.shape)).astype("f4") for x, s in zip(heads, (0.2, 0.01, 3))]
    names = "semantic_probs", "center_heatmap", "offset_map"
    theirs = peer("postprocess", VIP, **dict(zip(names, map(full_size, heads))))["panoptic_pred"]
    ours, centers = postprocess(*heads, CITYSCAPES, **DEEPLAB2["postprocess"])
    codes = np.stack([theirs[0, :-1, :-1].ravel(), np.asarray(ours.slots).ravel()])
    (their_code, slot), area = np.unique(codes, axis=1, return_counts=True)
    largest = [
        area[slot == s].max() == n == area[their_code == c].max()
        for c, s, n in zip(their_code, slot, area)
    ]
    agreed = area[largest & (their_code // 1000 == np.asarray(ours.classes)[slot])].sum()
    print(centers.found, agreed / area.sum())
    assert centers.found > 10 and agreed / area.sum() > 0.999


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.tar.gz", "no such archive"),
        (ZOO_NAME, "not a whole .tar.gz"),
        ("mine/a", "--output_stride"),
        ("x_os32_vip_deeplab_cityscapes", "several checkpoints"),
        ("y_os32_vip_deeplab_cityscapes", "no TensorFlow checkpoint"),
    ],
)
def test_import_mistakes(source, message, cli, tmp_path):
    files = [ZOO_NAME, "mine/a/ckpt-1.index", "y_os32_vip_deeplab_cityscapes/notes.txt"]
    files += [f"x_os32_vip_deeplab_cityscapes/{name}/ckpt-1.index" for name in "ab"]
    write_tree(tmp_path, dict.fromkeys(files, "text"))
    words = ("import", f"--source={tmp_path / source}", f"--output={tmp_path}/out")
    assert message in cli(*words, fails=True) and not (tmp_path / "out").exists()


@pytest.fixture
def no_tensors(monkeypatch):
    """Lets any file pass for a checkpoint, so that its name alone decides."""
    monkeypatch.setattr(deeplab2, "read_tensors", lambda source: {})
    monkeypatch.setattr(deeplab2, "weight_shapes", lambda model: {})


@pytest.mark.parametrize(("name", "dataset"), RUNNABLE.items())
def test_zoo_names_give_classes_and_settings(name, dataset, no_tensors, tmp_path, capsys):
    write_tree(tmp_path, {f"{name}.tar.gz": ""})
    saved = deeplab2.load_checkpoint(f"{tmp_path / name}.tar.gz")
    settings = saved.settings
    assert (saved.dataset, settings.output_stride) == (dataset, 16 if "_os16_" in name else 32)
    found = saved.labels, settings.decoder.pool_window, settings.postprocess.stuff_area
    assert found == THEIR_SETTINGS[dataset]
    assert saved.trained_on == ["cityscapes" if "netsurgery" in name else dataset]
    assert ("val split" in capsys.readouterr().out) == name.endswith("trainval")


@pytest.mark.parametrize(("name", "reason"), (REFUSED | OTHER_MODELS).items())
def test_other_zoo_names_are_refused_unread(name, reason, cli, tmp_path):
    write_tree(tmp_path, {f"{name}.tar.gz": ""})
    words = ("import", f"--source={tmp_path / name}.tar.gz", f"--output={tmp_path}/out")
    assert reason in cli(*words, fails=True) and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        ("x_os16_panoptic_deeplab_kitti_train/ckpt-1", (), ("kitti_step", 16)),
        ("x_os16_panoptic_deeplab_kitti_train", ("cityscapes",), ("cityscapes", 16)),
        (f"x_os16_panoptic_deeplab_coco_train/{ZOO_NAME}", (), ("cityscapes", 32)),
        (f"kmax_resnet50_coco_train/{ZOO_NAME}", (), ("cityscapes", 32)),
        ("x_os32_panoptic_deeplab_coco_train/tuned", ("kitti_step", 16), ("kitti_step", 16)),
    ],
)
def test_flags_and_then_the_innermost_name_decide(source, flags, expected, no_tensors, tmp_path):
    write_tree(tmp_path, {source: ""})
    saved = deeplab2.load_checkpoint(str(tmp_path / source), *flags)
    assert (saved.dataset, saved.settings.output_stride) == expected


@pytest.mark.peer
def test_the_tables_have_the_whole_zoo():
    if "DEEPLAB2" not in os.environ:
        pytest.skip("set DEEPLAB2 to a checkout of google-research/deeplab2")
    pages = pathlib.Path(os.environ["DEEPLAB2"], "g3doc/projects")
    text = "".join((pages / f"{x}_deeplab.md").read_text() for x in ("panoptic", "vip", "motion"))
    assert set(re.findall(r"/([\w.]+)\.tar\.gz", text)) == {*RUNNABLE, *REFUSED}


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("ModuleNotFoundError(name='tensorflow')", "TensorFlow, which isn't installed"),
        ("ModuleNotFoundError('no keras', name='keras')", "(ModuleNotFoundError: no keras)"),
        ("AttributeError('no _tf_api_names\\nand more')", "(AttributeError: no _tf_api_names)"),
    ],
)
def test_a_missing_or_broken_tensorflow_names_the_cure(
    failure, message, cli, tmp_path, monkeypatch
):
    write_tree(tmp_path, {"modules/tensorflow.py": f"raise {failure}", "ckpt-1.index": ""})
    monkeypatch.syspath_prepend(tmp_path / "modules")
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    words = (f"--source={tmp_path}/ckpt-1", "--dataset=kitti_step", "--output_stride=32")
    printed = cli("import", *words, f"--output={tmp_path}/out", fails=True)
    assert message in printed and 'pip install ".[deeplab2]"' in printed
    assert "Traceback" not in printed and not (tmp_path / "out").exists()
