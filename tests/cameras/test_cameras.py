"""Several cameras: geometry, stitching, wSTQ and `predict`."""

import json

import cv2
import numpy as np
import pytest

import vps_jax
from tests.support.helpers import LABELS, png, row, write_tree
from vps_jax import UserError
from vps_jax.cameras.calibration import Calibration, pixel_grid, yaw_rotation
from vps_jax.cameras.panorama import panorama
from vps_jax.cameras.stitching import Stitcher
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source, by_scene, rig_of
from vps_jax.metrics import Scorer, ScoringProtocol
from vps_jax.pipeline import loader

SYNTHETIC = get_dataset("synthetic")


def scenes(count, frames, height=64):
    settings = {"height": height, "cameras": 5, "test_scenes": count, "test_frames": frames}
    return by_scene(SYNTHETIC.read(Source("", settings), "test"))


def test_a_pixel_that_two_cameras_see_counts_half():
    scorer = Scorer(LABELS, ScoringProtocol(""))
    scorer.update(row("R R c1 c1"), row("R R c1 R"), "left", "rig", np.array([[1, 1, 1, 2]]))
    scores = scorer.result()
    assert [scores[key] for key in ("waq", "miou", "wstq")] == pytest.approx(
        [0.4444, 0.7333, 0.5709], abs=1e-4
    )
    assert scores["per_class"]["road"]["sq"] == pytest.approx(2 / 3)  # PQ has no weights.


def test_projection_is_opencvs_and_rays_undo_it():
    lens = (0.04, -0.33, 0.001, -0.002, 0.01)
    camera = Calibration.of((640, 960), (1020, 1030, 470, 330, *lens), yaw_rotation(30))
    pixels = pixel_grid(camera.size, 50)
    rays = camera.rays(pixels)
    ours, seen = camera.project(rays)
    x, y, z = (rays @ yaw_rotation(30)).T
    matrix = np.array([[1020.0, 0, 470], [0, 1030, 330], [0, 0, 1]])
    theirs = cv2.projectPoints(np.stack([-y, -z, x], 1), np.zeros(3), np.zeros(3), matrix, lens)[0]
    assert seen.all() and not camera.project(-rays)[1].any()
    np.testing.assert_allclose(ours, theirs[:, 0], atol=1e-6)
    np.testing.assert_allclose(ours, pixels, atol=0.05)


def test_the_generated_rig_is_calibrated_and_stitching_helps():
    scores = {}
    for method in "projection", "none":
        scorer = Scorer(SYNTHETIC.labels(None), SYNTHETIC.protocol)
        for cameras in scenes(2, 6):
            stitcher = Stitcher(method, rig_of(cameras))
            for frames in zip(*(camera.frames for camera in cameras)):
                truths = [frame.label() for frame in frames]
                for camera, frame, *pair in zip(cameras, frames, truths, stitcher.step(truths)):
                    scorer.update(*pair, camera.name, camera.scene, frame.coverage())
        scores[method] = scorer.result()["waq"]
    assert scores["projection"] > 0.97 > 0.95 > scores["none"]
    assert 0.1 < (cameras[0].frames[0].coverage() == 2).mean() < 0.14


def stitch(stitcher, *views):
    """Views are ten pixels wide, so strips are two."""
    return [view.instance[0].tolist() for view in stitcher.step([row(view) for view in views])]


ROAD = "R " * 8


def test_an_id_crosses_a_seam_and_stays():
    stitcher = Stitcher()
    assert stitch(stitcher, "c7 " * 8 + "c7 c7", "c1 c1 " + ROAD)[1][:2] == [1, 1]
    assert stitch(stitcher, ROAD + "c8 c8", ROAD + "c1 c1") == [[0] * 8 + [3, 3], [0] * 8 + [1, 1]]
    left, right = stitch(stitcher, ROAD + "p9 p9", "c5 c5 " + ROAD)
    assert left[-1] != right[0]


def test_two_tracks_that_one_camera_sees_at_once_never_merge():
    stitcher = Stitcher()
    stitch(stitcher, ROAD + "c1 c1", "c1 c1 c2" + " R" * 7)
    for _ in range(9):
        left, right = stitch(stitcher, ROAD + "c1 c1", "c2 c2 c1" + " R" * 7)
        assert left[-1] == right[2] != right[0]


def test_a_track_that_comes_back_beside_its_heir_gets_its_own_id():
    stitcher = Stitcher()
    stitch(stitcher, ROAD + "c1 c1", "c1 c1 " + ROAD)
    assert stitch(stitcher, ROAD + "c1 c1", "c2 c2 " + ROAD)[1][0] == 1
    right = stitch(stitcher, ROAD + "c1 c1", "c2 c2 c1" + " R" * 7)[1]
    assert right[0] != right[2]


def test_whole_scenes_are_held_out():
    train, held = loader.hold_out([camera for scene in scenes(4, 4, 32) for camera in scene], 0.25)
    assert [len(scene) for scene in by_scene(held) + by_scene(train)] == [5] * 4


def test_a_panorama_has_each_direction_once():
    rig = rig_of(scenes(1, 1)[0])
    pictures = [np.full((64, 96, 3), 40 * (index + 1), np.uint8) for index in range(5)]
    joined = panorama(pictures, rig)
    middle = joined[len(joined) // 2, 2:-2, 0]
    assert (np.diff(middle.astype(int)) >= 0).all() and {40, 80, 120, 160, 200} <= set(middle)
    assert joined.shape[1] == pytest.approx(np.radians(4 * 45 + 50.5) * rig[0].intrinsic[0], abs=4)


CAMERA = {"width": 96, "height": 64, "intrinsic": [102, 102, 47.5, 31.5], "yaw": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"yaw": "left"}, "`yaw` must be a number"),
        ({"intrinsic": [[102, 0, 48], [0, 102, 32], [0, 0, 1]]}, "f_u, f_v"),
        ({"pitch": 3}, "unknown field 'pitch'"),
        ({"extrinsic": np.eye(4).tolist()}, "either"),
        ({"width": None}, "`width` must be a number"),
    ],
)
def test_bad_rig_files(change, message, tmp_path):
    (tmp_path / "rig.json").write_text(json.dumps([CAMERA, CAMERA | change]))
    with pytest.raises(UserError, match=f"camera 1: .*{message}"):
        vps_jax.read_rig(tmp_path / "rig.json")


def test_predict_on_three_cameras(model, cli, tmp_path):
    files = {
        f"{name}/{time}.png": png(frame.read_image())
        for name, camera in zip("abc", scenes(1, 3)[0][1:])
        for time, frame in enumerate(camera.frames)
    }
    rig = json.dumps([CAMERA | {"yaw": yaw} for yaw in (45, 0, -45)])
    write_tree(tmp_path, files | {"rig.json": rig})
    videos = [str(tmp_path / name) for name in "abc"]
    words = (
        "predict",
        f"--model={model}",
        f"--output={tmp_path}/out",
        f"--rig={tmp_path}/rig.json",
    )
    assert "lists 3 cameras" in cli(*words, f"--input={videos[0]}", fails=True)
    assert "Wrote 3 frames" in cli(*words, f"--input={','.join(videos)}")
    for index in range(3):
        assert len(list((tmp_path / f"out/camera{index}/panoptic").iterdir())) == 3
        assert (tmp_path / f"out/camera{index}/tracks.csv").read_text().startswith("frame,")
    pictures = list(vps_jax.read_video(tmp_path / "out/overlay.mp4"))
    assert len(pictures) == 3 and 2 * 96 < pictures[0].shape[1] < 3 * 96

    (tmp_path / "c/2.png").unlink()
    flags = (f"--input={video}" for video in videos)
    assert "3 and 2 frames" in cli(*words[:2], f"--output={tmp_path}/b/out", *flags, fails=True)
