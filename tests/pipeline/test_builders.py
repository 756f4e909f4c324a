"""The TFDS builders, used as TFDS's users use any other."""

import io
import os
import pathlib
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from tests.support import fixtures
from tests.support.helpers import png, step_pixels, write_tree, write_zip
from vps_jax import VOID, UserError
from vps_jax.datasets import DATASETS
from vps_jax.datasets.base import Source
from vps_jax.pipeline import builders, prepared

ROOT = pathlib.Path(__file__).parents[2]
# Ends the process at the first use of the network or of TensorFlow, and otherwise runs a program.
GUARD = """
import os, runpy, sys
def watch(event, args):
    network = event in ("socket.connect", "socket.getaddrinfo")
    if network or event == "import" and args[0] in ("tensorflow", "gcsfs"):
        print(event, args[:2], file=sys.stderr, flush=True)
        os._exit(1)
sys.addaudithook(watch)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_program(program, *words, folder):
    paths = os.pathsep.join(map(str, (folder, ROOT)))
    environment = os.environ | {"TFDS_DATA_DIR": str(folder / "tfds"), "PYTHONPATH": paths}
    command = [sys.executable, "-c", GUARD, program, *words]
    subprocess.run(command, cwd=folder, env=environment, check=True)


def manual(folder, **options):
    return {"download_config": tfds.download.DownloadConfig(manual_dir=folder, **options)}


def step_source(folder, category):
    """KITTI-STEP, whose first val frame is all of one class."""
    label = png(step_pixels(np.full((32, 64), category), np.zeros((32, 64), int)))
    return write_tree(folder, fixtures.step_files() | {"panoptic_maps/val/0002/000000.png": label})


def first_class(sequences):
    return sequences[0]["frames"][0]["semantic"].max()


@pytest.fixture(scope="module")
def kitti(cli, tmp_path_factory):
    """A builder over what the `prepare` command built."""
    folder = tmp_path_factory.mktemp("kitti")
    source = step_source(folder / "source", 1)
    cli("prepare", "--dataset=kitti_step", f"--source={source}", f"--data_dir={folder}/tfds")
    return tfds.builder("kitti_step", data_dir=folder / "tfds")


def test_an_outside_program_prepares_and_reads_cityscapes_vps(tmp_path):
    fixtures.cityscapes_zips(tmp_path / "downloads")
    run_program(ROOT / "tests/pipeline/outside_program.py", "downloads", folder=tmp_path)
    clips = pickle.loads((tmp_path / "read.pickle").read_bytes())
    assert [len(clip) for clip in clips] == [30, 30]
    for clip, start in zip(clips, (0, 15)):  # The second clip shares 15 images with the first.
        for position, frame in enumerate(clip):
            image, classes, _ = fixtures.street_frame(0, start + position)
            np.testing.assert_array_equal(frame["image"], image)
            assert frame["labelled"] == frame["scored"] == (position % 5 == 4)
            classes = classes if frame["labelled"] else np.full_like(classes, VOID)
            np.testing.assert_array_equal(frame["semantic"][..., 0], classes)
            things = (classes >= 11) & (classes != VOID)
            np.testing.assert_array_equal(frame["instance"][..., 0] != 0, things)

    # Training finds that copy.
    copy = prepared.open_prepared(DATASETS["cityscapes_vps"], Source(), f"{tmp_path}/tfds")
    assert [copy.path] == [file.parent for file in tmp_path.rglob("dataset_info.json")]


def test_plug_ins_get_builders_through_the_file_in_data(tmp_path):
    files = {
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": "[vps_jax.datasets]\nyard = mine:YARD\n"
        "mnist = mine:MNIST\nbroken = mine:MISSING\nNot-a.name = mine:YARD\n",
        "mine.py": "from vps_jax.datasets import DATASETS\n"
        "YARD, MNIST = (DATASETS['kitti_step']._replace(name=n) for n in ('yard', 'mnist'))\n",
        "program.py": "import sys, tensorflow_datasets as tfds, data.builders\n"
        "assert 'mine' not in sys.modules\n"
        "assert tfds.builder_cls('mnist').__module__.startswith('tensorflow_datasets')\n"
        "assert tfds.builder_cls('vps_jax_mnist') in data.builders.BUILDERS\n"
        "assert tfds.data_source('yard', split='val')[0]['frames'][2]['labelled']\n",
    }
    step_source(write_tree(tmp_path, files) / "tfds/downloads/manual", 1)
    run_program("program.py", folder=tmp_path)


@pytest.mark.parametrize("name", DATASETS.built_in)
def test_a_builder_describes_itself_before_there_is_data(name, tmp_path):
    builder = tfds.builder(f"vps_jax_{name}", data_dir=tmp_path)
    assert issubclass(tfds.builder_cls(name), builders.SequenceBuilder) == (name != "cityscapes")
    info = builder.info
    assert info.description == DATASETS[name].description and "frames" in repr(info)
    assert info.citation.startswith("@") == (name not in ("custom", "synthetic"))
    assert bool(builder.MANUAL_DOWNLOAD_INSTRUCTIONS) == (name != "synthetic")
    leaves = [entry for entry in info.features.catalog_documentation() if entry.tensor_info]
    assert leaves and all(entry.description for entry in leaves)
    classes_are_downloaded = name in ("custom", "vipseg", "coco_panoptic")
    assert (info.features["frames"]["semantic"].num_classes is None) == classes_are_downloaded
    assert not list(tmp_path.iterdir())


def check_example(feature, value):
    if isinstance(feature, tfds.features.Dataset):
        for item in value:
            check_example(feature.feature, item)
    elif isinstance(feature, tfds.features.FeaturesDict):
        assert value.keys() == feature.keys()
        for key in value:
            check_example(feature[key], value[key])
    elif isinstance(feature, tfds.features.Sequence):
        for row in zip(*value.values(), strict=True):
            check_example(feature.feature, dict(zip(value, row)))
    elif isinstance(feature, tfds.features.Text):
        assert isinstance(value, bytes)
    else:
        assert np.asarray(value).dtype == feature.np_dtype
        tfds.core.utils.assert_shape_match(np.shape(value), feature.shape)


@pytest.mark.parametrize("name", [*fixtures.FILES, "synthetic"])
def test_examples_are_what_the_features_declare(name, tmp_path):
    scenes = {"height": 32, "cameras": 2, "train_scenes": 0, "val_scenes": 1, "val_frames": 2}
    builder = tfds.builder(f"vps_jax_{name}", data_dir=tmp_path / "tfds", scenes=scenes)
    download = name in fixtures.FILES and write_zip(tmp_path / "all.zip", fixtures.FILES[name]())
    builder.download_and_prepare(**manual(download or None))
    sequences, features = builder.as_data_source("val"), builder.info.features
    assert len(sequences) == builder.info.splits["val"].num_examples
    check_example(features, sequences[0])
    frame, names = sequences[0]["frames"][-1], features["frames"]["segments"]["label"].names
    assert names == features["frames"]["semantic"].names == [*builder.info.metadata["names"]]
    pairs = set(zip(frame["semantic"].flat, frame["instance"].flat)) - {(VOID, 0)}
    assert pairs == set(zip(frame["segments"]["label"], frame["segments"]["track_id"]))
    assert (frame["coverage"].max() == 2) == (name == "synthetic")


def test_images_decode_as_they_do_for_training(tmp_path):
    pixels = fixtures.street_frame(0, 0)[0]
    exif = Image.Exif()
    exif[0x0112] = 6  # A phone held upright.
    Image.fromarray(np.rot90(pixels)).save(turned := io.BytesIO(), "PNG", exif=exif)
    Image.fromarray(pixels * 0).save(black := io.BytesIO(), "BMP")  # It ends in zero bytes.
    images = {
        "000003.png": turned.getvalue(),
        "000004.png": png(np.dstack([pixels, pixels[..., 0]])),
        "000005.bmp": black.getvalue(),
    }
    files = fixtures.custom_files() | {f"images/val/0002/{k}": v for k, v in images.items()}
    builder = tfds.builder("custom", data_dir=tmp_path / "tfds")
    builder.download_and_prepare(**manual(write_tree(tmp_path / "source", files)))
    frames = builder.as_data_source("val")[0]["frames"][3:]
    np.testing.assert_array_equal([f["image"] for f in frames], [pixels, pixels, pixels * 0])
    assert builder.info.features["frames"]["semantic"].names[13] == "=café"


def test_splits_are_chosen_as_in_tfds(kitti):
    def names(sequences):
        return [int(sequence["name"]) for sequence in sequences]

    assert kitti.is_prepared()
    assert {k: names(v) for k, v in kitti.as_data_source().items()} == {"train": [0, 1], "val": [2]}
    specs = ["train[1:]", "val+train[:50%]", "all", *tfds.even_splits("train", 2)]
    assert [*map(names, kitti.as_data_source(specs))] == [[1], [2, 0], [0, 1, 2], [0], [1]]
    assert kitti.info.splits["train[:1]"].num_examples == 1
    assert names(kitti.as_data_source("train").__getitems__([1, 0])) == [1, 0]
    by_version = tfds.data_source("kitti_step:2.*.*", data_dir=kitti.data_dir_root, download=False)
    assert names(by_version["val"]) == [2]


def test_builders_sources_and_examples_can_go_to_worker_processes(kitti):
    def sent(thing):
        return pickle.loads(pickle.dumps(thing))

    sequences = sent(sent(kitti).as_data_source("val"))
    assert first_class([sent(sequences[0])]) == 1
    assert repr(sequences) == repr(kitti.as_data_source("val"))


def test_decoding_can_be_skipped(kitti):
    decoders = {"frames": {"image": tfds.decode.SkipDecoding()}}
    frame = kitti.as_data_source("val", decoders=decoders)[0]["frames"][0]
    assert frame["image"] == fixtures.step_files()["images/val/0002/000000.png"]


def test_what_cannot_be_done_says_what_can(kitti, tmp_path):
    with pytest.raises(UserError, match="has no test split"):
        kitti.as_data_source("test")
    with pytest.raises(UserError, match="only the image"):
        kitti.as_data_source("val", decoders={"name": tfds.decode.SkipDecoding()})
    with pytest.raises(NotImplementedError, match=r"Use tfds\.data_source"):
        tfds.load("kitti_step", data_dir=kitti.data_dir_root)
    with pytest.raises(UserError, match="stored as array_record"):
        kitti.download_and_prepare(file_format="tfrecord")
    with pytest.raises(UserError, match="always whole"):
        kitti.download_and_prepare(**manual(None, max_examples_per_split=1))
    with pytest.raises(UserError, match="typo is missing or empty"):
        kitti.download_and_prepare(**manual(tmp_path / "typo"))
    with pytest.raises(UserError, match=r"gtFine_trainvaltest\.zip.*manual_dir"):
        tfds.data_source("cityscapes_vps", data_dir=tmp_path)


def test_an_edited_or_another_source_never_meets_an_old_copy(tmp_path):
    def val(**options):
        return tfds.data_source("kitti_step", split="val", data_dir=tmp_path / "tfds", **options)

    builder = tfds.builder("kitti_step", data_dir=tmp_path / "tfds")
    builder.download_and_prepare(**manual(step_source(tmp_path / "a", 1)))
    write_tree(tmp_path / "a", {"notes.txt": "A file that no reader wants is no edit."})
    assert first_class(val(download=False)) == 1
    step_source(tmp_path / "a", 2)
    assert not builder.is_prepared()
    with pytest.raises(UserError, match="its source has changed"):
        val(download=False)
    assert first_class(val()) == 2

    other = manual(step_source(tmp_path / "b", 3))
    assert first_class(val(download_and_prepare_kwargs=other)) == 3
    assert first_class(builder.as_data_source("val")) == 2
    shutil.rmtree(tmp_path / "b")
    assert first_class(val()) == first_class(val(download_and_prepare_kwargs=other)) == 3


def test_a_download_mode_builds_a_damaged_copy_again(tmp_path):
    builder = tfds.builder("kitti_step", data_dir=tmp_path / "tfds")
    builder.download_and_prepare(**manual(step_source(tmp_path / "source", 1)))
    next(builder.data_path.glob("*val.array_record*")).write_bytes(b"damaged")
    mode = tfds.GenerateMode.REUSE_CACHE_IF_EXISTS
    builder.download_and_prepare(**manual(None, download_mode=mode))
    assert first_class(builder.as_data_source("val")) == 1
