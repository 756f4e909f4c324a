import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.support import fixtures
from tests.support.helpers import png, same_maps, step_pixels, write_tree, write_zip
from vps_jax import VOID, UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.formats.vpsnet import decode_cls_and_inst
from vps_jax.io.files import File


def read(name, path, split="val"):
    return get_dataset(name).open(Source(str(path)), split).sequences


def labelled(sequences):
    return [frame for sequence in sequences for frame in sequence.frames if frame.label]


@pytest.mark.parametrize(
    ("name", "seed", "time"),
    [("cityscapes", 0, 19), ("cityscapes_vps", 1, 4), ("kitti_step", 2, 0), ("custom", 2, 0)],
)
def test_labels_decode_to_what_was_drawn(name, seed, time, tmp_path):
    label = labelled(read(name, write_tree(tmp_path, fixtures.FILES[name]())))[0].label()
    _, classes, numbers = fixtures.street_frame(seed, time)
    np.testing.assert_array_equal(label.semantic, classes)
    np.testing.assert_array_equal(label.instance != 0, classes >= 11)
    assert len(np.unique(label.instance)) == 1 + len(np.unique(numbers[classes >= 11])) > 2


def test_other_encodings(tmp_path):
    dvps = labelled(read("cityscapes_dvps", write_tree(tmp_path / "d", fixtures.dvps_files())))[0]
    classes = fixtures.street_frame(0, 0)[1]
    classes[0, 0] = VOID
    np.testing.assert_array_equal(dvps.label().semantic, classes)

    vipseg = labelled(read("vipseg", write_tree(tmp_path / "v", fixtures.vipseg_files())))[0]
    assert vipseg.read_image().shape == (720, 1280, 3)
    classes = fixtures.street_frame(0, 0, (36, 64))[1]
    np.testing.assert_array_equal(vipseg.label().semantic, classes.repeat(20, 0).repeat(20, 1))

    coco = labelled(read("coco_panoptic", write_tree(tmp_path / "c", fixtures.coco_files())))[
        0
    ].label()
    np.testing.assert_array_equal(coco.semantic, fixtures.street_frame(139, 0)[1])
    assert ((coco.classes >= 11) & (coco.classes != VOID) & (coco.track_ids == 0)).sum() == 1

    files = {
        "panoptic_maps/train/0002/000001.png": png(step_pixels(*np.array([[[4, 5]], [[2, 2]]])))
    }
    mots = labelled(read("motchallenge_step", write_tree(tmp_path / "m", files), "train"))[0]
    assert mots.label().instance.tolist() == [[2, 0]]


def test_cityscapes_vps_votes_as_its_authors_do():
    road, person, car, other = *(CITYSCAPES.colors[i] for i in (0, 11, 13)), (1, 2, 3)
    pixels = [
        *[(car, 24000), (car, 24000), (road, 24000)],  # The colour decides, and object 0 is real.
        *[(road, 26001), (road, 26001), (car, 26001)],  # Mostly stuff: skipped.
        *[(person, 26002), (car, 26002)],  # A tie goes to the lower RGB id.
        *[(car, 26), (other, 0)],  # Crowd and unknown colours are void.
    ]
    colors, values = (np.array([side], dtype) for side, dtype in zip(zip(*pixels), ("u1", "u2")))
    files = File("cls", lambda: png(colors)), File("inst", lambda: png(values))
    label = decode_cls_and_inst(*files, CITYSCAPES)
    assert label.semantic.tolist() == [[13, 13, 13, 0, 0, VOID, 11, 11, VOID, VOID]]
    assert label.instance.tolist() == [[13000] * 3 + [0] * 3 + [11002] * 2 + [0] * 2]


def test_a_tree_from_the_authors_scripts(tmp_path, cli):
    files = fixtures.all_cityscapes_files()
    download = write_tree(tmp_path / "download", files)
    tree = {name: content for name, content in files.items() if name.endswith(".json")}
    for split in "train", "val":
        for sequence in read("cityscapes_vps", download, split):
            for frame in sequence.frames:
                if split == "val":
                    tree[f"val/img_all/{frame.name[-23:]}_leftImg8bit.png"] = frame.image.read()
                if frame.label:
                    label = frame.label()
                    values = np.where(label.instance, label.instance, label.semantic).astype("u2")
                    tree[f"{split}/img/{frame.name}_newImg8bit.png"] = frame.image.read()
                    tree[f"{split}/panoptic_inst/{frame.name}_final_mask.png"] = png(values)
    del tree["panoptic_im_test_city_vps.json"]
    root = write_tree(tmp_path / "tree", tree)
    for ours, theirs in zip(*(labelled(read("cityscapes_vps", p)) for p in (root, download))):
        assert same_maps(ours.label(), theirs.label())
    printed = cli(
        "prepare", "--dataset=cityscapes_vps", f"--source={root}", f"--data_dir={tmp_path}"
    )
    assert "train split is left out" in printed and "leftImg8bit_sequence" in printed
    train = (
        "--config=configs/global_s1.py",
        "--config.stages.stage1.steps=0",
        f"--workdir={tmp_path}/w",
    )
    assert "leftImg8bit_sequence" in cli(*train, f"--config.data.dir={tmp_path}", fails=True)


def test_a_truncated_zip_and_a_missing_split(tmp_path):
    content = write_zip(io.BytesIO(), fixtures.step_files()).getvalue()
    with pytest.raises(UserError, match=r"cut\.zip: not a whole zip"):
        read("kitti_step", write_tree(tmp_path / "a", {"cut.zip": content[:-200]}))
    with pytest.raises(UserError, match="no test split"):
        read("kitti_step", write_tree(tmp_path / "b", {"whole.zip": content}), "test")


def _index_palette():
    image = Image.fromarray(np.eye(32, 64, dtype=np.uint8), "P")
    image.putpalette([0, 0, 0, 0, 128, 0])
    return png(image)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("images/extra/a/1.png", b"", "in no split"),
        ("images/train/0000/000004.png", png(np.zeros((9, 9, 3), np.uint8)), "differ in size"),
        ("panoptic_maps/train/0000/000000.png", _index_palette(), "grey PNG"),
    ],
    ids=["split", "size", "palette"],
)
def test_custom_data_that_would_be_misread(name, content, message, tmp_path, cli):
    source = write_tree(tmp_path, fixtures.custom_files() | {name: content})
    assert message in cli("prepare", "--dataset=custom", f"--source={source}", fails=True)


def test_custom_stills_class_maps_and_unlabelled_frames(tmp_path):
    image, classes, _ = fixtures.street_frame(0, 0)
    listing = json.dumps({"categories": [{"name": n, "isthing": "0"} for n in CITYSCAPES.names]})
    files = {
        "classes.json": listing.encode("utf-16"),
        "images/Thumbs.db": "",
        "images/a.JPG": fixtures.jpeg(image),
    }
    files |= {f"images/drive/{number}.png": png(image) for number in (1, 2, 10)}
    files |= {
        f"panoptic_maps/{name}.png": png(classes.astype(np.uint8)) for name in ("a", "drive/10")
    }
    still, drive = read("custom", write_tree(tmp_path / "images" / "mine", files), "train")
    assert [(f.name, bool(f.label)) for f in drive.frames] == [
        ("1", False),
        ("2", False),
        ("10", True),
    ]
    np.testing.assert_array_equal(still.frames[0].label().semantic, classes)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ('[{"name": "a"}]', "'isthing' is missing"),
        ('[{"name": "a", "isthing": "maybe"}]', "true or false"),
        ('[{"id": 1, "name": "a", "isthing": 0}]', "ids must be 0 to 0"),
        ('[{"name": "a", "isthing": 0}, {"name": "a ", "isthing": 1}]', "name of its own"),
        ('[{"name": "a", "isthing": 0, "color": "red"}]', "red, green, blue"),
        ('["a", "b"]', "not laid out"),
        ('[{"name": "a",}]', "not valid JSON"),
    ],
)
def test_bad_class_lists(classes, message, tmp_path):
    with pytest.raises(UserError, match=f"classes.json: .*{message}"):
        read("custom", write_tree(tmp_path, {"classes.json": classes}))
