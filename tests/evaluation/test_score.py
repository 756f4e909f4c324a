import io
import json

import numpy as np
import pytest

from tests.support import fixtures
from tests.support.helpers import png, step_pixels, write_tree
from vps_jax import VOID, Panoptic
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.formats import FORMATS, Destination


@pytest.fixture
def score(cli, tmp_path):
    def run(name, truth, predictions, *flags, fails=False):
        words = (f"--dataset={name}", f"--truth={truth}", f"--predictions={predictions}", *flags)
        printed = cli("score", *words, f"--json={tmp_path}/scores.json", fails=fails)
        return printed if fails else json.loads((tmp_path / "scores.json").read_text())

    return run


def truth_of(name, root):
    """Writes the labels without their images. Gives (sequence, frame, label) and the classes."""
    files = fixtures.FILES[name]().items()
    images = ("images/", "imgs/", "leftImg8bit", "val2017/0")
    write_tree(root, {path: x for path, x in files if not any(part in path for part in images)})
    labels, sequences = get_dataset(name).open(Source(str(root)), "val")
    return [(s.name, f.name, f.label()) for s in sequences for f in s.frames if f.label], labels


def write_truth_as_submission(name, tmp_path):
    frames, labels = truth_of(name, tmp_path / "truth")
    submission = FORMATS[get_dataset(name).submission].writer(
        Destination(tmp_path / "ours", labels, "val")
    )
    for frame in frames:
        submission.write(*frame)
    submission.finish()
    return tmp_path / "truth", tmp_path / "ours"


@pytest.mark.parametrize("name", ["cityscapes_vps", "kitti_step"])
def test_reproduces_the_official_scorers(name, reference_cases, score):
    case = reference_cases / name
    scores = score(name, case / "truth", case / "predictions")
    for key, expected in json.loads((case / "expected.json").read_text()).items():
        assert scores[key] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", fixtures.FILES)
def test_the_truth_in_each_submission_format_is_perfect(name, tmp_path, score):
    # This fixture's few category ids would pass for train ids too.
    flags = ["--format=coco:label_ids"] if name == "coco_panoptic" else []
    scores = score(name, *write_truth_as_submission(name, tmp_path), *flags)
    assert {scores.get(key, 1) for key in ("pq", "sq", "rq", "miou", "vpq", "stq", "aq")} == {1}
    assert ("vpq" in scores) == bool(get_dataset(name).protocol.windows)


def test_the_servers_zip_scores_too(tmp_path, score):
    truth, ours = write_truth_as_submission("cityscapes_vps", tmp_path)
    assert score("cityscapes_vps", truth, ours / "submission.zip")["vpq"] == 1


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("ids", ["train_ids", "label_ids"])
@pytest.mark.parametrize(
    "form", ["two_channel_png", "three_channel_png", "two_channel_numpy_array"]
)
@pytest.mark.parametrize("name", ["cityscapes", "cityscapes_dvps", "coco_panoptic"])
def test_what_deeplab2_writes(name, form, ids, tmp_path, score):
    frames, labels = truth_of(name, tmp_path / "truth")
    numbers = np.zeros(VOID + 1, int)
    numbers[: len(labels)] = labels.label_ids
    if ids == "train_ids":
        numbers[: len(labels)] = np.arange(len(labels)) + (name == "coco_panoptic")
        numbers[VOID] = {"cityscapes": 255, "cityscapes_dvps": 32, "coco_panoptic": 0}[name]
    files = {"000000_panoptic_prediction.png": png(np.ones((2, 2, 3), np.uint8))}
    for sequence, frame, label in frames:
        classes, instance = (
            numbers[label.semantic],
            (label.instance % 200 + 1) * (label.instance > 0),
        )
        stem = f"{sequence}/{frame}_leftImg8bit" if name == "cityscapes_dvps" else frame
        two = np.dstack([classes, instance, 0 * instance])
        files[f"raw_semantic/{stem}.png"] = png(classes.astype(np.uint8))
        if form == "two_channel_numpy_array":
            files[f"raw_panoptic/{stem}.npy"] = npy(two)
        else:
            pixels = two.astype(np.uint8) if "two" in form else step_pixels(classes, instance)
            files[f"raw_panoptic/{stem}.png"] = png(pixels)
    words = (name, tmp_path / "truth", write_tree(tmp_path / "vis", files))
    if (name, ids) == ("coco_panoptic", "label_ids"):  # These happen to be train ids too.
        assert "--format=" in score(*words, fails=True)
    else:
        assert score(*words)["pq"] == 1
    assert score(*words, f"--format={form}:{ids}")["pq"] == 1


def _remove(folder):
    (folder / "0002/000001.png").unlink()


def _rename(folder):
    (folder / "0002").rename(folder / "0007")


def _add(folder):
    write_tree(folder, {"0002/000007.png": (folder / "0002/000001.png").read_bytes()})


def _shrink(folder):
    write_tree(folder, {"0002/000001.png": png(np.zeros((3, 4, 3), np.uint8))})


def _misclassify(folder):
    write_tree(folder, {"0002/000001.png": png(np.full((32, 64, 3), 77, np.uint8))})


def _pair(folder):
    write_tree(folder, {"0002/000001_next.png": b""})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_remove, "No prediction for 0002/000001"),
        (_rename, "No prediction for 0002/000000"),
        (_add, "0002/000007.png"),
        (_shrink, "0002/000001: the prediction is 4×3"),
        (_misclassify, "000001.png: unknown class 77"),
        (_pair, "ViP-DeepLab"),
    ],
)
def test_a_wrong_set_of_predictions_is_an_error(damage, message, tmp_path, score):
    truth, ours = write_truth_as_submission("kitti_step", tmp_path)
    damage(ours)
    assert message in score("kitti_step", truth, ours, fails=True)
    assert not (tmp_path / "scores.json").exists()


@pytest.mark.parametrize("name", ["cityscapes_vps", "vipseg", "coco_panoptic"])
@pytest.mark.parametrize("change", [list.pop, lambda entries: entries.append(entries[0])])
def test_a_missing_or_extra_annotation_is_an_error(name, change, tmp_path, score):
    truth, ours = write_truth_as_submission(name, tmp_path)
    (ours / "submission.zip").unlink(missing_ok=True)
    listing = next(ours.glob("*.json"))
    content = json.loads(listing.read_text())
    change(content["annotations"][0]["annotations"] if name == "vipseg" else content["annotations"])
    listing.write_text(json.dumps(content))
    assert f"{listing}: " in score(name, truth, ours, fails=True)


def test_a_pickled_array_is_never_loaded(tmp_path, score):
    truth_of("kitti_step", tmp_path / "truth")
    files = {f"0002/{time:06}.npy": npy(np.array([{}])) for time in range(3)}
    ours = write_tree(tmp_path / "ours", files)
    assert "not a whole .npy" in score("kitti_step", tmp_path / "truth", ours, fails=True)


def test_json_replaces_only_earlier_scores(tmp_path, score):
    words = ("kitti_step", *write_truth_as_submission("kitti_step", tmp_path))
    assert score(*words) == score(*words)
    (tmp_path / "scores.json").write_text('{"annotations": []}')
    assert "doesn't hold scores" in score(*words, fails=True)


def test_a_vpsnet_submission_of_few_classes_is_read_as_train_ids(tmp_path, score):
    frames, labels = truth_of("cityscapes_vps", tmp_path / "truth")
    submission = FORMATS["vpsnet"].writer(Destination(tmp_path / "ours", labels, "val"))
    for sequence, frame, label in frames:  # 8 is vegetation, and as a label id sidewalk.
        submission.write(sequence, frame, Panoptic.from_maps(0 * label.slots + 8, 0 * label.slots))
    submission.finish()
    assert (
        score("cityscapes_vps", tmp_path / "truth", tmp_path / "ours")["format"]
        == "vpsnet:train_ids"
    )
