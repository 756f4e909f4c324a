"""Checks and counts what a data set holds while it is prepared, and keeps frames to look at."""

import collections
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from vps_jax.datasets.base import FrameSequence
from vps_jax.display import overlays
from vps_jax.display.tables import as_text
from vps_jax.errors import UserError
from vps_jax.io.images import encode_image
from vps_jax.structures import VOID, LabelSpace, Panoptic

_PICTURES_PER_SPLIT = 8


class Census:
    """Sees every frame once, from any thread."""

    def __init__(self, labels: LabelSpace, splits: Mapping[str, list[FrameSequence]]) -> None:
        self._labels = labels
        self._sizes: dict[tuple[str, str], tuple[tuple[int, ...], str]] = {}
        self._lock = threading.Lock()
        self._pictures: dict[tuple[str, str, str], np.ndarray | None] = {}
        self.counts: dict[str, dict[str, Any]] = {}
        for split, sequences in splits.items():
            labelled = [(split, s.name, f.name) for s in sequences for f in s.frames if f.label]
            self._pictures |= dict.fromkeys(
                labelled[:: -(-len(labelled) // _PICTURES_PER_SPLIT) or 1]
            )
            self.counts[split] = {
                "sequences": len(sequences),
                "frames": sum(len(sequence.frames) for sequence in sequences),
                "labelled frames": len(labelled),
                "segments": collections.Counter(),
                "objects": collections.Counter(),  # The segments that have an id.
            }

    def add(
        self, split: str, sequence: str, frame: str, image: np.ndarray, label: Panoptic | None
    ) -> None:
        size, first = self._sizes.setdefault((split, sequence), (image.shape, frame))
        if size != image.shape:
            raise UserError(
                f"frames {first} and {frame} of {split}/{sequence} differ in size. "
                "A sequence must be one video; give stills as sequences of their own."
            )
        if label is None:
            return
        if (split, sequence, frame) in self._pictures:
            picture = overlays.overlay_at_width(image, label, self._labels, 400)
            self._pictures[split, sequence, frame] = picture
        names = [self._labels.names[index] for index in label.classes if index != VOID]
        objects = [self._labels.names[index] for index in label.classes[label.track_ids != 0]]
        with self._lock:
            self.counts[split]["segments"].update(names)
            self.counts[split]["objects"].update(objects)

    def contact_sheet(self) -> bytes:
        """A JPEG of labels over frames from each split."""
        pictures = [picture for picture in self._pictures.values() if picture is not None]
        return encode_image(overlays.tile(pictures or [np.zeros((1, 1, 3))], columns=4), ".jpg")


def count_table(counts: Mapping[str, Mapping[str, Any]], labels: LabelSpace) -> str:
    """A table with a column for each split: its size, then its segments of each class."""
    sizes = ("sequences", "frames", "labelled frames")
    rows = [[key, *(str(split[key]) for split in counts.values())] for key in sizes]
    for name in labels.names:
        rows.append(
            [f"{name} segments", *(str(c["segments"].get(name, 0)) for c in counts.values())]
        )
    return as_text([["", *counts], *rows])
