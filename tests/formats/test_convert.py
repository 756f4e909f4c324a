import csv
import itertools
import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from tests.formats import exports
from tests.support.helpers import LABELS, png, row, snapshot, step_pixels, write_tree
from vps_jax import VOID, Panoptic
from vps_jax.formats import FORMATS, regions
from vps_jax.formats.categories import coco_categories
from vps_jax.formats.label_sets import by_split, find_class_list, open_labels
from vps_jax.io.files import FileTree

# These pass for STEP's files unless they are named, and hold ids of one byte.
LIKE_STEP = ("dvps", "two_channel_png")
NAMES = [x for x in FORMATS.built_in if x not in ("waymo", "mot", "three_channel_png")]


def random_frame(rng, shared_ids=False):
    """Blocks of stuff, void, crowds and objects, which touch the edges and come in pieces."""
    segments = np.array(
        [
            (0, 0),
            (1, 0),
            (VOID, 0),
            (3, 0),
            (3, 1),
            (3, 200),
            (4, 1 if shared_ids else 17),
            (4, 254),
        ]
    )
    chosen = segments[rng.integers(len(segments), size=(4, 5)).repeat(3, 0).repeat(2, 1)]
    return Panoptic.from_maps(chosen[..., 0], chosen[..., 1])


def write_step(root, frames):
    files = {
        f"{'/'.join(k)}.png": png(step_pixels(x.semantic, x.instance)) for k, x in frames.items()
    }
    return write_tree(root, files | {"classes.json": json.dumps(coco_categories(LABELS))})


def read(folder, name):
    tree = FileTree([folder])
    found = open_labels(tree, find_class_list(tree), name)
    return {key: found.masks.frames[old]() for key, old in by_split(found)[""].items()}


@pytest.fixture
def convert(cli, tmp_path):
    numbers = itertools.count()

    def run(source, name, *flags, fails=False):
        output = tmp_path / f"converted{next(numbers)}"
        words = f"--input={source}", f"--output={output}", f"--format={name}"
        return output, cli("convert", *words, *flags, fails=fails)

    return run


@pytest.mark.parametrize("first", NAMES)
def test_round_trips_through_every_pair(first, convert, tmp_path):
    rng = np.random.default_rng(NAMES.index(first))
    keys = [(name, f"{time:06}") for name in ("day 1/café", "0002") for time in range(3)]
    frames = {key: random_frame(rng) for key in keys}
    middle, _ = convert(write_step(tmp_path / "source", frames), first)
    for second in NAMES:
        flags = [f"--from={first}"] * (first in LIKE_STEP)
        found = read(convert(middle, second, *flags)[0], second)
        holds = np.logical_and(FORMATS[first].holds, FORMATS[second].holds)
        holds = FORMATS[first].holds._make(holds)
        assert sorted(found) == sorted(frames), second
        for key, ours in found.items():
            truth = frames[key]
            kept = truth.instance != 0
            assert ((ours.instance != 0) == kept).all(), second
            kept |= holds.stuff & (truth.semantic < 3) | holds.crowds & (truth.semantic == 3)
            kept |= holds.void & (truth.semantic == VOID)
            assert (ours.semantic == truth.semantic)[kept].all(), second
            if "dvps" not in (first, second):  # It numbers each class's objects anew.
                assert (ours.instance == truth.instance).all(), second


@pytest.mark.parametrize("name", [x for x in NAMES if FORMATS[x].holds.names])
def test_file_names_survive(name, convert, tmp_path):
    keys = [("a&b", frame) for frame in ("<1>.v2", "shot 2", "shot 10")]
    source = write_step(tmp_path / "source", dict.fromkeys(keys, row("R c1")))
    assert list(read(convert(source, name)[0], name)) == keys


@pytest.mark.parametrize("name", [x for x in NAMES if x not in LIKE_STEP])
def test_large_and_shared_ids_survive_or_are_refused(name, convert, tmp_path):
    for number in 256, 1000, 70_000:
        source = write_tree(
            tmp_path / str(number), {"classes.json": json.dumps(coco_categories(LABELS))}
        )
        (source / "a").mkdir()
        np.save(source / "a/000000.npy", np.array([[[3, number], [3, 1], [4, 1]]]))
        limit = {"step": 65535, "mots_png": 1000, "indexed": 254}.get(name, number)
        output, printed = convert(source, name, fails=number > limit)
        if number > limit:
            assert str(limit) in printed and not snapshot(output)
            continue
        (frame,) = read(output, name).values()
        assert frame.semantic.tolist() == [[3, 3, 4]] and frame.instance[0, :2].tolist() == [
            number,
            1,
        ]
        assert (frame.instance[0, 2] != 1) == ("new ids" in printed)


def test_it_says_what_is_lost(convert, tmp_path):
    source = write_step(tmp_path / "source", {("a", "first"): row("R S v c0 c1")})
    losses = {
        "cvat": [],
        "coco_instances": ["stuff", "regions to ignore"],
        "mots_txt": ["frames' names", "stuff", "crowds"],
    }
    for name, lost in losses.items():
        lines = convert(source, name)[1].splitlines()
        assert [
            x.partition("can't hold ")[2].partition(",")[0] for x in lines if "can't hold" in x
        ] == lost


@pytest.mark.parametrize(
    "name", ["cvat", "coco", "coco_instances", "scalabel", "mots_png", "indexed", "step"]
)
def test_a_converted_export_trains_with_the_first_ones_images(name, convert, tmp_path):
    files = {
        f"{split}/{k}": x for split in ("train", "valid") for k, x in exports.cvat_images().items()
    }
    output, _ = convert(write_tree(tmp_path / "export", files), name)
    write_tree(output, {k: x for k, x in files.items() if k.endswith(".jpg")})
    before, after = (exports.opened(x, split="val") for x in (tmp_path / "export", output))
    assert before.labels.same_classes(after.labels)
    for old, new in zip(before.sequences, after.sequences, strict=True):
        assert new.frames[0].image.path.endswith(f"valid/images/{old.name}.jpg")
        assert (old.frames[0].label().semantic == new.frames[0].label().semantic).all()


def test_mot_boxes_count_from_one(convert, tmp_path):
    output, _ = convert(write_tree(tmp_path / "export", exports.mots_text()), "mot")
    rows = list(csv.reader((output / "clip.txt").read_text().splitlines()))
    assert [x[:1] + x[2:6] for x in rows[::2]] == [
        [str(t + 1), str(5 + 2 * t), "9", "10", "12"] for t in range(3)
    ]
    assert "can only be written" in convert(output, "step", fails=True)[1]


def test_run_lengths_equal_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(40):
        size = tuple(rng.integers(1, 90, 2).tolist())
        ids = rng.integers(1, 4, size) * (rng.random(size) < rng.random() ** 4) + 1
        for segment in regions.segments_of(Panoptic.from_maps(0 * ids + 3, ids)):
            mask = np.uint8(ids == segment.track_id)
            theirs = exports.rle(mask)
            assert segment.rle() == theirs and segment.box() == coco_mask.toBbox(theirs).tolist()
            np.testing.assert_array_equal(regions.from_rle(theirs, size), segment.region)
            left, top, width, height = segment.box()
            np.testing.assert_array_equal(
                segment.crop(), mask[top : top + height, left : left + width]
            )
