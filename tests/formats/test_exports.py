"""`custom` takes each tool's export as it comes."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.formats import exports
from tests.formats.exports import block, corners, cvat_xml, names_of, opened, points, rle
from tests.io.test_video import write_video
from tests.support.helpers import png, write_tree, write_zip
from vps_jax import UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source

ALL = exports.VIDEOS + exports.STILLS


def painted(split):
    return [names_of(f.label(), split.labels) for s in split.sequences for f in s.frames if f.label]


def expected(time):
    return np.array(["background", "car", "café"])[block(4 + 2 * time) + 2 * block(30)]


@pytest.mark.parametrize("export", ALL)
def test_each_export_as_a_folder_and_as_a_zip(export, tmp_path):
    write_zip(tmp_path / "my export.zip", {f"top/{k}": x for k, x in export().items()})
    for split in opened(tmp_path / "folder", export()), opened(tmp_path / "my export.zip"):
        np.testing.assert_array_equal(painted(split), [expected(time) for time in range(3)])
        frames = [frame for sequence in split.sequences for frame in sequence.frames]
        for time, frame in enumerate(frames):
            np.testing.assert_allclose(frame.read_image()[14, :, 0] > 128, block(4 + 2 * time)[14])
        assert len(split.sequences) == (1 if export in exports.VIDEOS else 3)
        if export in exports.VIDEOS:
            ids = {(*frame.label().instance[14, [10, 35]],) for frame in frames}
            assert len(ids) == 1 and all(min(ids))


@pytest.mark.parametrize(
    "export", [exports.cvat_video, exports.mots_text, exports.ytvis, exports.youtube_vos]
)
def test_a_video_in_place_of_frames(export, tmp_path):
    files = {name: content for name, content in export().items() if not name.endswith(".jpg")}
    video = write_video(tmp_path / "clip.mp4", [exports.picture(time) for time in range(3)])
    archive = write_zip(tmp_path / "all.zip", files | {"clip.mp4": video.read_bytes()})
    (sequence,) = opened(archive).sequences
    for time in 2, 0, 1:
        red = sequence.frames[time].read_image()[14, :, 0] > 128
        assert (red == block(4 + 2 * time)[14]).all() and sequence.frames[time].label().instance[
            14, red
        ].all()


def _as_spreadsheet(text, name):
    if name.endswith(".csv"):
        return text.replace(",", ";")
    if "instances_txt" in name:
        return "".join(
            ",".join(f'"{x}"' for x in line.split()) + ",,\n" for line in text.splitlines()
        )
    return text


SAVES = {
    "bom_crlf": lambda text, name: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf16": lambda text, name: text.encode("utf-16"),
    "cp1252": lambda text, name: text.encode("cp1252"),
    "blank_lines": lambda text, name: ("\n" + text.replace("\n", "  \n\n")).encode(),
    "old_mac": lambda text, name: text.replace("\n", "\r").encode(),
    "spreadsheet": lambda text, name: _as_spreadsheet(text, name).encode(),
    "tabs": lambda text, name: (
        re.sub("[ ,]+", "\t", text) if name.endswith(("clip.txt", "dict.csv")) else text
    ).encode(),
    "backslashes": lambda text, name: text.replace('"clip/', '"clip\\\\').encode(),
}


@pytest.mark.parametrize("export", ALL)
def test_text_however_it_was_saved(export, tmp_path):
    for kind, save in SAVES.items():
        files = {name: save(x, name) if isinstance(x, str) else x for name, x in export().items()}
        found = painted(opened(tmp_path / kind, files))
        np.testing.assert_array_equal(found, [expected(time) for time in range(3)], kind)


def with_coco(edit, tracked=False):
    edit(content := exports.coco_content(tracked))
    return {"_annotations.coco.json": json.dumps(content)} | exports.frames("clip/{}.jpg")


def test_roboflows_splits_and_parent_category(tmp_path):
    def add_parent(content):
        for category in content["categories"]:
            category["supercategory"] = "street"
        content["categories"].insert(0, {"id": 0, "name": "street", "supercategory": "none"})

    files = {
        f"{split}/{k}": x for split in ("train", "valid") for k, x in with_coco(add_parent).items()
    }
    for split, folder in ("train", "/train/"), ("val", "/valid/"):
        labels, sequences = opened(tmp_path, files, split)
        assert labels.names == ("background", "car", "café") and len(sequences) == 3
        assert all(folder in sequence.frames[0].image.path for sequence in sequences)


def test_crowds_ignored_regions_boxes_and_overlaps(tmp_path):
    def add(content):
        first = {"image_id": 10, "category_id": 3}
        content["annotations"] += [
            first | {"segmentation": rle(block(0, 0, 4, 4)), "iscrowd": 1},
            first | {"segmentation": rle(block(4, 0, 4, 4)), "iscrowd": 1, "attributes": {}},
            first | {"segmentation": [corners(8, 0, 4, 4)], "ignore": 1},
            first | {"segmentation": [], "bbox": [12, 0, 4, 4]},
            first | {"segmentation": [corners(28, 6, 14, 16)]},
        ]

    split = opened(tmp_path, with_coco(add))
    label = split.sequences[0].frames[0].label()
    names = names_of(label, split.labels)
    assert names[1, 1:20:4].tolist() == ["car", "car", "void", "void", "background"]
    assert label.instance[1, 1] == 0 and label.instance[1, 5] > 0
    assert names[10, [29, 35]].tolist() == ["car", "café"]


def test_frames_without_shapes(tmp_path):
    def keep(*images):
        return lambda x: x.update(
            annotations=[a for a in x["annotations"] if a["image_id"] in images]
        )

    assert len(painted(opened(tmp_path / "most", with_coco(keep(10, 11))))) == 3
    few = with_coco(keep(11), tracked=True)
    assert [bool(f.label) for f in opened(tmp_path / "few", few).sequences[0].frames] == [0, 1, 0]
    classes = [{"name": name, "isthing": True} for name in ("car", "café")]
    said = {"classes.json": json.dumps({"categories": classes, "empty_frames": "background"})}
    assert (painted(opened(tmp_path / "few", said))[0] == "background").all()


def test_classes_json_overrides_the_labels_list(tmp_path):
    classes = [{"name": "Café", "isthing": False}, {"name": "car", "isthing": True}]
    labels, (clip,) = opened(tmp_path, exports.coco() | {"classes.json": json.dumps(classes)})
    assert (labels.names, labels.is_thing) == (("Café", "car", "background"), (False, True, False))
    assert clip.frames[0].label().instance[14, [10, 35]].tolist() == [7, 0]
    with pytest.raises(UserError, match="the class 'café' isn't one of car"):
        opened(tmp_path, {"classes.json": json.dumps(classes[1:])})


def test_cvats_outside_frames_z_order_and_interpolation(tmp_path):
    with_midpoint = "24,8;29,8;34,8;34,20;24,20"
    body = f"""<track id="0" label="car">
      <polygon frame="0" outside="0" points="{points(4)}" z_order="0"/>
      <polygon frame="4" outside="0" points="{with_midpoint}" z_order="0"/>
      <polygon frame="6" outside="1" points="{points(24)}" z_order="0"/>
      <polygon frame="8" outside="0" points="{points(0)}" z_order="0"/></track>
    <track id="1" label="café">
      <polygon frame="0" outside="0" points="0,0;48,0;48,12;0,12" z_order="1"/></track>"""
    task = (
        "<start_frame>0</start_frame><stop_frame>10</stop_frame><frame_filter>step=2</frame_filter>"
    )
    maps = painted(opened(tmp_path, {"annotations.xml": cvat_xml(body, 6, task)}))
    lefts = [np.flatnonzero(names[16] == "car")[:1].tolist() for names in maps]
    assert lefts == [[4], [14], [24], [], [0], [0]]
    assert all((names[:12] == "café").all() for names in maps)


def test_a_cvat_project_numbers_its_tasks_frames_in_a_row(tmp_path):
    size = "<original_size><width>48</width><height>32</height></original_size>"
    tasks = [(1, "Train", 0), (2, "Train", 2), (3, "Validation", 0)]
    meta = "".join(
        f"<task><id>{n}</id><name>v{n}</name><size>2</size><subset>{x}</subset>{size}</task>"
        for n, x, _ in tasks
    )
    tracks = "".join(
        f'<track id="{n}" label="car" task_id="{n}"><polygon frame="{first}" points="{points(n)}"/>'
        f'<polygon frame="{first + 1}" points="{points(n)}"/></track>'
        for n, _, first in tasks
    )
    files = {
        "annotations.xml": f"<annotations><meta><project><tasks>{meta}</tasks></project></meta>"
        f"{tracks}</annotations>"
    }
    for split, lefts in ("train", [1, 1, 2, 2]), ("val", [3, 3]):
        assert [(x[14] == "car").argmax() for x in painted(opened(tmp_path, files, split))] == lefts


def test_scalabels_curves_bulge(tmp_path):
    outline = {"vertices": [[10, 10], [10, 22], [30, 22], [30, 10]], "types": "LLCC"}
    label = {"id": "1", "category": "car", "poly2d": [outline]}
    frame = {"name": "0.jpg", "size": {"height": 32, "width": 48}, "labels": [label]}
    (names,) = painted(opened(tmp_path, {"a.json": json.dumps([frame])}))
    # The curve's middle is at three quarters of its control points' distance.
    assert np.flatnonzero(names[16] == "car")[[0, -1]].tolist() == [10, 24]


def test_davis_and_its_lists_of_splits(tmp_path):
    files = {f"ImageSets/2017/{split}.txt": name for split, name in (("train", "a"), ("val", "b"))}
    for name in "ab":
        files |= exports.frames(f"JPEGImages/480p/{name}/{{:05}}.jpg")
        files[f"Annotations/480p/{name}/00001.png"] = exports.paletted(
            block(4) + 2 * block(30) + 255 * block(18)
        )
    labels, (clip,) = opened(tmp_path, files, "val")
    assert clip.name == "b" and [bool(frame.label) for frame in clip.frames] == [0, 1, 0]
    label = clip.frames[1].label()
    assert names_of(label, labels)[14, [0, 5, 20, 35]].tolist() == [
        "background",
        "object",
        "void",
        "object",
    ]
    assert label.instance[14, [5, 35]].tolist() == [1, 2]


def test_binary_masks_beside_png_images(tmp_path):
    files = {"image/1.png": png(exports.picture()), "label/1.png": png(255 * block(4))}
    labels, (still,) = opened(tmp_path, files)
    assert (
        labels.is_thing == (False, False) and (still.frames[0].label().semantic == block(4)).all()
    )


def _segmentation(value):
    return lambda content: content["annotations"][0].update(segmentation=value)


def _boxes(content):
    for annotation in content["annotations"]:
        annotation.update(segmentation=[], bbox=[1, 1, 5, 5])


LAUGHS = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))
REFUSED = {
    "only boxes": with_coco(_boxes),
    "boxes and no masks": {"a/gt/gt.txt": "1,1,10,10,5,5,1,1,1\n"},
    "both coco_instances and cvat": exports.coco() | exports.cvat_video(),
    "must be PNGs": exports.frames("images/{}.jpg") | exports.frames("masks/{}.jpg"),
    "could both be the image": {
        "a.json": json.dumps(exports.coco_content()),
        "x/0.jpg": "1",
        "y/0.jpg": "2",
    },
    "outside the export": with_coco(lambda x: x["images"][0].update(file_name="../../secret.jpg")),
    "XML entity": {
        "a.xml": f'<!DOCTYPE a [<!ENTITY a0 "x">{LAUGHS}]><annotations>&a12;</annotations>'
    },
    "don't add up": with_coco(_segmentation({"size": [32, 48], "counts": [0, 10**12]})),
    "is damaged": with_coco(_segmentation({"size": [32, 48], "counts": "o" * 99})),
    "limit is 8192": with_coco(_segmentation({"size": [10**6, 10**6], "counts": [10**12]})),
    "past the limit of ±": with_coco(_segmentation([[0, 0, 1e9, 0, 1e9, 1e9]])),
    "outline is longer": with_coco(_segmentation([[0, 0, 30_000, 30_000] * 5000])),
    "frames a sequence": {"instances_txt/a.txt": f"{10**12} 1001 1 4 8 88`0\n"},
    "1,000,000 frames": {"a.xml": cvat_xml("", 10**12)},
}
_UNDER_A_CAP = """
import pathlib, resource, sys
from vps_jax.main import main
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for folder in sys.argv[1:]:
    assert main(["prepare", "--dataset=custom", f"--source={folder}"]) == 1
    print("\\f", file=sys.stderr)
"""


def test_refusals_name_their_cause_under_a_cap_on_memory(tmp_path):
    folders = [write_tree(tmp_path / str(n), files) for n, files in enumerate(REFUSED.values())]
    done = subprocess.run(
        [sys.executable, "-c", _UNDER_A_CAP, *folders], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for cause, folder, message in zip(REFUSED, folders, done.stderr.split("\f")):
        assert cause in message and str(folder) in message


def test_a_path_from_another_machine_finds_its_image(tmp_path):
    def move(content):
        for image in content["images"]:
            image["file_name"] = f"C:\\data\\..\\{image['file_name']}"

    assert all(x.frames[0].image for x in opened(tmp_path, with_coco(move)).sequences)


def test_an_export_is_scored_whole_against_bare_results(cli, tmp_path):
    truth = write_tree(tmp_path / "truth", exports.coco())
    results = [
        {
            "image_id": 10 + time,
            "category_id": category,
            "segmentation": rle(mask),
            "score": 0.9,
            "track_id": category,
        }
        for time in range(3)
        for category, mask in ((3, block(4 + 2 * time)), (9, block(30)))
    ]
    false = results[0] | {"segmentation": rle(block(18)), "track_id": 5}
    for name, listed in ("exact", results), ("false", [*results, false]):
        words = (
            f"--truth={truth}",
            f"--predictions={write_tree(tmp_path / name, {'r.json': json.dumps(listed)})}",
        )
        cli("score", "--dataset=custom", *words, f"--json={tmp_path}/scores.json")
        scores = json.loads((tmp_path / "scores.json").read_text())
        perfect = [scores[key] == 1 for key in ("vpq", "miou", "hota", "smotsa", "idf1")]
        assert perfect == [name == "exact"] * 5 and scores["split"] == "all"
    assert get_dataset("custom").labels(Source(str(truth))).names == tuple(scores["per_class"])
