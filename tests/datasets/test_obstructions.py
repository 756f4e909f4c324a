import numpy as np

from vps_jax.datasets.base import Source
from vps_jax.datasets.synthetic import SYNTHETIC


def frames(**more):
    scenes = {"height": 32, "val_scenes": 6, "val_frames": 10, **more}
    return [x for scene in SYNTHETIC.read(Source(scenes=scenes), "val") for x in scene.frames]


def test_obstructions_hide_parts_of_some_frames_and_keep_their_labels():
    spoiled = hiding = 0
    for clean, frame in zip(frames(), frames(obstructed=0.5), strict=True):
        image, hidden = frame.read_image(), frame.hidden()
        assert np.array_equal(frame.label().slots, clean.label().slots)
        assert not clean.hidden().any() and hidden.mean() < 0.6
        spoiled += not np.array_equal(image, clean.read_image())
        if hidden.any():
            hiding += 1
            assert image[hidden].std(0).max() < 8  # Nothing of the scene is left there.
    assert 20 < spoiled < 40 and 10 < hiding < spoiled
