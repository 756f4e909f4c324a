"""Holds a video's tracked results on disk, and gives them back as offline tracking settles them."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from vps_jax.errors import UserError
from vps_jax.io.clock import Cut
from vps_jax.io.images import decode_image, encode_image
from vps_jax.structures import VOID, Detection, Panoptic, find_runs
from vps_jax.tracking.memory import cuts
from vps_jax.tracking.offline import Survey, settle

_detect_cut = jax.jit(cuts.detect_cut)


def check_offline(tracker: str) -> None:
    if tracker == "none":
        raise UserError("offline tracking builds on a tracker's ids, so the tracker can't be none.")


class Hindsight:
    """For one video. Its memory grows with the tracks, and not with the frames."""

    def __init__(self, keeps_images: bool = False) -> None:
        """With `keeps_images`, the frames wait on disk too, as JPEG."""
        self._survey, self._keeps_images = Survey(), keeps_images
        self._scene: cuts.Scene | None = None
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, panoptic: Panoptic, image: np.ndarray | None, seconds: float) -> None:
        """`seconds` is the time since the last frame."""
        is_cut = self._is_cut(panoptic, image) or isinstance(seconds, Cut)
        self._survey.add(panoptic, seconds, is_cut)
        starts, lengths = find_runs(panoptic.slots)
        runs = panoptic.slots.ravel()[starts], lengths.astype(np.uint32)
        picture = encode_image(image, ".jpg") if self._keeps_images and image is not None else b""
        facts = np.array([*panoptic.slots.shape, seconds]), np.frombuffer(picture, np.uint8)
        for array in *facts, *runs, *panoptic[1:]:
            np.lib.format.write_array(self._file, array)

    def _is_cut(self, panoptic: Panoptic, image: np.ndarray | None) -> bool:
        """As the `memory` tracker finds it, from just the pixels that it would look at."""
        classes = panoptic.classes[cuts.sample(panoptic.slots)]
        table: Any = np.arange(VOID + 1, dtype=np.int32)
        pixels: Any = None if image is None else cuts.sample(image)
        small = Detection(Panoptic(classes, table, table, np.float32(table)), image=pixels)  # type: ignore[arg-type]
        self._scene, is_cut = _detect_cut(self._scene or cuts.empty(small), small)
        return bool(is_cut)

    def replay(self) -> Iterator[tuple[Panoptic, np.ndarray | None, float]]:
        """What was added, with the settled ids and classes. An image is None unless it was kept."""
        settled = settle(self._survey)
        self._file.seek(0)
        for _ in range(self._survey.frames):
            facts, picture, slots, lengths, *table = (
                np.lib.format.read_array(self._file) for _ in range(7)
            )
            panoptic = Panoptic(slots.repeat(lengths).reshape(facts[:2].astype(int)), *table)
            image = decode_image(picture.tobytes()) if picture.size else None
            yield settled.apply(panoptic), image, float(facts[2])

    def results(self) -> Iterator[Panoptic]:
        return (panoptic for panoptic, _, _ in self.replay())
