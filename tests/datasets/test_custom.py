"""Labels in our own layout mean what their makers meant, or are refused."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.formats.exports import block, names_of, opened, paletted, picture
from tests.support.fixtures import jpeg
from tests.support.helpers import png, step_pixels, write_tree
from tests.support.runs import TOY
from vps_jax import UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.pipeline import prepared

FLOOR, WALL, BOX = ({"name": name, "isthing": name == "box"} for name in ("floor", "wall", "box"))
CLASSES = block(4) + 2 * block(30)  # A wall and a box on the floor.
GOOD = png(step_pixels(CLASSES, block(30)))
SHORT = [f"--config.stages.stage{n}.steps={steps}" for n, steps in ((1, 1), (2, 0), (3, 0))]


def layout(
    mask=GOOD, classes=(FLOOR, WALL, BOX), folders=("train/d1", "val/d1"), image=None, count=2
):
    files = {"classes.json": json.dumps(classes)}
    for name in (f"{folder}/{time}" for folder in folders for time in range(count)):
        files |= {f"images/{name}.jpg": image or jpeg(picture()), f"panoptic_maps/{name}.png": mask}
    return files


def first(root, files):
    """The classes by name, and the ids, at the floor, the wall and the box."""
    labels, sequences = opened(root, files)
    label = sequences[0].frames[0].label()
    return names_of(label, labels)[14, [0, 5, 35]].tolist(), label.instance[14, [0, 5, 35]].tolist()


@pytest.mark.parametrize("mode", ["L", "1", "RGB"])
def test_white_is_the_second_class(mode, tmp_path):
    mask = png(Image.fromarray(255 * block(30)).convert(mode))
    assert first(tmp_path, layout(mask, [FLOOR, BOX]))[0] == ["floor", "floor", "box"]


def test_white_stays_void_where_any_mask_has_the_second_class(tmp_path):
    files = layout(png(255 * block(30)), [FLOOR, WALL]) | {
        "panoptic_maps/val/d1/1.png": png(block(4))
    }
    assert first(tmp_path, files)[0] == ["floor", "floor", "void"]


@pytest.mark.parametrize("mask", [np.full_like(CLASSES, 255), 255 * block(4)])
def test_labels_of_fewer_than_two_classes_are_refused(mask, tmp_path, cli):
    source = write_tree(tmp_path / "source", layout(png(mask)))
    assert "can't teach" in cli("prepare", "--dataset=custom", f"--source={source}", fails=True)
    data = "--config.data.name=custom", f"--config.data.source={source}"
    assert "can't teach" in cli(TOY, *data, f"--workdir={tmp_path}/run", fails=True)


def test_palettes_and_colours_need_their_meaning(tmp_path):
    colors = [[0, 0, 0], [61, 245, 61], [250, 50, 83]]
    colored = [entry | {"color": color} for entry, color in zip((FLOOR, WALL, BOX), colors)]
    for mask, message in (
        (paletted(CLASSES), "classes or objects"),
        (png(np.uint8(colors)[CLASSES]), "`color`"),
    ):
        with pytest.raises(UserError, match=message):
            first(tmp_path, layout(mask))
    for mask, classes in [
        (png(np.uint8(colors)[CLASSES]), colored),
        (paletted(CLASSES, np.ravel(colors).tolist()), colored),
        (paletted(CLASSES), {"categories": [FLOOR, WALL, BOX], "palette": "classes"}),
    ]:
        assert first(tmp_path, layout(mask, classes))[0] == ["floor", "wall", "box"]
    objects = {"categories": [FLOOR, BOX], "palette": "objects"}
    assert first(tmp_path, layout(paletted(CLASSES), objects)) == (
        ["floor", "box", "box"],
        [0, 1, 2],
    )


def test_a_thing_without_ids_is_learned_as_its_class(tmp_path, cli):
    source = write_tree(tmp_path, layout(png(CLASSES), [FLOOR, WALL, BOX, BOX | {"name": "cart"}]))
    printed = cli("prepare", "--dataset=custom", f"--source={source}")
    assert "No object of box has an id" in printed and "can't be learned: cart" in printed
    assert opened(source).labels.is_thing == (False, False, False, True)


def test_where_only_things_are_labelled_the_rest_is_background(tmp_path):
    mask = png(step_pixels(255 - 255 * block(30), block(30)))
    assert first(tmp_path, layout(mask, [BOX])) == (["background", "background", "box"], [0, 0, 1])


def turned(pixels, orientation, kind):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(pixels).save(content := io.BytesIO(), kind, exif=exif)
    return content.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_label_lies_on_its_turned_frame(orientation, tmp_path):
    pixels, image = step_pixels(CLASSES, block(30)), turned(picture(), orientation, "JPEG")
    tagged = turned(pixels, orientation, "PNG")
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(tagged))))
    for mask in tagged, png(pixels), png(shown), turned(shown, 1, "PNG"):
        if orientation in (2, 3, 4) and b"eXIf" not in mask:
            with pytest.raises(UserError, match="shown turned"):
                opened(tmp_path, layout(mask, image=image))
        else:
            frame = opened(tmp_path, layout(mask, image=image)).sequences[0].frames[0]
            assert (frame.read_label(frame.read_image()).semantic == shown[..., 0]).all()


def test_training_and_validation_are_two_splits(tmp_path):
    files = layout(folders=("Training/a", "validation/b"))
    assert [opened(tmp_path, files, split).sequences[0].name for split in ("train", "val")] == [
        "a",
        "b",
    ]
    assert len(opened(tmp_path).sequences) == 1


def test_nested_videos_score_the_same_in_each_format(cli, tmp_path):
    folders = [f"{split}/day{n}/cam0" for split in ("train", "val") for n in (1, 2)]
    source = write_tree(tmp_path / "source", layout(folders=folders))
    data = "--config.data.name=custom", f"--config.data.source={source}"
    cli(TOY, *data, *SHORT, f"--workdir={tmp_path}/run")
    own = json.loads((tmp_path / "run/metrics.json").read_text())
    for name in "step", "coco", "cvat", "scalabel", "indexed":
        cli(
            "evaluate", f"--model={tmp_path}/run", f"--output={tmp_path}/{name}", f"--format={name}"
        )
        words = f"--truth={source}", f"--predictions={tmp_path}/{name}", f"--json={tmp_path}/s.json"
        cli("score", "--dataset=custom", *words)
        assert json.loads((tmp_path / "s.json").read_text())["per_class"] == own["per_class"]


def test_a_run_without_a_score_says_why(cli, tmp_path):
    source = write_tree(tmp_path / "source", layout(folders=["d1"], count=3))
    data = (
        "--config.data.name=custom",
        f"--config.data.source={source}",
        "--config.data.holdout=0.02",
    )
    assert "There is no score" in cli(TOY, *data, *SHORT, f"--workdir={tmp_path}/run")
    assert "vpq" not in json.loads((tmp_path / "run/metrics.json").read_text())


def test_edits_are_prepared_again(tmp_path):
    source = write_tree(tmp_path / "source", layout(folders=["a", "b"]))

    def latest(path=""):
        return prepared.open_prepared(get_dataset("custom"), Source(path), f"{tmp_path}/tfds").open(
            "train"
        )

    latest(str(source))
    for folder in "images", "panoptic_maps":
        shutil.move(source / folder / "a", source / folder / "c")
    write_tree(source, {"classes.json": json.dumps([FLOOR, WALL, BOX | {"name": "crate"}])})
    labels, sequences = latest()
    assert labels.names[2] == "crate" and [sequence.name for sequence in sequences] == ["b", "c"]

    status = (label := source / "panoptic_maps/b/0.png").stat()
    label.write_bytes(png(0 * CLASSES))
    os.utime(label, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not latest().sequences[0].frames[0].label().semantic.any()


def test_two_prepares_at_once(tmp_path):
    source = write_tree(tmp_path / "source", layout(count=40))
    words = "prepare", "--dataset=custom", f"--source={source}", f"--data_dir={tmp_path}/tfds"
    jobs = [subprocess.Popen([sys.executable, "-m", "vps_jax.main", *words]) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
