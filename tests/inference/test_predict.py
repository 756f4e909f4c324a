import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import Image

import vps_jax
from tests.io.test_video import write_timed_video, write_video
from tests.support.fixtures import street_frame
from tests.support.helpers import LABELS, png, row, same_maps, snapshot, write_tree
from vps_jax.inference.offline import Hindsight
from vps_jax.inference.step import detect
from vps_jax.io.scaling import scaled_size
from vps_jax.io.video import Video


def frames_of(size, count=3):
    return [street_frame(0, moment, size)[0] for moment in range(count)]


def test_predict_writes_what_the_api_streams(model, cli, tmp_path):
    video = write_video(tmp_path / "in.mp4", frames_of((37, 74), 5), pixels="yuv444p")
    words = ("predict", f"--model={model}", f"--input={video}", f"--output={tmp_path}/out")
    cli(*words)
    listing = json.loads((tmp_path / "out/panoptic.json").read_text())
    with (tmp_path / "out/tracks.csv").open() as file:
        rows = [(int(r["frame"]), int(r["track_id"]), int(r["area"])) for r in csv.DictReader(file)]
    results = [panoptic for _, panoptic in vps_jax.load(model).stream(vps_jax.read_video(video))]
    assert len(results) == len(listing["images"]) == 5
    expected_rows = []
    for number, (panoptic, annotation) in enumerate(zip(results, listing["annotations"])):
        ids = np.asarray(Image.open(tmp_path / "out/panoptic" / annotation["file_name"])) @ [
            1,
            256,
            65536,
        ]
        for segment in annotation["segments_info"]:
            mask = (panoptic.semantic == segment["category_id"]) & (
                panoptic.instance == segment["track_id"]
            )
            np.testing.assert_array_equal(ids == segment["id"], mask)
        tracks = zip(*np.unique(panoptic.instance, return_counts=True))
        expected_rows += [(number, track, area) for track, area in tracks if track]
    assert rows == expected_rows and rows
    assert [frame.shape for frame in vps_jax.read_video(tmp_path / "out/overlay.mp4")] == [
        (38, 74, 3)
    ] * 5

    before = snapshot(tmp_path)
    assert "isn't an empty folder" in cli(*words, fails=True) and snapshot(tmp_path) == before


def test_a_frame_does_not_depend_on_the_sizes_around_it(model):
    predictor, small = vps_jax.load(model), frames_of((37, 53), 1)
    ((_, alone),) = predictor.stream(small)
    *earlier, (_, among) = predictor.stream(frames_of((64, 128), 2) + small)
    np.testing.assert_array_equal(alone.slots, among.slots)
    np.testing.assert_array_equal(alone.classes, among.classes)
    assert among.track_ids[among.track_ids > 0].min() > earlier[-1][1].track_ids.max()


def test_a_stream_compiles_once_and_starts_afresh(model):
    predictor, frames = vps_jax.load(model), frames_of((64, 128))
    detect.clear_cache()
    first, second = (list(predictor.stream(frames)) for _ in range(2))
    assert detect._cache_size() == 1 and same_maps(first[-1][1], second[-1][1])


def test_frames_of_every_size_share_a_few_shapes(model):
    predictor = vps_jax.load(model, size=1024)
    sizes = np.random.default_rng(0).integers(1, 8193, (2000, 2)).tolist()
    extents = [scaled_size(size, 1024) for size in sizes]
    shapes = list(map(predictor.padded_size, extents))
    assert len(set(shapes)) <= 19 and (np.array(shapes) >= extents).all()
    usual = map(predictor.padded_size, [(1024, 2048), (1820, 1024), (1024, 1365)])
    assert list(usual) == [(1024, 2048), (1824, 1024), (1024, 1376)]


def test_the_overlay_keeps_a_variable_rate(model, cli, tmp_path):
    video = write_timed_video(tmp_path / "in.mp4", frames_of((64, 128), 4), [0, 40, 540, 560])
    cli("predict", f"--model={model}", f"--input={video}", f"--output={tmp_path}/out")
    gaps = [seconds for _, seconds in vps_jax.read_video(tmp_path / "out/overlay.mp4").timed()]
    assert gaps[1:] == pytest.approx([0.04, 0.5, 0.02])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_valid_files(stop, model, tmp_path):
    video, out = write_video(tmp_path / "in.mp4", frames_of((64, 128)) * 1000), tmp_path / "out"
    words = ("predict", f"--model={model}", f"--input={video}", f"--output={out}")
    earlier = signal.signal(stop, signal.default_int_handler)  # A background job may ignore it.
    job = subprocess.Popen([sys.executable, "-m", "vps_jax.main", *words], stderr=subprocess.PIPE)
    signal.signal(stop, earlier)
    while job.poll() is None and not (out / "panoptic/000005.png").exists():
        time.sleep(0.01)
    job.send_signal(stop)
    printed = job.communicate(timeout=60)[1]
    assert b"Traceback" not in printed and b"Tracks: " in printed and job.returncode == 130
    count = len(json.loads((out / "panoptic.json").read_text())["annotations"])
    assert 5 < count == len([*out.glob("panoptic/*")]) < 3000
    assert len(list(vps_jax.read_video(out / "overlay.mp4"))) == count
    with (out / "tracks.csv").open() as file:
        assert int([*csv.DictReader(file)][-1]["frame"]) == count - 1


def test_logits_and_flow_on_request(model):
    result = next(vps_jax.load(model).results(frames_of((64, 128)), logits=True, flow=True))
    assert result.flow.shape == (64, 128, 2)
    assert (result.logits.argmax(-1) == result.tracked["flow"].semantic).mean() > 0.9


def test_bad_input(model, cli, tmp_path):
    def predict(source, *flags):
        words = (f"--model={model}", f"--input={source}", f"--output={tmp_path}/out", *flags)
        return cli("predict", *words, fails=True)

    write_tree(tmp_path, {"bad.mp4": "not a video", "frames/2.png": "nor a picture"})
    write_tree(tmp_path, {"frames/1.png": png(frames_of((64, 128))[0])})
    assert "bad.mp4: not a readable video" in predict(tmp_path / "bad.mp4")
    assert "unknown tracker" in predict(tmp_path / "frames", "--tracker=best")
    assert "no model.safetensors" in predict(tmp_path / "frames", f"--model={tmp_path}")
    assert not (tmp_path / "out").exists()
    assert "2.png: " in predict(tmp_path / "frames")
    assert len(json.loads((tmp_path / "out/panoptic.json").read_text())["annotations"]) == 1
    assert len(list(vps_jax.read_video(tmp_path / "out/overlay.mp4"))) == 1
    with pytest.raises(vps_jax.UserError, match="uint8"):
        next(vps_jax.load(model).stream([np.zeros((64, 64, 3))]))


def test_an_object_keeps_its_colour():
    frame = np.zeros((1, 6, 3), np.uint8)
    first = vps_jax.overlay(frame, row("c9 c9 c9 c4 c4 c4"), LABELS)
    second = vps_jax.overlay(frame, row("R R R c9 c9 c9"), LABELS)
    assert first[0, 1].tolist() == second[0, 5].tolist() != first[0, 5].tolist()


def test_a_part_of_a_video_filtered(model, cli, tmp_path):
    video, out = (
        write_timed_video(tmp_path / "in.mp4", frames_of((64, 128), 10), range(0, 1000, 100)),
        tmp_path / "out",
    )
    words = ("predict", f"--model={model}", f"--input={video}", f"--output={out}")
    assert "no class 'cra'" in cli(*words, "--only=cra", fails=True) and not out.exists()
    assert "from 8 to 16" in cli(*words, "--bit_depth=99", fails=True)
    name = vps_jax.load(model).labels.names[-1]
    part = "--start=0.2", "--end=0:00:00.8", "--stride=2"
    printed = cli(*words, *part, f"--only={name}", "--min_score=0.01", "--outputs=tracks,objects")
    assert f"Wrote 3 frames to {out}: objects.csv, tracks.csv" in printed
    with (out / "tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {(x["class_name"], x["time"]) for x in rows} == {
        (name, x) for x in ("0.2", "0.4", "0.6")
    }
    assert printed.endswith(f"Tracks: {name} {len({x['track_id'] for x in rows})}.\n")


def test_a_live_source_that_stalls(model, cli, tmp_path, monkeypatch):
    url, path = "rtsp://127.0.0.1/a,b", write_video(tmp_path / "in.mp4", frames_of((64, 128)))

    class Live(Video):
        def timed(self):
            yield from super().timed()
            self.is_live, self.dropped = True, 7
            raise vps_jax.UserError("It has stalled.")

    monkeypatch.setattr("vps_jax.io.video.read_video", lambda x, *_: Live({url: path}[x]))
    words = (f"--model={model}", f"--input={url}", f"--output={tmp_path}/out")
    printed = cli("predict", *words, fails=True)
    assert "dropped 7 frames" in printed and "It has stalled. The first 3 frames are in" in printed
    assert len(list(Video(tmp_path / "out/overlay.mp4"))) == 3


@pytest.mark.parametrize("piped", [False, True])
def test_offline_writes_what_track_gives(piped, model, cli, tmp_path):
    video = source = write_video(tmp_path / "in.mkv", frames_of((64, 128), 12))
    if piped:
        os.mkfifo(source := tmp_path / "pipe")
        threading.Thread(target=source.write_bytes, args=[video.read_bytes()], daemon=True).start()
    cli("predict", f"--model={model}", f"--input={source}", f"--output={tmp_path}/out", "--offline")
    hindsight, frames = Hindsight(), vps_jax.read_video(video)
    for frame, panoptic in vps_jax.load(model).stream(frames):
        hindsight.add(panoptic, frame, 0.1)
    expected = [
        (n, x)
        for n, result in enumerate(hindsight.results())
        for x in np.unique(result.instance)
        if x
    ]
    with (tmp_path / "out/tracks.csv").open() as file:
        assert [(int(x["frame"]), int(x["track_id"])) for x in csv.DictReader(file)] == expected
    assert expected and len(list(vps_jax.read_video(tmp_path / "out/overlay.mp4"))) == 12
    assert not list((tmp_path / "out").glob(".*"))
