"""Imports of DeepLab2's checkpoints, against its own code."""

import functools
import tarfile

import jax
import numpy as np
import pytest
from helpers import write_tree

from benchmarks import scenes
from benchmarks.peers import run_deeplab2
from benchmarks.timing import PeerMissing
from vps_jax import UserError
from vps_jax.config.deeplab import DEEPLAB2
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.model_files import load_model
from vps_jax.models import build_model
from vps_jax.models.deeplab.postprocess import postprocess
from vps_jax.models.variables import as_variables
from vps_jax.ops.resize import resize
from vps_jax.weights import deeplab2

VIP = "cityscapes_dvps/vip_deeplab/resnet50_beta_os32"
KITTI = "kitti/panoptic_deeplab/resnet50_os32"
ZOO_NAME = "resnet50_os32_panoptic_deeplab_cityscapes_trainfine.tar.gz"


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
        (KITTI, "resnet50_os32_panoptic_deeplab_kitti_step", (384, 1248)),
        (KITTI, "resnet50_os16_panoptic_deeplab_kitti_step", (384, 1248)),
    ],
)
def test_heads_match_deeplab2s(config, name, size, cli, tmp_path):
    rng = np.random.default_rng(0)
    coarse = rng.integers(200, size=(1 + (config == VIP), size[0] // 32, size[1] // 32, 3))
    images = (coarse.repeat(32, 1).repeat(32, 2) + rng.integers(56, size=(*size, 3))).astype("u1")
    padded = np.pad(images.astype("f4"), ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=127.5)
    stride = 16 if "os16" in name else 32
    expected = peer("checkpoint", config, folder=tmp_path, images=padded, output_stride=stride)
    with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(tmp_path / "trained", name)
    printed = cli("import", f"--source={tmp_path / name}.tar.gz", f"--output={tmp_path}/model")
    assert ("depth head is dropped" in printed) == (config == VIP)
    saved = load_model(tmp_path / "model")

    apply = jax.jit(build_model(saved.settings, saved.labels).apply)
    heads = apply(as_variables(saved.weights), images[None, :1])
    ours = dict(zip(("semantic_logits", "center_heatmap", "offset_map"), heads))
    if config == VIP:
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
