import numpy as np

from tests.support.helpers import row
from vps_jax.structures import Detection
from vps_jax.tracking import TRACKERS


def test_clips_pass_ids_through_their_shared_frame():
    tracker = TRACKERS["clip"]
    first, second = row("c1 c1 c2 c2 p3"), row("c2 c2 c1 c1 c3")
    state, tracked = tracker.step(
        tracker.start(Detection(first), 5), Detection(first, previous_slots=first.slots)
    )
    assert tracked.instance.tolist() == [[5, 5, 6, 6, 7]]
    # This clip numbers the cars the other way round, and sees both move on by one pixel.
    moved = second._replace(slots=np.roll(second.slots, 1))
    _, tracked = tracker.step(state, Detection(moved, previous_slots=second.slots))
    assert tracked.instance.tolist() == [[8, 5, 5, 6, 6]]
