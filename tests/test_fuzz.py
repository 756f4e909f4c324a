"""Damaged input gives the clean result or a UserError: never a traceback, nor another result."""

import io
import json
import os
import tarfile

import numpy as np
import pytest

import vps_jax
from tests.evaluation.test_score import npy, truth_of, write_truth_as_submission
from tests.formats import exports
from tests.io.test_video import write_video
from tests.support import fixtures, waymo_fixtures
from tests.support.helpers import snapshot, write_tree, write_zip
from vps_jax import UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, read_predictions, submission_writer
from vps_jax.formats.result_folder import ResultWriter
from vps_jax.io import files
from vps_jax.weights import deeplab2
from vps_jax.weights.model_files import load_model

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
ODD_VALUES = (
    None,
    True,
    -1,
    0,
    1.5,
    2**70,
    float("nan"),
    float("inf"),
    "",
    "7",
    "é/../x",
    [],
    [[1]],
    {},
)
# Any change to these is noticed. A changed JPEG or JSON file may be a valid one with other content.
CHECKSUMMED = (".png", ".zip", ".gz", ".tfrecord")


def with_odd_value(node, rng):
    """A JSON value in which one part is gone, repeated or replaced."""
    if not isinstance(node, dict | list) or not node or rng.random() < 0.1:
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]
    key = [*(node if isinstance(node, dict) else range(len(node)))][rng.integers(len(node))]
    if rng.random() < 0.12:
        del node[key]
    elif isinstance(node, list) and rng.random() < 0.1:
        node.append(node[key])
    else:
        node[key] = with_odd_value(node[key], rng)
    return node


def damaged(path, content, rng):
    if path.suffix == ".json" and rng.random() < 0.85:
        return json.dumps(with_odd_value(json.loads(content), rng)).encode()
    at = int(
        len(content) * rng.random() ** rng.choice([1, 3])
    )  # Headers get more than their share.
    changed = bytes([content[at] ^ 1 << rng.integers(8)])
    return [
        content[:at],
        content[:at] + changed + content[at + 1 :],
        content[:at] + bytes(min(16, len(content) - at)) + content[at + 16 :],
    ][rng.integers(3)]


def fuzz(folder, read, spared=()):
    """Each kind of file is damaged as often as any other."""
    rng, clean, refused = np.random.default_rng(0), read(), 0
    contents = {path: content for path, content in snapshot(folder).items() if path not in spared}
    kinds = [
        [p for p in sorted(contents) if p.suffix == s] for s in sorted({p.suffix for p in contents})
    ]
    for number in range(ROUNDS):
        path = rng.choice(kinds[number % len(kinds)])
        path.write_bytes(damaged(path, contents[path], rng))
        try:
            result = read()
            assert result == clean or path.suffix not in CHECKSUMMED, f"{path} was misread"
        except UserError:
            refused += 1
        path.write_bytes(contents[path])
    assert refused


def digest(*arrays):
    return hash(tuple(np.asarray(x).tobytes() for x in arrays))


def read_split(name, source):
    dataset = get_dataset(name)
    sequences = dataset.open(Source(str(source)), "val").sequences
    dataset.require_images(sequences)
    frames = [frame for sequence in sequences for frame in sequence.frames if frame.label]
    return [digest(image := f.read_image(), *f.read_label(image)) for f in frames]


@pytest.mark.parametrize("name", fixtures.FILES)
def test_data_sets(name, tmp_path):
    write_tree(tmp_path, fixtures.FILES[name]())
    sequences = get_dataset(name).open(Source(str(tmp_path)), "val").sequences
    used = {
        file.path
        for s in sequences
        for f in s.frames
        if f.label
        for file in (f.image, *f.label_files)
    }
    unused = {path for path in tmp_path.rglob("*.png") if str(path) not in used}
    fuzz(tmp_path, lambda: read_split(name, tmp_path), spared=unused)


@pytest.mark.parametrize("export", exports.VIDEOS + exports.STILLS)
def test_exports(export, tmp_path):
    def read():
        frames = (f for s in exports.opened(tmp_path).sequences for f in s.frames if f.label)
        return [digest(*frame.label()) for frame in frames]

    fuzz(write_tree(tmp_path, export()), read, spared=set(tmp_path.rglob("*.jpg")))


def test_a_zip(tmp_path):
    write_zip(tmp_path / "all.zip", fixtures.step_files([("val", "0002", 2)]))
    fuzz(tmp_path, lambda: read_split("kitti_step", tmp_path))


@pytest.mark.parametrize("write", [waymo_fixtures.write_v1, waymo_fixtures.write_v2])
def test_waymo(write, tmp_path):
    write(tmp_path / "validation", "1_2", waymo_fixtures.segment(0))
    fuzz(tmp_path, lambda: read_split("waymo", tmp_path))


def fuzz_predictions(name, truth, folder, spec=""):
    dataset = get_dataset(name)
    split = dataset.open(Source(str(truth)), "val")
    frames = lambda: read_predictions(str(folder), dataset, split, spec).frames  # noqa: E731
    fuzz(folder, lambda: [digest(*read()) for read in frames().values()])


@pytest.mark.parametrize(
    "name", ["cityscapes_vps", "cityscapes_dvps", "vipseg", "cityscapes", "kitti_step"]
)
def test_predictions(name, tmp_path):
    truth, ours = write_truth_as_submission(name, tmp_path)
    (ours / "submission.zip").unlink(missing_ok=True)
    fuzz_predictions(name, truth, ours, "coco:label_ids" if name == "cityscapes" else "")


@pytest.mark.parametrize("label_format", ["coco", "step"])
def test_a_folder_from_predict(label_format, tmp_path):
    frames, labels = truth_of("kitti_step", tmp_path / "truth")
    writer = ResultWriter(tmp_path / "ours", labels, [label_format])
    for _, _, label in frames:
        writer.write(label)
    writer.close()
    fuzz_predictions("kitti_step", tmp_path / "truth", tmp_path / "ours")


def test_predictions_as_arrays(tmp_path):
    write_tree(tmp_path / "truth", fixtures.step_files([("val", "0002", 1)]))
    write_tree(tmp_path / "ours", {"0002/000000.npy": npy(np.ones((2, 3, 3), np.int32))})
    fuzz_predictions("kitti_step", tmp_path / "truth", tmp_path / "ours")


def test_a_waymo_submission(tmp_path):
    waymo_fixtures.write_v1(tmp_path / "truth/validation", "1_2", waymo_fixtures.segment(0))
    split = get_dataset("waymo").open(Source(f"{tmp_path}/truth"), "val")
    submission = submission_writer(tmp_path / "ours", get_dataset("waymo"), split, "val")
    for sequence in split.sequences:
        for frame in sequence.frames:
            submission.write(sequence.name, frame.name, frame.label())
    submission.finish()
    fuzz_predictions("waymo", tmp_path / "truth", tmp_path / "ours")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_videos(name, tmp_path):
    path = write_video(tmp_path / name, [fixtures.street_frame(0, time)[0] for time in range(5)])
    fuzz(tmp_path, lambda: len(list(vps_jax.read_video(path))))


def test_a_rig(tmp_path):
    camera = {"width": 64, "height": 32, "intrinsic": [50, 50, 32, 16]}
    cameras = [camera | {"yaw": 40}, camera | {"extrinsic": np.eye(4).tolist()}]
    write_tree(tmp_path, {"rig.json": json.dumps(cameras)})
    fuzz(tmp_path, lambda: vps_jax.read_rig(tmp_path / "rig.json"))


def test_a_model_file(model, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes((model / path.name).read_bytes())
    fuzz(tmp_path, lambda: bool(load_model(path)))


def test_archives_past_the_limits_are_refused(tmp_path, monkeypatch):
    def refusal(read):
        with pytest.raises(UserError) as error:
            read()
        return str(error.value)

    def untar(**sizes):
        with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
            for name, size in sizes.items():
                (member := tarfile.TarInfo(name)).size = size
                archive.addfile(member, io.BytesIO(bytes(size)))
        return refusal(lambda: deeplab2.read_tensors(f"{tmp_path}/a.tar.gz"))

    def unzip(**members):
        tree = lambda: files.FileTree([write_zip(tmp_path / "a.zip", members)])  # noqa: E731
        return refusal(lambda: tree().one("a").read())

    monkeypatch.setattr(files, "MAX_MEMBERS", 2)
    monkeypatch.setattr(files, "MAX_MEMBER_BYTES", 1000)
    assert "limits" in untar(a=1001) and "limits" in untar(a=1, b=1, c=1)
    assert "over 2 files" in unzip(a="", b="", c="") and "GiB inside" in unzip(a=bytes(1001))
    inner = write_zip(io.BytesIO(), {"a": bytes(600)}).getvalue()
    assert "zips in zips" in unzip(**{"b.zip": inner, "c.zip": inner})


def test_endless_nesting_is_no_json(tmp_path):
    with pytest.raises(UserError, match="not valid JSON"):
        vps_jax.read_rig(write_tree(tmp_path, {"rig.json": "[" * 10**6}) / "rig.json")
