import numpy as np

from tests.support.helpers import row
from vps_jax.structures import Detection, Panoptic
from vps_jax.tracking import TRACKERS, mutual


def inherited(previous, current):
    current = row(current)
    return np.asarray(mutual.associate(row(previous), current))[current.slots][0].tolist()


def test_only_mutual_best_matches_inherit():
    assert inherited("c5 c5 c5 c5 c5", "c1 c1 c1 c2 c2") == [5, 5, 5, 0, 0]
    assert inherited("c5 c5 c6 c6 c6", "c1 c1 c1 c1 c1") == [6] * 5


def test_a_match_needs_the_class_and_more_than_the_threshold():
    assert inherited("c5 c5", "p1 p1") == [0, 0]
    assert inherited("c5 R R R", "c1 c1 c1 c1") == [0] * 4
    assert inherited("c5 R R", "c1 c1 c1") == [5] * 3
    assert inherited("R R", "R R") == [0, 0]


def jumping_car(time):
    """Moves by its own width in every frame."""
    slots = np.ones((8, 64), np.uint8)
    slots[2:6, 8 * time % 64 :][:, :8] = 2
    panoptic = Panoptic(slots, np.int32([255, 0, 3]), np.int32([0, 0, 1]), np.ones(3, np.float32))
    return Detection(panoptic, flow=np.broadcast_to(np.float32([0, -8]), (2, 16, 2)))


def ids_of(name, frames):
    tracker = TRACKERS[name]
    state = tracker.start(jumping_car(0))
    for time in range(frames):
        state, tracked = tracker.step(state, jumping_car(time))
        yield int(tracked.track_ids[2])


def test_flow_carries_an_id_where_overlap_does_not():
    assert list(ids_of("flow", 5)) == [1] * 5
    assert list(ids_of("iou", 5)) == [1, 2, 3, 4, 5]


def test_2000_births_compile_once_and_repeat_no_id():
    mutual.step.clear_cache()
    assert len(set(ids_of("iou", 2000))) == 2000
    assert mutual.step._cache_size() <= 2  # One program, reached with JAX or with NumPy slots.
