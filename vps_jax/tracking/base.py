"""What every tracker is: a jitted step with fixed shapes that rewrites a frame's track ids."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int32, Integer

from vps_jax.ops.overlap import overlap_table, table_iou
from vps_jax.structures import Detection, Panoptic


class TrackerState(NamedTuple):
    next_id: Int32[Array, ""]  # No id is given twice.
    memory: Any  # The tracker's own.


class Tracker(NamedTuple):
    # An empty memory for detections shaped like the given one.
    empty_memory: Callable[[Detection], Any]
    step: Callable[[TrackerState, Detection], tuple[TrackerState, Panoptic[Array]]]
    needs: str = ""  # A field of Detection that not every model fills.

    def start(self, like: Detection, next_id: Integer[ArrayLike, ""] = 1) -> TrackerState:
        return TrackerState(jnp.asarray(next_id, jnp.int32), self.empty_memory(like))


def last_frame(like: Detection) -> Panoptic[Array]:
    """The empty memory of trackers that remember one frame."""
    return jax.tree.map(jnp.zeros_like, like.panoptic)


def instance_iou(
    previous: Panoptic[Array], current: Panoptic[Array]
) -> Float[Array, "previous current"]:
    """IoUs between instances of the same class, and 0 for any other pair of slots."""
    shape = (len(previous.classes), len(current.classes))
    iou = table_iou(overlap_table(previous.slots, current.slots, shape))
    instances = (previous.track_ids[:, None] != 0) & (current.track_ids != 0)
    return iou * (instances & (previous.classes[:, None] == current.classes))


def assign_ids(
    panoptic: Panoptic[Array], inherited: Integer[Array, "S"], next_id: Integer[Array, ""]
) -> tuple[Panoptic[Array], Integer[Array, ""]]:
    """Gives each instance its inherited id or, where that is 0, a new one."""
    is_instance = panoptic.track_ids != 0
    born = is_instance & (inherited == 0)
    ids = jnp.where(born, next_id + jnp.cumsum(born) - 1, inherited * is_instance)
    return panoptic._replace(track_ids=ids), next_id + born.sum()


def grown[T](state: T, larger: T) -> T:
    """A state's values at the start of each array of a `larger` empty one."""

    def place(values: Any, empty: Any) -> Any:
        whole = np.array(empty)
        whole[tuple(map(slice, np.shape(values)))] = values
        return whole

    return jax.tree.map(place, state, larger)


class Tracking:
    """Runs a tracker over one video, whose tables of slots may grow.

    A change of size is a cut: tracks end, and ids count on.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._state = TrackerState(jnp.int32(1), None)
        self._size: Any = None
        self.slots = 0  # The most that a frame's table has had.

    def step(self, detection: Detection, is_cut: bool = False) -> Panoptic[Array]:
        size, slots = detection.panoptic.slots.shape, len(detection.panoptic.classes)
        is_cut |= size != self._size
        if is_cut or slots > self.slots:
            state = self._tracker.start(detection, self._state.next_id)
            self._state = jax.device_put(state if is_cut else grown(self._state, state))
            self._size, self.slots = size, slots
        self._state, tracked = self._tracker.step(self._state, detection)
        return tracked
