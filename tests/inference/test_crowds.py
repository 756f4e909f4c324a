"""A model's limit on objects grows with the scene."""

import dataclasses

import numpy as np

from tests.support.fixtures import street_frame
from vps_jax.inference.predictor import Predictor
from vps_jax.models.deeplab import image_model
from vps_jax.weights.model_files import load_model


def with_limit(saved, limit):
    postprocess = dataclasses.replace(saved.settings.postprocess, max_centers=limit)
    return saved._replace(settings=dataclasses.replace(saved.settings, postprocess=postprocess))


def instances(saved, tracker, grows):
    frames = [street_frame(0, time, (64, 128))[0] for time in range(2)]
    return [x.instance for _, x in Predictor(saved, tracker, grows=grows).stream(frames)]


def test_a_full_model_grows_and_finds_what_a_larger_one_does(model, monkeypatch):
    monkeypatch.setattr(image_model, "_CENTER_LIMITS", (32,))
    saved = load_model(model)
    small, expected = with_limit(saved, 2), instances(saved, "memory", grows=False)
    assert expected[0].max() > 2
    np.testing.assert_array_equal(instances(small, "memory", grows=True), expected)


def test_the_last_limit_is_reported_once(model, monkeypatch, caplog):
    monkeypatch.setattr(image_model, "_CENTER_LIMITS", ())
    found = instances(with_limit(load_model(model), 2), "memory", grows=True)
    assert found[0].max() <= 2 and caplog.text.count("may have missed some") == 1
