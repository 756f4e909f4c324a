import numpy as np

from tests.support.helpers import LABELS
from vps_jax import VOID
from vps_jax.models.queries.postprocess import postprocess

ROAD, CAR, NOTHING = 0, 3, 5


def test_filling_void_keeps_a_thing_with_a_low_score():
    """From left to right: a sure road, a sure car, a doubtful car and a doubtful road."""
    chances = np.full((4, 6), 1e-6, "f4")
    chances[range(4), [ROAD, CAR, CAR, ROAD]] = 0.95, 0.9, 0.4, 0.3
    chances[:, NOTHING] = 1 - chances.sum(1)
    masks = (20 * np.eye(4, dtype="f4") - 10).repeat(2, 1)[:, None, None].repeat(2, 2)
    bare, filled = (
        postprocess(np.log(chances), masks, LABELS, np.array([8, 32]), fill)
        for fill in (False, True)
    )
    assert bare.classes[bare.slots[0, 0, 4::8]].tolist() == [ROAD, CAR, VOID, VOID]
    slots = filled.slots[0, 0, 4::8]
    assert filled.classes[slots].tolist() == [ROAD, CAR, CAR, ROAD]
    assert filled.track_ids[slots].tolist() == [0, 1, 2, 0]
    np.testing.assert_allclose(filled.scores[slots[1:3]], [0.9, 0.4], atol=1e-4)
    assert (filled.classes[filled.slots] != VOID).all()
