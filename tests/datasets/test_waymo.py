import json
import os
import pathlib
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from tests.support.helpers import png, same_maps
from tests.support.runs import TOY
from tests.support.waymo_fixtures import CLASS_NUMBERS, segment, write_v1, write_v2
from vps_jax import UserError
from vps_jax.cameras.calibration import coverage
from vps_jax.cameras.stitching import Stitcher
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, Split, by_scene, rig_of, submission_writer
from vps_jax.metrics import Scorer
from vps_jax.pipeline.prepared import prepare

WAYMO = get_dataset("waymo")
both_releases = pytest.mark.parametrize("write", [write_v1, write_v2])


def read(folder, split="val"):
    return WAYMO.open(Source(str(folder)), split).sequences


@both_releases
def test_reads_what_was_written_and_prepares_it(write, tmp_path, capsys):
    write(tmp_path / "data/validation", "10_1", segment(0, ("a", None, "a")))
    write(tmp_path / "data/validation", "10_2", segment(1, (None,)))
    scenes = {"height": 32, "cameras": 5, "val_scenes": 1, "val_frames": 3}
    drawn = get_dataset("synthetic").read(Source("", scenes), "val")
    copy = prepare(WAYMO, Source(str(tmp_path / "data")), str(tmp_path / "tfds"))
    assert "no panoptic labels in the val segment 10_2" in capsys.readouterr().out
    for cameras in read(tmp_path / "data"), copy.open("val").sequences:
        assert [camera.name[5:] for camera in cameras[:3]] == ["SIDE_LEFT", "FRONT_LEFT", "FRONT"]
        assert rig_of(cameras) == rig_of(drawn) and len(by_scene(cameras)) == 1
        for camera, original in zip(cameras, drawn, strict=True):
            for frame, truth in zip(camera.frames, original.frames[::2], strict=True):
                assert np.array_equal(frame.label().instance, truth.label().instance)
                assert np.array_equal(
                    frame.label().semantic + 1, CLASS_NUMBERS[truth.label().semantic]
                )
                assert np.array_equal(frame.coverage(), truth.coverage())
                assert np.abs(frame.read_image() - truth.read_image().astype(int)).mean() < 12


@both_releases
def test_global_ids_hold_within_one_sequence_id(write, tmp_path):
    moments = segment(0, ("a", "a", "b"))
    for shots in moments:
        shots[0]["png"] = png(np.uint16([[1001, 1007, 1003, 1004, 0]]))
        shots[0]["objects"] = [(1, 42, True), (7, 42, True), (3, 5, False)]
    write(tmp_path / "training", "10_1", moments)
    first, second = by_scene(read(tmp_path, "train"))
    assert [len(scene[0].frames) for scene in (first, second)] == [2, 1]
    label = second[0].frames[0].label()
    assert label.instance.tolist() == [[42, 42, 0, 0, 0]]
    assert label.semantic.tolist() == [[1, 1, 1, 1, 255]]


@both_releases
def test_a_missing_camera_and_missing_labels(write, tmp_path):
    write(tmp_path / "validation", "10_1", [shots[:4] for shots in segment(0)])
    with pytest.raises(UserError, match="segment 10_1 lacks the camera SIDE_RIGHT"):
        read(tmp_path)
    write(tmp_path / "training", "10_2", segment(0, (None,)))
    with pytest.raises(UserError, match="no panoptic labels in the train segment 10_2"):
        read(tmp_path, "train")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "cut short"),
        (lambda content: content + b"12345", "cut short"),
        (lambda content: b"", "cut short"),
        (lambda content: content[:99] + b"?" + content[100:], "damaged"),
        (lambda content: b"<html>Access denied</html>", "no uncompressed TFRecord"),
    ],
)
def test_broken_tfrecords(spoil, message, tmp_path):
    path = write_v1(tmp_path / "validation", "10_1", segment(0))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(UserError, match=f"{path.name}: .*{message}"):
        read(tmp_path)


def test_a_truncated_parquet_file(tmp_path):
    write_v2(tmp_path / "validation", "10_1", segment(0))
    path = tmp_path / "validation/camera_image/10_1.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="not a whole Parquet"):
        read(tmp_path)


def test_from_downloads_to_a_submission(cli, tmp_path):
    write_v1(tmp_path / "data/training", "10_1", segment(0, ("a", "a", "b")))
    write_v2(tmp_path / "data/validation", "10_2", segment(1))
    write_v1(tmp_path / "data/testing", "10_3", segment(2, (None, None)))
    data = (
        "--config.data.name=waymo",
        f"--config.data.source={tmp_path}/data",
        "--config.data.frame_step=2",
    )
    cli(TOY, *data, f"--workdir={tmp_path}/run")
    scores = json.loads((tmp_path / "run/metrics.json").read_text())
    assert scores["frames"] == 10 and {"wstq", "waq", "miou"} <= scores.keys()
    assert {"iou, stitching: strips", "iou, stitching: none"} < scores["trackers"].keys()

    evaluate = ("evaluate", f"--model={tmp_path}/run", f"--source={tmp_path}/data")
    cli(*evaluate, f"--output={tmp_path}/val")
    score = ("score", "--dataset=waymo", f"--truth={tmp_path}/data", f"--json={tmp_path}/s.json")
    cli(*score, f"--predictions={tmp_path}/val")
    assert json.loads((tmp_path / "s.json").read_text())["per_class"] == scores["per_class"]
    archive = tmp_path / "val/submission.tar.gz"
    assert "No labelled frame" in cli(
        *score, f"--predictions={archive}", "--split=train", fails=True
    )
    archive.write_bytes(archive.read_bytes()[:-200])
    assert "not a whole Waymo" in cli(*score, f"--predictions={archive}", fails=True)

    test = (*evaluate, "--split=test", f"--output={tmp_path}/out")
    assert "2d_pvps_test_frames.txt" in cli(*test, fails=True)
    listing = tmp_path / "data/2d_pvps_test_frames.txt"
    listing.write_text("10_3,1553735853462203\r\n10_4,1\r\n")
    assert "lacks: 10_4/1" in cli(*test, fails=True)
    listing.write_text("10_3,1553735853462203\n")
    assert "account_name" in cli(*test, fails=True)
    (tmp_path / "me.json").write_text('{"account_name": "a@b.c", "unique_method_name": "m"}')
    assert "wants 40 segments" in cli(*test, f"--details={tmp_path}/me.json")
    with tarfile.open(tmp_path / "out/submission.tar.gz") as archive:
        assert archive.getnames() == ["segment-10_3_camera_segmentation_submission.binproto"]


def test_an_incomplete_submission_is_not_written(tmp_path):
    write_v1(tmp_path / "validation", "10_1", segment(0))
    cameras = read(tmp_path)
    submission = submission_writer(
        tmp_path / "out", WAYMO, Split(WAYMO.labels(None), cameras), "val"
    )
    submission.write(cameras[0].name, cameras[0].frames[0].name, cameras[0].frames[0].label())
    with pytest.raises(UserError, match="no prediction for 10_1-FRONT/"):
        submission.finish()
    assert not (tmp_path / "out").exists()


@pytest.fixture
def checkout():
    if "WAYMO" not in os.environ:
        pytest.skip("set WAYMO to a checkout of waymo-research/waymo-open-dataset")
    return pathlib.Path(os.environ["WAYMO"]) / "src"


@pytest.fixture
def real_frame(checkout, tmp_path):
    """Its five cameras."""
    (tmp_path / "validation").mkdir()
    sample = checkout / "waymo_open_dataset/utils/testdata/pvps_data_one_frame.tfrecord"
    (tmp_path / "validation/sample.tfrecord").symlink_to(sample)
    return read(tmp_path)


@pytest.mark.peer
def test_the_real_frame(real_frame):
    frames, rig = [camera.frames[0] for camera in real_frame], rig_of(real_frame)
    truths = [frame.label() for frame in frames]
    assert [frame.image.size for frame in frames] == [248605, 545376, 446413, 460925, 275682]
    assert [(x.semantic == 255).sum() for x in truths] == [1238, 5795, 0, 0, 114]
    assert [(x.semantic == 19).sum() for x in truths] == [46013, 426591, 889368, 509488, 115956]
    assert [len(np.unique(x.semantic)) for x in truths] == [12, 16, 19, 14, 12]
    assert [(f.coverage() == 2).sum() for f in frames] == [187156, 512253, 640133, 503172, 185107]
    assert len({int(i) for x in truths for i in x.track_ids} - {0}) == 49
    landed = [b.project(a.rays(np.array([[1850, 500]])))[0][0] for a, b in zip(rig, rig[1:])]  # noqa: RUF007
    expected = [(146.53, 905.72), (186.55, 515.12), (181.88, 487.61), (135.11, 100.59)]
    np.testing.assert_allclose(landed, expected, atol=0.05)
    ours, theirs = coverage(rig, 2) == 2, frames[2].coverage() == 2
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.98

    def stitched(method):
        views = Stitcher(method, rig).step(truths)
        scorer = Scorer(WAYMO.labels(None), WAYMO.protocol)
        for camera, frame, truth, view in zip(real_frame, frames, truths, views):
            scorer.update(truth, view, camera.name, camera.scene, frame.coverage())
        pairs = {
            pair for x, y in zip(truths, views) for pair in zip(x.track_ids, y.track_ids) if pair[0]
        }
        return scorer.result()["wstq"], len(pairs), len({shared for _, shared in pairs})

    assert stitched("projection") == (pytest.approx(1), 49, 49)
    assert stitched("strips")[1:] == (51, 51)  # It misses two of the four cars.
    assert stitched("none") == (pytest.approx(0.981796, abs=1e-6), 53, 53)


@pytest.mark.peer
def test_the_official_schema_parses_our_submission(real_frame, checkout, tmp_path):
    from google.protobuf import descriptor_pb2, message_factory

    from vps_jax.formats.waymo.labels import decode_label
    from vps_jax.formats.waymo.messages import MESSAGES

    (tmp_path / "me.json").write_text('{"account_name": "a@b.c", "authors": ["A", "B"]}')
    split = Split(WAYMO.labels(None), real_frame)
    submission = submission_writer(tmp_path / "out", WAYMO, split, "val", f"{tmp_path}/me.json")
    for camera in real_frame:
        submission.write(camera.name, camera.frames[0].name, camera.frames[0].label())
    submission.finish()

    protos = map(str, checkout.rglob("*.proto"))
    protoc = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        f"-I{checkout}",
        f"--descriptor_set_out={tmp_path}/schema",
    ]
    subprocess.run([*protoc, *protos], check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "schema").read_bytes()).file
    schema = message_factory.GetMessages(files)["waymo.open_dataset.CameraSegmentationSubmission"]
    with tarfile.open(tmp_path / "out/submission.tar.gz") as archive:
        content = archive.extractfile(archive.next()).read()
    parsed = schema.FromString(content)
    parsed.DiscardUnknownFields()
    assert parsed.SerializeToString() == content
    assert (parsed.account_name, parsed.authors, parsed.frame_dt) == ("a@b.c", ["A", "B"], 1)
    entries = parsed.predicted_segmentation_labels.frames
    assert [entry.camera_name for entry in entries] == [4, 2, 1, 3, 5]
    for camera, entry in zip(real_frame, entries):
        assert entry.context_name == "1024360143612057520_3580_000_3600_000"
        assert entry.frame_timestamp_micros == 1553735853462203
        label = MESSAGES["Label"].FromString(entry.camera_segmentation_label.SerializeToString())
        decoded = decode_label(label, split.labels, is_truth=False)
        assert same_maps(decoded, camera.frames[0].label())
