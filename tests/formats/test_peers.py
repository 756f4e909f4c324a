"""pycocotools, Datumaro and TrackEval read what we write, and we read what they write."""

import json
import os
import pathlib
import shutil
import subprocess

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.formats import exports
from tests.formats.exports import block
from tests.formats.test_exports import expected, painted
from tests.support.helpers import write_tree
from vps_jax import LabelSpace, Panoptic
from vps_jax.formats import FORMATS, Destination

needs_peers = pytest.mark.skipif(
    "LABEL_PEERS_PYTHON" not in os.environ, reason="set LABEL_PEERS_PYTHON"
)
LABELS = LabelSpace(("background", "pedestrian"), (False, True), ((0, 0, 0), (9, 9, 9)))


def ask(task, folder, name):
    script = pathlib.Path(__file__).with_name("peer_side.py")
    subprocess.run([os.environ["LABEL_PEERS_PYTHON"], script, task, folder, name], check=True)
    return json.loads(pathlib.Path(f"{folder}.json").read_text())


def write(name, folder, ids=(7, 7, 7)):
    keys = [("0000", f"{time:06}") for time in range(3)]
    writer = FORMATS[name].writer(Destination(folder, LABELS, frames=keys))
    for time, (key, number) in enumerate(zip(keys, ids)):
        writer.write(*key, Panoptic.from_maps(block(4 + 2 * time), number * block(4 + 2 * time)))
    writer.finish()
    return folder


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools', with NumPy 2.
def test_pycocotools_reads_and_scores_our_instances(tmp_path):
    truth = COCO(write("coco_instances", tmp_path) / "annotations/instances_default.json")
    annotations = list(truth.anns.values())
    np.testing.assert_array_equal(
        [*map(truth.annToMask, annotations)], [block(x) for x in (4, 6, 8)]
    )
    scoring = COCOeval(truth, truth.loadRes(annotations), "segm")
    for step in scoring.evaluate, scoring.accumulate, scoring.summarize:
        step()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.peer
@needs_peers
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("coco_instances", "coco_instances"),
        ("cvat", "cvat"),
        ("mots_png", "mots"),
        ("indexed", "voc_segmentation"),
        ("mot", "mot_seq"),
    ],
)
def test_datumaro_reads_ours(ours, theirs, tmp_path):
    """It reads no mask within a track, whoever wrote it, so `cvat_video` isn't here."""
    folder = write(ours, tmp_path / "ours")
    if ours == "cvat":  # It demands the images.
        write_tree(folder, exports.frames("images/0000/{:06}.jpg"))
    items = ask("datumaro_reads", folder / "0000" if ours == "mot" else folder, theirs)
    found = [
        [x for x in items[name] if x[0] != "background"] for name in sorted(items) if items[name]
    ]
    for time, ((label, place, number),) in zip(range(3), found, strict=True):
        mask = np.flatnonzero(block(4 + 2 * time)).tolist()
        assert label == "pedestrian" and place == (
            [5 + 2 * time, 9, 10, 12] if ours == "mot" else mask
        )
        assert number == (None if ours == "indexed" else 7)


@pytest.mark.peer
@needs_peers
@pytest.mark.parametrize(
    "name", ["coco_instances", "cvat", "mots_png", "voc_segmentation", "camvid"]
)
def test_we_read_datumaros(name, tmp_path):
    ask("datumaro_writes", tmp_path / "theirs", name)
    if name == "camvid":  # Its list leaves out black, which could be background or void.
        names = "background", "car", "cafe"
        classes = [{"name": x, "isthing": False} for x in names]
        classes[0]["color"] = [0, 0, 0]
        write_tree(tmp_path / "theirs", {"classes.json": json.dumps(classes)})
    found = np.strings.replace(painted(exports.opened(tmp_path / "theirs")), "cafe", "café")
    np.testing.assert_array_equal(found, [expected(time) for time in range(3)])


# Where TrackEval wants our files: for the truth, and for a tracker's results.
LAYOUTS = {
    "KittiMOTS": (
        "mots_txt",
        ("instances_txt/0000.txt", "0000.txt"),
        ("instances_txt/0000.txt", "ours/data/0000.txt"),
    ),
    "MotChallenge2DBox": (
        "mot",
        ("0000/gt/gt.txt", "0000/gt/gt.txt"),
        ("0000.txt", "ours/data/0000.txt"),
    ),
    "YouTubeVIS": (
        "ytvis",
        ("instances.json", "youtube_vis_val/a.json"),
        ("results.json", "youtube_vis_val/ours/data/a.json"),
    ),
    "DAVIS": ("indexed", ("Annotations/0000", "0000"), ("Annotations/0000", "ours/data/0000")),
}


@pytest.mark.peer
@needs_peers
@pytest.mark.parametrize("benchmark", LAYOUTS)
def test_trackeval_reads_ours(benchmark, tmp_path):
    name, *moves = LAYOUTS[benchmark]
    for side, ids, (old, new) in zip(("truth", "trackers"), [(1, 1, 1), (1, 1, 2)], moves):
        (target := tmp_path / "laid" / side / new).parent.mkdir(parents=True)
        shutil.move(write(name, tmp_path / side, ids) / old, target)
    # Every mask is found. Two are on a track that has two thirds of the object, and one a third.
    assert ask("trackeval_scores", tmp_path / "laid", benchmark) == pytest.approx((5 / 9) ** 0.5)
