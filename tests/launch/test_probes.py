import numpy as np

import vps_jax
from launch import probes
from vps_jax.datasets.base import Source
from vps_jax.datasets.synthetic import SYNTHETIC


def test_another_past_changes_the_logits_and_leaves_the_flow(model):
    predictor, size = vps_jax.load(model), (64, 128)
    ours, other = (x.frames[:2] for x in SYNTHETIC.read(Source("", predictor.saved.scenes), "val"))
    own = [found for _, found in probes._stream(predictor, ours, size)]
    swapped = [found for _, found in probes._with_other_past(predictor, ours, other, size)]
    assert np.array_equal(own[0].logits, swapped[0].logits)
    assert not np.array_equal(own[1].logits, swapped[1].logits)
    assert np.array_equal(own[1].flow, swapped[1].flow)


def test_each_condition_is_scored(model, capsys):
    scores = probes.probe_run(str(model))
    assert scores[probes.OWN_PAST]["frames"] == scores[probes.OTHER_PAST]["frames"] > 0
    assert scores[probes.OWN_PAST]["miou"] == scores["`iou` tracker: no flow"]["miou"]
    assert probes.main([str(model)]) == 0 and "without appearance" in capsys.readouterr().out


def test_a_missing_run_is_named(tmp_path, capsys):
    assert probes.main([str(tmp_path)]) == 1 and "no model.safetensors" in capsys.readouterr().err
