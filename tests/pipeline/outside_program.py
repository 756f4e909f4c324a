"""A TFDS user's program. Of vps_jax it has one import. Run it with a folder of downloads.

It leaves what it read in read.pickle, for the test to compare with what the fixtures drew.
"""

import pickle
import sys

import grain
import tensorflow_datasets as tfds

import vps_jax.pipeline.builders  # noqa: F401

builder = tfds.builder("cityscapes_vps")
assert not builder.is_prepared()
assert "kim2020vps" in builder.info.citation and "clips" in builder.info.description
assert builder.info.features["frames"]["semantic"].names[13] == "car"
builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=sys.argv[1]))
assert builder.is_prepared() and builder.info.splits["train"].num_examples == 2

clips = tfds.data_source("cityscapes_vps", split="train")
clips = grain.MapDataset.source(clips).map(lambda clip: list(clip["frames"]))
with open("read.pickle", "wb") as file:
    pickle.dump(list(clips), file)
