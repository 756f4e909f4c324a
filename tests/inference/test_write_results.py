"""What `predict` writes, from results that are made here instead of by a model."""

import csv
import errno
import json
import os
import pathlib
import signal
import subprocess
import sys
import time
import types
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.support.helpers import LABELS, row, same_maps
from vps_jax import VOID, LabelSpace, Panoptic, UserError
from vps_jax.formats import FORMATS, MaskSource
from vps_jax.formats.reading import read_masks
from vps_jax.formats.result_folder import ResultWriter
from vps_jax.inference.output_options import OutputOptions
from vps_jax.inference.write_results import write_results
from vps_jax.io import live_file
from vps_jax.io.clock import Cut
from vps_jax.io.files import FileTree
from vps_jax.io.video_writer import VideoWriter

VIDEO = types.SimpleNamespace(
    path="clip.mp4", name="clip", files=[], rate=Fraction(10), length=None, start_time=5.0
)
READABLE = [name for name, x in FORMATS.built_in.items() if x.read and name != "waymo"]


def scene(number):
    """Car 1 stays, and a new person comes every fourth frame."""
    semantic, instance = np.zeros((2, 48, 64), int)
    semantic[:16] = 1
    left = number % 40
    semantic[20:30, left : left + 20], instance[20:30, left : left + 20] = 3, 1
    semantic[34:44, 8:12], instance[34:44, 8:12] = 4, 2 + number // 4
    return Panoptic.from_maps(semantic, instance)


def write(folder, results, seconds=0.1, **options):
    rng = np.random.default_rng(0)
    moments = (
        ([(rng.integers(0, 256, (*x.slots.shape, 3), np.uint8), x)], seconds) for x in results
    )
    return write_results(moments, [VIDEO], folder, LABELS, OutputOptions(**options))


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def masks_in(folder):
    return [read() for read in read_masks(MaskSource(FileTree([folder]), LABELS)).frames.values()]


def times_in(path):
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)]


def check_usable(folder, lag=0):
    """Returns the number of frames. The tables may be `lag` frames behind the listing."""
    listing = json.loads((folder / "panoptic.json").read_text())
    count = len(listing["annotations"])
    assert [image["id"] for image in listing["images"]] == list(range(count))
    masks = masks_in(folder)
    assert len(masks) == count and same_maps(masks[-1], scene(count - 1))
    tracks, objects = table(folder / "tracks.csv"), table(folder / "objects.csv")
    assert [int(x["frame"]) for x in tracks] == [n // 2 for n in range(len(tracks))]
    assert len({x["track_id"] for x in objects}) == len(objects)
    for rows in len(tracks), sum(int(x["frames"]) for x in objects):
        assert 2 * (count - lag) <= rows <= 2 * count
    return count


def test_the_tables(tmp_path):
    frames = [row("c7 c7 p2 R"), row("R c7 c7 c7"), row("R R R R"), row("p2 p2 c1 S")]
    frames = [x._replace(scores=x.scores * (0.9 - n / 10)) for n, x in enumerate(frames)]
    assert write(tmp_path, frames, Cut(0.5)) == (4, {"car": 2, "person": 1})
    tracks = (tmp_path / "tracks.csv").read_text().splitlines()
    assert tracks[0] == "frame,track_id,class,class_name,score,area,x,y,width,height,time"
    assert tracks[3] == "1,7,3,car,0.8,3,1,0,3,1,5.5"
    assert (tmp_path / "objects.csv").read_text().splitlines() == [
        "track_id,class,class_name,first_time,last_time,frames,mean_score,max_area,"
        "first_frame,last_frame",
        "1,3,car,6.5,6.5,1,0.6,1,3,3",
        "2,4,person,5.0,6.5,2,0.75,2,0,3",
        "7,3,car,5.0,5.5,2,0.85,3,0,1",
    ]
    names = {"objects.csv", "overlay.mp4", "panoptic", "panoptic.json", "tracks.csv"}
    assert set(os.listdir(tmp_path)) == names
    assert "  " not in (text := (tmp_path / "panoptic.json").read_text())
    assert "unfinished" not in text


@pytest.mark.parametrize("has_links", [True, False])
def test_the_objects_are_right_after_every_frame(has_links, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(pathlib.Path, "hardlink_to", refuse)
    writer, rng = ResultWriter(tmp_path, LABELS, ["coco"]), np.random.default_rng(0)
    for number in range(40):
        ids = rng.choice(np.arange(1, 13), rng.integers(4), replace=False)
        writer.write(row(" ".join(["R", *(f"{rng.choice([*'cp'])}{x}" for x in ids)])), number / 3)
        frames = {}
        for entry in table(tmp_path / "tracks.csv"):
            frames.setdefault(entry["track_id"], []).append(entry["time"])
        objects = table(tmp_path / "objects.csv")
        found = [
            (x["track_id"], x["first_time"], x["last_time"], int(x["frames"])) for x in objects
        ]
        assert sorted(found) == sorted((key, x[0], x[-1], len(x)) for key, x in frames.items())
        assert len(json.loads((tmp_path / "panoptic.json").read_text())["images"]) == number + 1


def test_a_class_name_is_no_formula(tmp_path):
    writer = ResultWriter(tmp_path, LabelSpace(("=1+1, é",), (True,), ((0, 0, 0),)), ["step"])
    writer.write(Panoptic.from_maps([[0]], [[1]]))
    writer.close()
    for name in "tracks.csv", "objects.csv":
        assert table(tmp_path / name)[0]["class_name"] == "'=1+1, é"


def test_a_box_leaves_out_far_specks_alone(tmp_path):
    instance = np.zeros((100, 200), int)
    instance[40:60, 50:80] = instance[40:60, 100:110] = 1  # Behind a post.
    instance[62, 60] = instance[2:4, 190:192] = instance[99, 0] = 1
    write(tmp_path, [Panoptic.from_maps(3 * instance, instance)])
    (entry,) = table(tmp_path / "tracks.csv")
    assert [int(entry[x]) for x in ("x", "y", "width", "height", "area")] == [50, 40, 60, 23, 806]
    (annotation,) = json.loads((tmp_path / "panoptic.json").read_text())["annotations"]
    assert annotation["segments_info"][-1]["bbox"] == [0, 2, 192, 98]


def test_what_is_filtered_becomes_void(tmp_path):
    frame = row("R S c1 c2 p3")
    frame = frame._replace(scores=np.where(frame.track_ids == 1, 0.5, 0.2).astype(np.float32))
    summary = write(tmp_path, [frame], only=("Car", "road"), min_score=0.5)
    assert summary.tracks == {"car": 1}
    assert masks_in(tmp_path)[0].semantic.tolist() == [[0, VOID, 3, VOID, VOID]]
    assert [len(table(tmp_path / name)) for name in ("tracks.csv", "objects.csv")] == [1, 1]
    for options, message in [
        ({"only": ("cars",)}, "no class 'cars'. Choose from: road"),
        ({"only": ()}, "no class ''"),
        ({"min_score": float("nan")}, "from 0 to 1"),
        ({"outputs": ("video",)}, "unknown output 'video'"),
    ]:
        with pytest.raises(UserError, match=message):
            write(tmp_path / "other", [frame], **options)


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("masks", {"panoptic", "panoptic.json"}),
        ("tracks", {"tracks.csv"}),
        ("objects", {"objects.csv"}),
        ("overlay", {"overlay.mp4"}),
    ],
)
def test_outputs_can_be_chosen(output, names, tmp_path):
    summary = write(tmp_path / "out", map(scene, range(5)), outputs=(output,))
    assert set(os.listdir(tmp_path / "out")) == names
    assert summary.describe_tracks() == "Tracks: person 2, car 1."


@pytest.mark.parametrize("name", READABLE)
def test_a_folder_that_was_never_closed_is_read(name, cli, tmp_path, monkeypatch):
    ours = tmp_path / "ours"
    writer = ResultWriter(ours, LABELS, [name, "mot"], name="clip")
    for number in range(3):
        writer.write(scene(number), number / 4)
    with monkeypatch.context() as killed:  # Between a frame's masks and its listing.
        killed.setattr(live_file.LiveFile, "publish", lambda _: None)
        writer.write(scene(3), 0.75)
    assert check_usable(ours) == 3
    cli("convert", f"--input={ours}", f"--output={tmp_path}/new", "--format=step")
    assert len([*tmp_path.glob("new/**/*.png")]) == 3
    if name in ("coco", "cvat"):
        cli("score", "--dataset=custom", f"--truth={tmp_path}/new", f"--predictions={ours}")
        cli("track", "--dataset=custom", f"--predictions={ours}", f"--output={tmp_path}/tracked")
        assert table(tmp_path / "tracked/tracks.csv")[-1]["time"] == "0.5"
        assert not (tmp_path / "tracked/spare_masks").exists()


def in_a_process(folder, *lines):
    code = "\n".join(
        [
            "import itertools, pathlib, resource, sys",
            f"from {__name__} import scene, write",
            "folder, scenes = pathlib.Path(sys.argv[1]), map(scene, range(2000))",
            *lines,
        ]
    )
    return subprocess.Popen([sys.executable, "-c", code, folder], stderr=subprocess.PIPE, text=True)


def test_sigkill_leaves_usable_files(tmp_path):
    job = in_a_process(tmp_path, "write(folder, scenes, formats=('ytvis',))")
    while job.poll() is None and not (tmp_path / "spare_masks/panoptic/000100.png").exists():
        time.sleep(0.01)
    job.kill()
    assert job.communicate()[1] is not None and job.returncode == -signal.SIGKILL
    count = check_usable(tmp_path, lag=1)
    assert count >= 100 and abs(len(times_in(tmp_path / "overlay.mp4")) - count) <= 2


@pytest.mark.parametrize("outputs", ["masks tracks objects overlay", "masks tracks objects"])
def test_a_limit_on_file_size_leaves_usable_files(outputs, tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))"
    job = in_a_process(tmp_path, limit, f"write(folder, scenes, outputs={outputs.split()})")
    printed, count = job.communicate()[1], check_usable(tmp_path)
    assert f"File too large. The first {count} frames are in" in printed
    assert len(os.listdir(tmp_path / "panoptic")) == count > 5
    if "overlay" in outputs:
        assert abs(len(times_in(tmp_path / "overlay.mp4")) - count) <= 2


@pytest.mark.parametrize("writes_left", range(9, 16))
def test_a_full_disk_leaves_files_that_agree(writes_left, tmp_path, monkeypatch):
    """It fills at each of the three files in turn, and at last while they are closed."""
    left = iter(range(writes_left))
    for name in "stage", "stage_whole":

        def stage(self, *args, real=getattr(live_file.LiveFile, name)):  # noqa: B008
            real(self, *args)
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(live_file.LiveFile, name, stage)
    with pytest.raises(OSError, match=f"device. The first {writes_left // 3} frames"):
        write(tmp_path, map(scene, range(5)), formats=("cvat",))
    assert check_usable(tmp_path) == writes_left // 3 and not [*tmp_path.glob(".*")]


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes")
def test_a_frame_writes_no_more_late_than_early(tmp_path):
    def written():
        return int(pathlib.Path("/proc/self/io").read_text().split()[3])

    writer, totals = ResultWriter(tmp_path, LABELS, ["coco"]), []
    for number in range(800):
        if number % 400 == 0:
            totals.append(written())
        writer.write(row(f"c{number + 1} c{number + 2}"), number)
    early, late = np.diff([*totals, written()])
    assert late < 1.5 * early


def test_a_video_keeps_its_times_before_and_after_it_is_closed(tmp_path):
    movie = VideoWriter(path := tmp_path / "out.mp4", 25)
    for seconds in None, 0.04, 0.5, 0.02, 0.04:
        movie.write(np.zeros((32, 32, 3), np.uint8), seconds)
    assert times_in(path) == pytest.approx([0, 0.04, 0.54, 0.56])
    movie.close()
    assert times_in(path) == pytest.approx([0, 0.04, 0.54, 0.56, 0.6])
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 5
