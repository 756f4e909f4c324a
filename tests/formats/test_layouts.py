"""Exports with several videos, splits or sizes: each label finds its own image and split."""

import json
import re

import pytest

from tests.formats import exports
from tests.formats.exports import block, cvat_xml, frames, paletted, points, rle
from tests.io.test_video import write_video
from tests.support.helpers import png, write_tree, write_zip
from vps_jax import UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import SPLITS, Source


def layout(root, files=None):
    """By split and sequence: each frame's image, in brackets if it has no label."""
    source = Source(str(write_tree(root, files) if files else root))

    def shown(frame):
        path = frame.image and re.sub(r"^.*?/test_[^/]+/|\.\w+$", "", frame.image.path)
        return path if frame.label else f"({path})"

    return {
        f"{split}/{sequence.name}": list(map(shown, sequence.frames))
        for split in SPLITS
        for sequence in get_dataset("custom").read(source, split)
    }


def picture(time):
    return png(exports.picture(time))


def video(tmp_path, count):
    path = write_video(tmp_path / ".video.mp4", [exports.picture(t) for t in range(count)])
    return path.read_bytes()


def project(tasks, body):
    """Each task is its id, subset and video's name, and has two frames."""
    size = "<original_size><width>48</width><height>32</height></original_size>"
    meta = "".join(
        f"<task><id>{n}</id><size>2</size><subset>{subset}</subset><source>{name}.mp4</source>"
        f"{size}</task>"
        for n, subset, name in tasks
    )
    return f"<annotations><meta><project><tasks>{meta}</tasks></project></meta>{body}</annotations>"


def track(task, first):
    shapes = "".join(f'<polygon frame="{first + n}" points="{points(4)}"/>' for n in range(2))
    return f'<track id="{task}" label="car" task_id="{task}">{shapes}</track>'


def coco(*names, tracked=False):
    images = [{"id": n, "file_name": x, "height": 32, "width": 48} for n, x in enumerate(names)]
    fields = {"category_id": 1, "segmentation": rle(block(4))} | {"track_id": tracked or None}
    annotations = [fields | {"image_id": n} for n in range(len(names))]
    categories = [{"id": 1, "name": "car"}]
    text = json.dumps({"images": images, "annotations": annotations, "categories": categories})
    return text.replace("true", "1")


def mots(*times):
    return "".join(f"{time} 2001 2 32 48 {rle(block(4))['counts']}\n" for time in times)


def test_a_cvat_projects_tasks_share_their_subsets_images(tmp_path):
    tasks = [(1, "Train", "a"), (2, "Train", "a"), (3, "Validation", "c")]
    files = {"annotations.xml": project(tasks, track(1, 0) + track(2, 2) + track(3, 0))}
    files |= frames("images/Train/frame_{:06}.jpg", 4) | frames(
        "images/Validation/frame_{:06}.jpg", 2
    )
    assert layout(tmp_path, files) == {
        "train/a_1": ["images/Train/frame_000000", "images/Train/frame_000001"],
        "train/a_2": ["images/Train/frame_000002", "images/Train/frame_000003"],
        "val/c": ["images/Validation/frame_000000", "images/Validation/frame_000001"],
    }


def test_a_cvat_project_for_images_with_its_videos(tmp_path):
    body = "".join(
        f'<image id="{n}" name="frame_{n:06}" task_id="{1 + n // 2}" width="48" height="32">'
        f'<polygon label="car" points="{points(4)}"/></image>'
        for n in range(4)
    )
    files = {"annotations.xml": project([(1, "default", "a"), (2, "default", "b")], body)}
    files |= {"a.mp4": video(tmp_path, 2), "b.mp4": video(tmp_path, 4)}
    assert layout(tmp_path, files)["train/b/frame_000002"] == ["b.mp4/000000"]


def test_a_video_that_nobody_labelled_is_no_background(tmp_path):
    tasks = [(1, "", "a"), (2, "", "b"), (3, "", "c")]
    files = {"annotations.xml": project(tasks, track(1, 0) + track(2, 2))}
    assert list(layout(tmp_path, files)) == ["train/a", "train/b"]


def test_withheld_annotations_are_no_background(tmp_path):
    files = exports.ytvis()
    withheld = json.loads(files["train/instances.json"]) | {"annotations": []}
    assert list(layout(tmp_path, files | {"valid/instances.json": json.dumps(withheld)})) == [
        "train/clip"
    ]


def test_cvat_tasks_in_several_zips_keep_their_images_and_subsets(tmp_path):
    for name, subset in ("a", "Train"), ("b", "Train"), ("c", "Validation"):
        xml = cvat_xml(track(1, 0), 2, f"<subset>{subset}</subset>").replace(">clip<", f">x{name}<")
        files = {"annotations.xml": xml} | frames("images/frame_{:06}.jpg", 2)
        write_zip(tmp_path / f"{name}.zip", files)
    found = layout(",".join(str(tmp_path / f"{name}.zip") for name in "abc"))
    assert {name: images[0][0] for name, images in found.items()} == {
        "train/xa": "a",
        "train/xb": "b",
        "val/xc": "c",
    }


def test_stuff_on_a_set_of_images_makes_no_video(tmp_path):
    files = exports.cvat_images()
    files["annotations.xml"] = (
        files["annotations.xml"].replace("car", "road").replace("café", "sky")
    )
    assert list(layout(tmp_path, files)) == ["train/0", "train/1", "train/2"]


SPLIT_CASES = {
    "around the splits": (
        {f"training/{x}/_annotations.coco.json": coco(f"{x}1.jpg") for x in ("train", "valid")},
        ["train/train1", "val/valid1"],
    ),
    "val taken from train's images": (
        {"train.json": coco("train/a/1.jpg"), "val.json": coco("train/b/2.jpg")},
        ["train/1", "val/2"],
    ),
    "deep in the images' paths": (
        {"all.json": coco("images/train/1.jpg", "images/val/2.jpg")},
        ["train/1", "val/2"],
    ),
    "words in videos' names": (
        {"val/train_station.txt": mots(0), "train/test_drive.txt": mots(0)},
        ["train/test_drive", "val/train_station"],
    ),
}


@pytest.mark.parametrize("case", SPLIT_CASES)
def test_splits(case, tmp_path):
    files, sequences = SPLIT_CASES[case]
    assert list(layout(tmp_path, files)) == sequences


def test_davis_with_two_resolutions_and_its_video_named_train(tmp_path):
    lists = {"train": "train", "val": "judo", "test-dev": "lock"}
    files = {f"ImageSets/2017/{split}.txt": name for split, name in lists.items()}
    for scale, size in enumerate(("1080p", "480p", "Full-Resolution")):
        for name in lists.values():
            files |= {f"JPEGImages/{size}/{name}/{n}.jpg": picture(scale) for n in range(2)}
            files[f"Annotations/{size}/{name}/0.png"] = paletted(block(scale))
    assert layout(tmp_path, files) == {
        f"{split[:5].strip('-')}/{x}": [f"JPEGImages/480p/{x}/0", f"(JPEGImages/480p/{x}/1)"]
        for split, x in lists.items()
    }


def test_several_exports_of_masks_with_the_same_names(tmp_path):
    files = {f"{x}/{name}": content for x in "ab" for name, content in exports.voc().items()}
    files["a/ImageSets/Segmentation/val.txt"] = "0"
    files["b/ImageSets/Segmentation/val.txt"] = "1"
    found = layout(tmp_path, files)
    assert len(found) == 6
    assert (found["val/a/0"], found["train/b/0"]) == (["a/JPEGImages/0"], ["b/JPEGImages/0"])


def test_motschallenge_counts_from_one(tmp_path):
    files = {}
    for name in "MOTS20-02", "MOTS20-05":
        files |= {f"train/{name}/img1/{n:06}.jpg": picture(n) for n in (1, 2, 3)}
        files[f"train/{name}/gt/gt.txt"] = mots(1, 2)
    images = [f"train/MOTS20-05/img1/{n:06}" for n in (1, 2, 3)]
    assert layout(tmp_path, files)["train/MOTS20-05"] == [*images[:2], f"({images[2]})"]


def test_kittis_testing_frames_have_the_same_names(tmp_path):
    files = {f"{x}/image_02/0000/000000.png": picture(len(x)) for x in ("training", "testing")}
    found = layout(tmp_path, files | {"instances_txt/0000.txt": mots(0)})
    assert found == {"train/0000": ["training/image_02/0000/000000"]}


def test_a_label_takes_no_frame_of_another_video(tmp_path):
    files = {"a.json": coco("a/1.jpg", "b/0.jpg", tracked=True)} | frames("b/{}.jpg", 2)
    assert layout(tmp_path, files)["train/a"] == [None]
    assert layout(tmp_path, {"a.mp4": video(tmp_path, 2)})["train/a"][1] == "a.mp4/000001"


@pytest.mark.parametrize("target", ["coco_instances", "cvat", "scalabel", "indexed"])
def test_a_frame_with_its_videos_name_is_no_still(target, cli, tmp_path):
    names = [f"1/{n}.jpg" for n in range(3)]
    files = {"a.json": coco(*names, tracked=True)} | frames("1/{}.jpg")
    source, output = tmp_path / "in", tmp_path / "out"
    expected = {"train/1": ["in/1/0", "in/1/1", "in/1/2"]}
    assert layout(source, files) == expected
    cli("convert", f"--input={source}/a.json", f"--output={output}", f"--format={target}")
    assert layout(f"{output},{source}/1") == expected


def test_a_video_with_other_frames_than_its_labels_count(tmp_path):
    every_fifth = coco("a/00000.jpg", "a/00005.jpg", tracked=True)
    videos = [{"id": 1, "height": 32, "width": 48, "file_names": ["a/00000.jpg", "a/00005.jpg"]}]
    objects = [{"id": 1, "video_id": 1, "category_id": 1, "segmentations": [rle(block(4))] * 2}]
    ytvis = {"videos": videos, "annotations": objects, "categories": [{"id": 1, "name": "car"}]}
    whole = {"a.mp4": video(tmp_path, 6)}
    assert layout(tmp_path / "coco", whole | {"a.json": every_fifth})["train/a"][5][0] != "("
    for name, labels in {
        "ytvis": {"a.json": json.dumps(ytvis)},
        "masks": {f"masks/a/shot{n}.png": png(255 * block(4)) for n in (2, 5)},
    }.items():
        with pytest.raises(UserError, match="has 6 frames and its labels count 2"):
            layout(tmp_path / name, whole | labels)


@pytest.mark.parametrize("target", ["coco_instances", "cvat_video", "step"])
def test_converted_cvat_videos_keep_their_images(target, cli, tmp_path):
    xml = project([(1, "", "a"), (2, "", "b")], track(1, 0) + track(2, 2))
    source = write_tree(tmp_path / "in", {"annotations.xml": xml} | frames("x/frame_{:06}.jpg", 4))
    cli("convert", f"--input={source}", f"--output={tmp_path}/out", f"--format={target}")
    words = f"--truth={source}", f"--predictions={tmp_path}/out", f"--json={tmp_path}/s.json"
    cli("score", "--dataset=custom", *words)
    assert json.loads((tmp_path / "s.json").read_text())["hota"] == 1
    if target != "cvat_video":
        assert [*layout(f"{tmp_path}/out,{source}/x").values()] == [*layout(source).values()]


def test_cvat_labels_without_images_score_results_that_are_named_after_them(cli, tmp_path):
    source = write_tree(tmp_path / "in", exports.cvat_video())
    cli("convert", f"--input={source}", f"--output={tmp_path}/out", "--format=step")
    assert (tmp_path / "out/clip/frame_000002.png").exists()
    words = f"--truth={source}/annotations.xml", f"--predictions={tmp_path}/out"
    cli("score", "--dataset=custom", *words, f"--json={tmp_path}/s.json")
    assert json.loads((tmp_path / "s.json").read_text())["hota"] == 1


def test_mots_text_counts_from_one_where_its_images_do(tmp_path):
    files = {f"images/0002/{n:06}.jpg": picture(n) for n in (1, 2)}
    found = layout(tmp_path, files | {"instances_txt/0002.txt": mots(1, 2)})
    assert found == {"train/0002": ["images/0002/000001", "images/0002/000002"]}


def test_an_empty_mots_file_is_a_video_without_results(cli, tmp_path):
    truth = write_tree(tmp_path / "truth", {"0002.txt": mots(0), "0006.txt": mots(0)})
    results = write_tree(tmp_path / "ours", {"0002.txt": mots(0), "0006.txt": ""})
    words = f"--truth={truth}", f"--predictions={results}", f"--json={tmp_path}/s.json"
    cli("score", "--dataset=kitti_mots", *words)
    assert json.loads((tmp_path / "s.json").read_text())["smotsa"] == 0.5


@pytest.mark.parametrize(
    "legend",
    [
        "b,g,r,name\n142,0,0,car\n10,10,200,café\n9,9,9,background\n",
        "My classes,,,,\nname,r,g,b,note\ncar,0,0,142,a\ncafé,200,10,10,b\nbackground,9,9,9,c\n",
        "car,0.0,0.0,142.0\ncafe\u0301,200.0,10.0,10.0\nbackground,9.0,9.0,9.0\n",
    ],
)
def test_a_colour_list_goes_by_its_header(legend, tmp_path):
    classes = [{"name": name, "isthing": False} for name in ("background", "car", "café")]
    files = {"class_dict.csv": legend.encode(), "classes.json": json.dumps(classes)}
    label = exports.opened(tmp_path, exports.color_masks() | files).sequences[0].frames[0].label()
    assert (label.semantic == block(4) + 2 * block(30)).all()


def test_folders_whose_names_only_sound_like_masks_or_images(tmp_path):
    files = {}
    for name in "car_frames", "seg_01":
        files |= {f"masks/{name}/0.png": paletted(block(4))} | frames(f"images/{name}/{{}}.jpg", 1)
    assert list(layout(tmp_path / "a", files)) == ["train/car_frames", "train/seg_01"]
    files = {f"my_labels/{name}": content for name, content in exports.value_masks().items()}
    assert layout(tmp_path / "b", files)["train/0"] == ["b/my_labels/train/0"]


@pytest.mark.parametrize("export", [exports.voc, exports.youtube_vos])
def test_indexed_masks_are_tracked_and_scored(export, cli, tmp_path):
    truth, output = write_tree(tmp_path / "in", export()), tmp_path / "out"
    words = f"--source={truth}", f"--predictions={truth}", f"--output={output}"
    cli("track", "--dataset=custom", *words)
    words = f"--truth={truth}", f"--predictions={output}", f"--json={tmp_path}/s.json"
    cli("score", "--dataset=custom", *words)
    assert json.loads((tmp_path / "s.json").read_text())["pq"] == 1


@pytest.mark.parametrize(
    "export, name", [(exports.voc, "SegmentationObject/1.png"), (exports.youtube_vos, "meta.json")]
)
def test_every_file_behind_a_label_is_watched_for_edits(export, name, tmp_path):
    sequences = exports.opened(tmp_path, export()).sequences
    watched = {file.path for x in sequences for frame in x.frames for file in frame.label_files}
    assert str(tmp_path / name) in watched
