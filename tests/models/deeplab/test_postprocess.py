import numpy as np
import pytest
from scipy import ndimage

from tests.models.deeplab.helpers import enlarge, targets_of
from tests.support.helpers import LABELS
from vps_jax import VOID, Panoptic
from vps_jax.models.deeplab.postprocess import find_centers, postprocess


def plain_postprocess(logits, heatmap, offsets, max_centers, stuff_area):
    semantic, heat, offsets = enlarge(logits).argmax(-1), enlarge(heatmap)[..., 0], enlarge(offsets)
    peaks = np.argwhere((heat > 0.1) & (heat == ndimage.maximum_filter(heat, 7)))
    centers = peaks[np.argsort(-heat[*peaks.T])][:max_centers]
    pointed = np.moveaxis(np.indices(heat.shape), 0, -1) + offsets
    groups = 1 + np.linalg.norm(pointed[:, :, None] - centers, axis=-1).argmin(-1)
    groups *= LABELS.thing_table[semantic]
    for group in np.unique(groups[groups > 0]):
        semantic[groups == group] = np.bincount(semantic[groups == group]).argmax()
    for label in range(3):
        if (semantic == label).sum() < stuff_area:
            semantic[semantic == label] = VOID
    return semantic, np.searchsorted(np.unique(groups), groups)


@pytest.mark.parametrize(("seed", "max_centers"), [(0, 200), (1, 200), (2, 200), (3, 19)])
def test_postprocess_matches_the_plain_form(seed, max_centers):
    rng = np.random.default_rng(seed)
    logits, heatmap, offsets = (rng.normal(size=(24, 32, n)).astype(np.float32) for n in (5, 1, 2))
    heatmap[[0, -1]] = heatmap[:, [0, -1]] = 0  # Enlarging makes peaks at the border tie.
    logits[..., 2] -= 1
    heads = (logits, heatmap, 5 * offsets)
    ours, _ = postprocess(*heads, LABELS, max_centers=max_centers, stuff_area=1000)
    semantic, instance = plain_postprocess(*heads, max_centers, 1000)
    assert (semantic == VOID).any() and instance.max() > 16
    assert (ours.semantic == semantic).mean() > 0.9995 < (ours.instance == instance).mean()


def test_votes_find_large_and_small_objects_from_offsets_that_fall_short():
    semantic, instance = np.zeros((2, 96, 192), int)
    instance[8:88, 8:120], instance[40:52, 120:132], instance[40:52, 132:144] = 1, 2, 3
    instance[80:84, 180:184] = 4  # Too few votes.
    semantic[instance > 0] = 3
    exact = targets_of(Panoptic.from_maps(semantic, instance)).offsets * (instance > 0)
    offsets = 0.5 * np.moveaxis(exact, 0, -1).reshape(24, 4, 48, 4, 2).mean((1, 3))
    heads = (np.eye(5)[semantic[::4, ::4]], np.zeros((24, 48, 1)), offsets)
    found, centers = postprocess(*heads, LABELS, by_votes=True, nms_window=15)
    assert centers.found == 3
    ids = [np.bincount(found.instance[instance == number]) for number in (1, 2, 3)]
    assert len({x.argmax() for x in ids}) == 3 and all(x.max() > 0.85 * x.sum() for x in ids)


def test_a_flat_peak_is_one_centre():
    heatmap = np.zeros((16, 16), np.float32)
    heatmap[7:9, 7:9] = 0.9
    assert (find_centers(heatmap, 0.1, 7, 5)[1] > 0).sum() == 1


@pytest.mark.parametrize(("fill_void", "expected"), [(False, VOID), (True, 1)])
def test_things_without_a_centre(fill_void, expected):
    logits = np.broadcast_to(np.float32([0, 1, 0, 2, 0]), (8, 8, 5))
    heads = (logits, np.zeros((8, 8, 1)), np.zeros((8, 8, 2)))
    semantic = postprocess(*heads, LABELS, np.array([30, 20]), fill_void=fill_void)[0].semantic
    assert (semantic[:30, :20] == expected).all()
    assert (semantic[30:] == VOID).all() and (semantic[:, 20:] == VOID).all()
