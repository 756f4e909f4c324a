"""The masks that any command writes, every command reads."""

import csv
import json
import shutil
import subprocess
import sys
import tracemalloc
from importlib import metadata

import numpy as np
import pytest

from tests.evaluation.test_score import truth_of, write_truth_as_submission
from tests.support import fixtures
from tests.support.helpers import LABELS, png, row, snapshot, step_pixels, write_tree
from vps_jax import VOID, Panoptic, UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, Split, read_predictions
from vps_jax.datasets.label_spaces import KITTI_STEP
from vps_jax.formats import FORMATS, Destination
from vps_jax.formats.result_folder import ResultWriter
from vps_jax.io.images import decode_colors, decode_image

# Waymo's format holds only Waymo's frames, and MOT's only boxes. They have their own tests.
NAMES = [*(name for name in FORMATS.built_in if name not in ("waymo", "mot")), "npz", "lines"]
SEQUENCES, LENGTH = ("0002", "0010"), 3


@pytest.fixture(autouse=True)
def plug_ins(monkeypatch):
    entries = metadata.EntryPoints(
        metadata.EntryPoint(name, f"tests.formats.plug_in_formats:{name.upper()}", FORMATS.group)
        for name in ("npz", "lines", "boxes")
    )
    monkeypatch.setattr(FORMATS, "_entry_points", entries)
    monkeypatch.setattr(FORMATS, "_loaded", {})


def street(time, ids=(1, 2)):
    """Void, road, a car and a person."""
    semantic, instance = np.zeros((2, 32, 96), int)
    semantic[0] = VOID
    for left, label, number in zip((4 + time, 60), (13, 11), ids):
        semantic[8:24, left : left + 20], instance[8:24, left : left + 20] = label, number
    return Panoptic.from_maps(semantic, instance)


def write_truth(root, names):
    frames = {f"panoptic_maps/val/{name}.png": street(time) for name, time in names.items()}
    return write_tree(
        root, {k: png(step_pixels(x.semantic, x.instance)) for k, x in frames.items()}
    )


@pytest.fixture
def truth(tmp_path):
    names = {f"{sequence}/{time:06}": time for sequence in SEQUENCES for time in range(LENGTH)}
    return write_truth(tmp_path / "truth", names)


def as_evaluate_does(name, folder, frames):
    writer = FORMATS[name].writer(Destination(folder, KITTI_STEP, "val"))
    for time, panoptic in enumerate(frames):  # Interleaved, as the cameras of a rig are.
        for sequence in SEQUENCES:
            writer.write(sequence, f"{time:06}", panoptic)
    writer.finish()
    return folder


def predict_one(name, folder, frames, image_names=(), labels=KITTI_STEP):
    writer = ResultWriter(folder, labels, [name], image_names)
    for panoptic in frames:
        writer.write(panoptic)
    writer.close()
    return folder


def as_predict_does(name, folder, frames):
    for sequence in SEQUENCES:
        predict_one(name, folder / sequence, frames)
    return folder


@pytest.fixture
def score(cli, tmp_path):
    def run(truth, predictions, *flags, dataset="kitti_step", fails=False):
        words = (f"--dataset={dataset}", f"--truth={truth}", f"--predictions={predictions}")
        printed = cli("score", *words, *flags, f"--json={tmp_path}/scores.json", fails=fails)
        return printed if fails else json.loads((tmp_path / "scores.json").read_text())

    return run


def listed(folder):
    return {path.relative_to(folder) for path in snapshot(folder)}


@pytest.mark.parametrize("write", [as_evaluate_does, as_predict_does])
@pytest.mark.parametrize("name", NAMES)
def test_every_writer_is_read_by_score_and_track(name, write, truth, score, cli, tmp_path):
    swapping = [street(time, (2, 1) if time % 2 else (1, 2)) for time in range(LENGTH)]
    ours = write(name, tmp_path / "ours", swapping)
    (ours / "submission.zip").unlink(missing_ok=True)
    # DVPS's PNGs are recognised only as that benchmark's results.
    flags = ["--format=dvps"] if (name, write) == ("dvps", as_evaluate_does) else []
    before = score(truth, ours, *flags)
    assert before["pq_things"] == 1 and before["aq"] < 1
    assert (before["pq"] == 1) == FORMATS[name].holds.stuff
    assert score(truth, ours, f"--format={name}")["aq"] == before["aq"]

    tracked = tmp_path / "tracked"
    cli("track", "--dataset=kitti_step", f"--predictions={ours}", f"--output={tracked}", *flags)
    assert listed(tracked) == listed(ours)
    after = score(truth, tracked, *flags)
    assert after["vpq_things"] == after["aq"] == 1 and after["format"] == before["format"]


def test_every_writer_is_read_by_compare(truth, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("vps_jax.evaluation.compare.RESAMPLES", 2)
    frames, runs = [street(time) for time in range(LENGTH)], []
    for name in NAMES:
        for write in as_evaluate_does, as_predict_does:
            run = f"{name}-{write.__name__}"
            runs.append(f"{run}={write(name, tmp_path / run, frames)}")
    words = ("--dataset=kitti_step", f"--truth={truth}", f"--output={tmp_path}/out")
    cli("compare", *words, "--format=dvps-as_evaluate_does=dvps", *runs)
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert [run["vpq_things"] for run in scores.values()] == [1] * len(runs)


@pytest.mark.parametrize("name", ["cityscapes_dvps", "cityscapes"])
def test_track_keeps_a_submission_fit_for_its_scorer(name, cli, score, tmp_path):
    truth, ours = write_truth_as_submission(name, tmp_path)
    tracked = tmp_path / "tracked"
    cli("track", f"--dataset={name}", f"--predictions={ours}", f"--output={tracked}")
    scores = score(truth, tracked, dataset=name)
    assert listed(tracked) == listed(ours) and scores["pq"] == 1
    if name == "cityscapes_dvps":
        pixels = np.array([decode_image(content) for content in snapshot(tracked).values()])
        assert scores["format"] == "dvps:train_ids"
        assert pixels[..., 0].max() <= 19 and pixels[..., 1].any() and not pixels[..., 2].any()


def test_a_folder_from_predict_keeps_its_ids_and_image_names(cli, tmp_path):
    frames, names = [street(time, (70, 300)) for time in range(2)], ["b 1.jpg", "b 2.jpg"]
    ours = predict_one("coco", tmp_path / "out", frames, names)
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "out")
    for path in str(ours), archive:
        masks = read_predictions(path, get_dataset("kitti_step"), Split(KITTI_STEP, []))
        assert list(masks.frames) == [("out", "b 1"), ("out", "b 2")]
        np.testing.assert_array_equal(masks.frames["out", "b 2"]().instance, frames[1].instance)

    cli("track", "--dataset=kitti_step", f"--predictions={archive}", f"--output={tmp_path}/new")
    listing = json.loads((tmp_path / "new/out/panoptic.json").read_text())
    assert [image["file_name"] for image in listing["images"]] == names
    with (tmp_path / "new/out/tracks.csv").open() as file:
        assert sorted(entry["track_id"] for entry in csv.DictReader(file)) == ["1", "1", "2", "2"]


def test_frames_from_predict_pair_by_name_or_by_position(score, tmp_path):
    truth = write_truth(tmp_path / "truth", {f"0002/{time + 1:06}": 9 * time for time in range(3)})
    frames = [street(9 * time) for time in range(3)]
    assert score(truth, predict_one("coco", tmp_path / "video", frames))["vpq"] == 1
    names = ["000003.jpg", "000002.jpg", "000001.jpg"]
    assert score(truth, predict_one("coco", tmp_path / "named", frames[::-1], names))["vpq"] == 1
    short = predict_one("coco", tmp_path / "short", frames[:2])
    assert "No prediction for 0002/000002" in score(truth, short, fails=True)


def test_frames_from_predict_that_have_no_label_are_left_out(score, tmp_path):
    truth = write_tree(tmp_path / "truth", fixtures.FILES["cityscapes_vps"]())
    labels, (clip,) = get_dataset("cityscapes_vps").open(Source(str(truth)), "val")
    frames = [frame.label() if frame.label else row("v") for frame in clip.frames]
    ours = predict_one("step", tmp_path / "out", frames, labels=labels)
    scores = score(truth, ours, dataset="cityscapes_vps")
    assert (scores["frames"], scores["vpq"]) == (6, 1)


def test_stills_from_predict_pair_by_name_and_have_train_ids(score, tmp_path):
    frames, labels = truth_of("coco_panoptic", tmp_path / "truth")
    masks = [label._replace(track_ids=label.track_ids % 1000) for *_, label in frames]
    names = [f"{name}.jpg" for _, name, _ in frames]
    for name in "coco", "step":
        ours = predict_one(name, tmp_path / name, masks, names, labels)
        assert score(tmp_path / "truth", ours, dataset="coco_panoptic")["pq"] == 1


def test_the_cameras_of_a_rig_pair_from_left_to_right(tmp_path):
    dataset = get_dataset("synthetic")
    scenes = {"height": 32, "cameras": 3, "val_scenes": 1, "val_frames": 1}
    split = dataset.open(Source("", scenes), "val")
    for index, camera in enumerate(split.sequences):
        folder = tmp_path / f"camera{index}"
        predict_one("coco", folder, [camera.frames[0].label()], labels=split.labels)
    masks = read_predictions(str(tmp_path), dataset, split)
    for camera, read in zip(split.sequences, masks.frames.values(), strict=True):
        np.testing.assert_array_equal(read().instance, camera.frames[0].label().instance)


def test_mistakes_with_folders_from_predict(truth, score, tmp_path):
    frames = [street(time) for time in range(LENGTH)]
    ours = as_predict_does("step", tmp_path / "ours", frames)
    assert "says that the format is step" in score(truth, ours, "--format=coco", fails=True)
    assert "writes train ids" in score(truth, ours, "--format=step:label_ids", fails=True)
    (ours / "0010").rename(ours / "drive")
    assert "after its sequence" in score(truth, ours, fails=True)
    predict_one("coco", ours / "0010", frames)
    assert "several formats: coco, step" in score(truth, ours, fails=True)
    other = predict_one("coco", tmp_path / "other", [row("R c1")], labels=LABELS)
    assert "other classes" in score(truth, other, fails=True)


def test_mistakes_with_formats(truth, score, cli, tmp_path):
    ours = as_evaluate_does("lines", tmp_path / "ours", [street(0), street(1)])
    assert "No prediction for 0002/000002" in score(truth, ours, fails=True)
    assert "can only be written" in score(truth, ours, "--format=boxes", fails=True)
    assert "needs a submission.tar.gz" in score(truth, ours, "--format=waymo", fails=True)
    words = ("--model=none", "--input=none", f"--output={tmp_path}/out", "--format=np")
    assert "step, boxes, lines, npz" in cli("predict", *words, fails=True)
    with pytest.raises(UserError, match="only evaluate writes it"):
        ResultWriter(tmp_path / "out", KITTI_STEP, ["waymo"])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["coco", "vpsnet", "vipseg"])
def test_memory_stays_flat_while_predict_writes(name, tmp_path):
    frame = row(" ".join(f"c{number}" for number in range(1, 11)))
    writer = ResultWriter(tmp_path, LABELS, [name])
    writer.write(frame)
    tracemalloc.start()
    for _ in range(100):
        writer.write(frame)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    writer.close()
    assert held < 100_000  # The annotations alone take more, even as text.


def test_the_table_imports_no_slow_library():
    code = "import sys, vps_jax.formats.reading; print({'jax', 'google.protobuf'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_listing_of_step_pngs_has_their_ids(tmp_path):
    ours = predict_one("step", tmp_path, [street(0, (1, 300))], ["shot 1.jpg"])
    (annotation,) = json.loads((ours / "panoptic.json").read_text())["annotations"]
    codes = decode_colors((ours / "panoptic" / annotation["file_name"]).read_bytes())
    assert annotation["file_name"] == "shot 1.png"
    assert {x["id"]: x["area"] for x in annotation["segments_info"]} == {
        code: area for code, area in zip(*np.unique_counts(codes)) if code != VOID
    }


def test_several_formats_from_one_prediction(truth, score, tmp_path):
    for sequence in SEQUENCES:
        formats = ["mot", "step", "coco", "mots_txt"]
        writer = ResultWriter(tmp_path / "ours" / sequence, KITTI_STEP, formats, name=sequence)
        for time in range(LENGTH):
            writer.write(street(time))
        writer.close()
    assert score(truth, tmp_path / "ours")["vpq"] == 1
    assert len((tmp_path / "ours/0002/mot/0002.txt").read_text().splitlines()) == 2 * LENGTH
    assert (tmp_path / "ours/0002/mots_txt/instances_txt/0002.txt").exists()
