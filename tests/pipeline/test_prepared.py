"""Preparing a source, and keeping its copy in step with it."""

import re

import numpy as np
import pytest

from tests.datasets.test_datasets import labelled, read
from tests.support import fixtures
from tests.support.helpers import png, same_maps, step_pixels, write_tree, write_zip
from vps_jax import UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.pipeline import prepared, record_writer
from vps_jax.pipeline.record_reader import Prepared


@pytest.mark.parametrize("name", fixtures.FILES)
def test_a_zip_prepares_to_what_its_folder_holds(name, tmp_path, cli):
    files = fixtures.FILES[name]()
    source = write_zip(tmp_path / "down load é.zip", files | {"__MACOSX/._x.png": "stray"})
    printed = cli(
        "prepare", f"--dataset={name}", f"--source={source}", f"--data_dir={tmp_path}/tfds"
    )
    assert "labelled frames" in printed and list(tmp_path.rglob("contact_sheet.jpg"))
    source.unlink()
    copy = prepared.open_split(get_dataset(name), Source(), "val", f"{tmp_path}/tfds")
    original = read(name, write_tree(tmp_path / "unpacked", files))
    for ours, theirs in zip(copy.sequences, original, strict=True):
        for frame, expected in zip(ours.frames, theirs.frames, strict=True):
            assert (frame.name, bool(frame.label)) == (expected.name, bool(expected.label))
            assert frame.image.read() == expected.image.read()
            assert not frame.label or same_maps(frame.label(), expected.label())


def test_overlapping_clips_store_a_frame_once_and_tfds_reads_them(tmp_path):
    import tensorflow_datasets as tfds

    fixtures.cityscapes_zips(tmp_path / "downloads")
    source = Source(str(tmp_path / "downloads"))
    copy = prepared.prepare(get_dataset("cityscapes_vps"), source, str(tmp_path))
    for sequence in copy.open("train").sequences:
        assert [i for i, frame in enumerate(sequence.frames) if frame.label] == [*range(4, 30, 5)]
    assert sum(frame.withheld for frame in copy.open("test").sequences[0].frames) == 6
    splits = tfds.builder_from_directory(copy.path).as_data_source()
    records = [record for split in splits.values() for record in split]
    assert len(records) == 120 and sum(len(record["image"]) for record in records) == 90
    record, frame = splits["train"][4], copy.open("train").sequences[0].frames[4]
    np.testing.assert_array_equal(record["image"][0], frame.read_image())
    semantic = record["classes"][record["slots"][0][..., 0]]
    np.testing.assert_array_equal(semantic, frame.label().semantic)


@pytest.mark.parametrize(
    ("name", "removed", "message"),
    [
        ("cityscapes_vps", "frankfurt_000000_000007_leftImg8bit", "frankfurt_000000_000007"),
        ("cityscapes_vps", "gtFine/", "gtFine_trainvaltest.zip"),
        ("cityscapes_vps", "leftImg8bit_sequence/", "leftImg8bit_sequence_trainvaltest.zip"),
        ("cityscapes_vps", "inst/0001_0002", "0001_0002"),
        ("cityscapes_dvps", "000000_000003", "5 frames"),
        ("kitti_step", "images/train/0000/000002", "0000/000002"),
        ("kitti_step", "/0000/000002", "no gaps"),
        ("kitti_step", "panoptic_maps", "no labels"),
        ("kitti_step", "panoptic_maps/val/0002/000001", "000001.png has no label"),
        ("vipseg", "00000004.png", "7_abc/00000004"),
        ("coco_panoptic", "panoptic_val2017.zip", "000000000139"),
        ("custom", "classes.json", "classes.json"),
    ],
)
def test_a_missing_file_is_named_before_any_work(name, removed, message, tmp_path, cli):
    files = {
        path: content for path, content in fixtures.FILES[name]().items() if removed not in path
    }
    flags = (f"--source={write_tree(tmp_path / 'source', files)}", f"--data_dir={tmp_path}/tfds")
    assert message in cli("prepare", f"--dataset={name}", *flags, fails=True)
    assert not (tmp_path / "tfds").exists()


def test_a_failed_build_leaves_nothing_and_an_edit_gets_a_new_copy(tmp_path):
    files, kitti = fixtures.step_files(), get_dataset("kitti_step")
    root, data_dir = write_tree(tmp_path / "source", files), str(tmp_path / "tfds")
    edited = "panoptic_maps/val/0002/000000.png"
    write_tree(root, {edited: png(np.zeros((5, 5, 3), np.uint8))})
    with pytest.raises(UserError, match=re.escape(edited) + " is 5×5"):
        prepared.prepare(kitti, Source(str(root)), data_dir)
    assert not [path for path in (tmp_path / "tfds").rglob("[!.]*") if path.is_file()]

    for label in 1, 2:
        write_tree(
            root, {edited: png(step_pixels(np.full((32, 64), label), np.zeros((32, 64), int)))}
        )
        copy = prepared.open_prepared(kitti, Source(str(root) if label == 1 else ""), data_dir)
        assert (copy.open("val").sequences[0].frames[0].label().semantic == label).all()


def test_a_copy_outlives_deleted_downloads_but_not_edits(tmp_path):
    files, kitti = fixtures.step_files(), get_dataset("kitti_step")
    root = write_tree(tmp_path / "source", {k: v for k, v in files.items() if "maps" in k})
    images = write_zip(root / "images.zip", {k: v for k, v in files.items() if "images" in k})
    checksum = prepared.prepare(kitti, Source(str(root)), str(tmp_path)).checksum
    images.unlink()
    assert prepared.open_split(kitti, Source(), "val", str(tmp_path), checksum).sequences
    with pytest.raises(UserError, match="isn't what this model was trained on"):
        prepared.open_split(kitti, Source(), "val", str(tmp_path), "another")
    write_tree(root, {"panoptic_maps/val/0002/000000.png": "edited"})
    with pytest.raises(UserError, match=r"000000\.png has changed"):
        prepared.open_prepared(kitti, Source(), str(tmp_path))


def test_a_broken_off_upload_is_not_taken_for_a_copy(tmp_path, monkeypatch):
    def breaking(files, _):
        yield from files[:-1]
        raise KeyboardInterrupt

    source = Source(str(write_tree(tmp_path / "source", fixtures.step_files())))
    kitti, bucket = get_dataset("kitti_step"), str(tmp_path / "bucket")
    monkeypatch.setattr(prepared, "_is_remote", lambda data_dir: True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(prepared, "progress", breaking)
        prepared.prepare(kitti, source, bucket)
    assert not list(tmp_path.rglob("dataset_info.json"))
    with pytest.raises(prepared.NoData):
        prepared.open_prepared(kitti, Source(), bucket)
    frame = prepared.prepare(kitti, source, bucket).open("val").sequences[0].frames[0]
    assert frame.image.read() == fixtures.step_files()["images/val/0002/000000.png"]


def test_records_span_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(record_writer, "_SHARD_BYTES", 1)
    root = write_tree(tmp_path / "source", fixtures.step_files())
    copy = prepared.prepare(get_dataset("kitti_step"), Source(str(root)), str(tmp_path))
    assert len(list(copy.path.glob("*train.array_record*"))) == 5
    for ours, theirs in zip(
        labelled(copy.open("train").sequences), labelled(read("kitti_step", root, "train"))
    ):
        assert ours.image.read() == theirs.image.read()


def test_a_frame_costs_one_record(tmp_path, monkeypatch):
    root = write_tree(tmp_path / "source", fixtures.step_files())
    numbers, read_record = [], Prepared._read_record

    def counted(copy, split, number):
        numbers.append(number)
        return read_record(copy, split, number)

    monkeypatch.setattr(Prepared, "_read_record", counted)
    copy = prepared.prepare(get_dataset("kitti_step"), Source(str(root)), str(tmp_path))
    frame = copy.open("train").sequences[0].frames[2]
    assert frame.read_label(frame.read_image()) and numbers == [2]
