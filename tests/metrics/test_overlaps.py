import collections
import subprocess
import sys

import numpy as np
import pytest

from vps_jax import VOID, Panoptic
from vps_jax.metrics.base import VOID_KEY, count_overlaps, overlaps_of_runs, segment_keys


@pytest.mark.parametrize("segments", [3, 200, 600])
def test_overlaps_equal_a_count_of_pixels(segments):
    rng = np.random.default_rng(segments)
    ids, coverage = rng.integers(segments, size=(2, 40, 50)), rng.integers(1, 4, (40, 50), np.uint8)
    frames = [Panoptic.from_maps(np.zeros_like(x), x) for x in ids]
    expected = collections.defaultdict(lambda: np.zeros(2))
    for true_id, track_id, cameras in zip(*(x.ravel().tolist() for x in (*ids, coverage))):
        expected[true_id, track_id] += 1, 1 / cameras
    table = [[*pair, *areas] for pair, areas in sorted(expected.items())]
    np.testing.assert_allclose(np.transpose(count_overlaps(*frames, coverage)), table)


def test_runs_may_be_empty_and_in_any_order():
    keys = segment_keys(np.array([VOID, 3]), np.array([9, 7]))
    overlaps = overlaps_of_runs(*np.array([[1, 0, 0, 1], [1, 1, 0, 1], [2, 0, 5, 4]]), keys, keys)
    assert overlaps.truth.tolist() == overlaps.prediction.tolist() == [VOID_KEY, 3 << 32 | 7]
    assert overlaps.area.tolist() == overlaps.weighted.tolist() == [5, 6]


def test_the_metrics_wait_for_neither_jax_nor_scipy():
    code = "import sys, vps_jax.metrics; print({'jax', 'scipy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
