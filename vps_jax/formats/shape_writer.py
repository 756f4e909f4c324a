"""What the writers of formats that draw shapes have in common."""

import collections
from typing import Literal

from vps_jax.errors import UserError
from vps_jax.formats.base import Destination, Writer, numbers_of
from vps_jax.formats.categories import BACKGROUND, find_class
from vps_jax.formats.pairing import by_sequence
from vps_jax.formats.regions import Segment, segments_of
from vps_jax.formats.spool import Spool
from vps_jax.structures import VOID, Panoptic, Size


class ShapeWriter(Writer):
    """Gives `draw` each frame's segments, without the background."""

    numbered: Literal["positions", "names"] = "positions"

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self.labels, self.spool = destination.labels, Spool()
        self.lengths: collections.Counter[str] = collections.Counter()  # Frames so far.
        self.sizes: dict[str, Size] = {}  # Of each sequence's first frame.
        self._undrawn = {
            find_class(self.labels, BACKGROUND),
            None if destination.is_truth else VOID,
        }
        self._numbers = {}
        for sequence, names in by_sequence(destination.frames).items():
            origins = [destination.origin(sequence, name) for name in names]
            numbers = numbers_of(names, origins, self.numbered)
            self._numbers[sequence] = dict(zip(names, numbers))

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        segments = segments_of(panoptic)
        size = segments[0].size
        self.sizes.setdefault(sequence, size)
        self.draw(sequence, frame, size, [x for x in segments if x.label not in self._undrawn])
        self.lengths[sequence] += 1

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        raise NotImplementedError

    def number(self, sequence: str, frame: str) -> int:
        """Of the frame that is being drawn."""
        return self._numbers.get(sequence, {}).get(frame, self.lengths[sequence])

    def image_name(self, sequence: str, frame: str) -> str:
        usual = sequence if self.is_still(sequence, frame) else f"{sequence}/{frame}"
        return self.destination.origin(sequence, frame).image or f"{usual}.jpg"

    def is_thing(self, segment: Segment) -> bool:
        return segment.label < len(self.labels) and self.labels.is_thing[segment.label]

    def check_one_size(self, sequence: str, size: Size) -> None:
        if size != self.sizes[sequence]:
            raise UserError(
                f"the frames of {sequence} differ in size, which this format can't hold."
            )
