"""Whole commands on label files: HOTA beside TrackEval, and how reading them scales."""

import itertools
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

from benchmarks import kitti_masks
from benchmarks.timing import PeerMissing, peer_file, run_command
from vps_jax.datasets.kitti_mots import LABELS
from vps_jax.formats import Destination
from vps_jax.formats.mots import MotsTextWriter
from vps_jax.io.images import encode_image

_OURS = sys.executable, "-m", "vps_jax.main"
_SCORES = "hota", "deta", "assa", "loca", "smotsa", "idf1", "mots_id_switches"
_SWITCH_RATE = 0.05  # Of an object's frames.
_SIZE = 360, 640
_OPEN = """
import sys
from vps_jax.datasets import base, get_dataset
get_dataset("custom").open(base.Source(sys.argv[1]), "train")
"""


def _write_damaged_tracks(folder: pathlib.Path) -> None:
    """truth/ and prediction/, and the lengths that TrackEval asks for."""
    (folder / "truth").mkdir()
    writer = MotsTextWriter(Destination(folder, LABELS))
    for name in itertools.chain(*kitti_masks.DRIVES.values()):
        shutil.copy(peer_file("KITTI_MOTS", f"{name}.txt"), folder / "truth")
        rng, offsets = np.random.default_rng(int(name)), np.zeros(1001, np.int32)
        for truth in map(kitti_masks.as_result, kitti_masks.read_truth(name)):
            frame = kitti_masks.damaged(truth, rng)
            offsets[frame.track_ids[rng.random(len(frame.track_ids)) < _SWITCH_RATE]] += 37
            ids = ((frame.track_ids + offsets[frame.track_ids]) % 999 + 1) * (frame.track_ids != 0)
            writer.write(name, "", frame._replace(track_ids=ids.astype(np.int32)))
    (folder / "instances_txt").rename(folder / "prediction")
    (folder / "lengths.json").write_text(json.dumps(writer.lengths))


def hota_files() -> dict[str, Any]:
    """Twelve KITTI MOTS drives, against themselves with damaged masks and switched ids."""
    if "LABEL_PEERS_PYTHON" not in os.environ:
        raise PeerMissing("set LABEL_PEERS_PYTHON to a Python that has trackeval")
    script = pathlib.Path(__file__).parent / "peers/trackeval_side.py"
    with tempfile.TemporaryDirectory() as scratch:
        _write_damaged_tracks(folder := pathlib.Path(scratch))
        paths = (
            f"--truth={folder}/truth",
            f"--predictions={folder}/prediction",
            f"--json={folder}/s.json",
        )
        commands = (
            [*_OURS, "score", "--dataset=kitti_mots", *paths],
            [os.environ["LABEL_PEERS_PYTHON"], str(script), scratch],
        )
        theirs = json.loads(subprocess.check_output(commands[1], stderr=subprocess.DEVNULL))
        runs = [[run_command(command) for command in commands] for _ in range(3)]
        ours = json.loads((folder / "s.json").read_text())
    difference = max(
        abs(ours["per_class"][name][key] - theirs[name]["all"][key])
        for name in theirs
        for key in _SCORES
    )
    assert difference < 1e-6
    seconds = [statistics.median(time for time, _ in side) for side in zip(*runs)]
    memory = {"ours_mib": runs[0][0][1], "peer_mib": runs[0][1][1]}
    return {
        "ours": seconds[0],
        "peer": seconds[1],
        **memory,
        "difference": difference,
        "hota": ours["hota"],
    }


def _write_coco(folder: pathlib.Path, frames: int, with_images: bool) -> float:
    """Clips of 20 frames, with seven polygons of 30 points a frame. Gives the file's megabytes."""
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    outlines = [
        json.dumps(
            (circle * rng.uniform(20, 50, (30, 1)) + rng.uniform(50, 310, 2))
            .round(2)
            .ravel()
            .tolist()
        )
        for _ in range(999)
    ]
    names = [f"{number // 20:05}/{number % 20:02}.jpg" for number in range(frames)]
    images = [
        {"id": n, "file_name": name, "height": _SIZE[0], "width": _SIZE[1]}
        for n, name in enumerate(names)
    ]
    folder.mkdir()
    with (folder / "instances.json").open("w") as file:
        file.write(json.dumps({"images": images, "categories": [{"id": 1, "name": "cell"}]})[:-1])
        for n in range(7 * frames):
            file.write(", " if n else ', "annotations": [')
            fields = f'"id": {n}, "image_id": {n // 7}, "category_id": 1, "track_id": {n % 7 + 1}'
            file.write(
                f'{{{fields}, "bbox": [1.5, 2.5, 3.5, 4.5], "segmentation": [{outlines[n % 999]}]}}'
            )
        file.write("]}")
    picture = encode_image(np.full((*_SIZE, 3), 90, np.uint8), ".jpg")
    for name in names if with_images else ():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(picture)
    return (folder / "instances.json").stat().st_size / 1e6


def label_files() -> dict[str, Any]:
    """`convert` and `prepare` at two sizes, and opening a COCO file of 500 MB."""
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for frames in 500, 5000:
            _write_coco(source := pathlib.Path(scratch, str(frames)), frames, with_images=True)
            commands = {
                "convert": (
                    "convert",
                    f"--input={source}",
                    f"--output={source}_out",
                    "--format=cvat",
                ),
                "prepare": (
                    "prepare",
                    "--dataset=custom",
                    f"--source={source}",
                    f"--data_dir={scratch}/tfds",
                ),
            }
            for name, words in commands.items():
                results[f"{name} {frames}"], results[f"{name} {frames}, MiB"] = run_command(
                    [*_OURS, *words]
                )
        results["large file, MB"] = _write_coco(
            source := pathlib.Path(scratch, "large"), 120_000, with_images=False
        )
        results["large file"], results["large file, MiB"] = run_command(
            [sys.executable, "-c", _OPEN, str(source)]
        )
    return {"ours": results["convert 5000"], "peer": None, **results}
