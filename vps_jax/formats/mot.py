"""MOTChallenge's boxes, which are only written. Frames and pixels count from 1."""

import re

from vps_jax.formats.base import Format, Holds, MaskSource
from vps_jax.formats.regions import Segment
from vps_jax.formats.shape_writer import ShapeWriter
from vps_jax.io.text import table_rows
from vps_jax.structures import Size


class MotWriter(ShapeWriter):
    """SEQUENCE.txt has results for a scorer. SEQUENCE/gt/ has them with classes, for a tool."""

    def draw(self, sequence: str, frame: str, size: Size, segments: list[Segment]) -> None:
        things = [x for x, thing in enumerate(self.labels.is_thing) if thing]
        if not self.lengths[sequence]:
            names = "".join(f"{self.labels.names[label]}\n" for label in things)
            self.save(f"{sequence}/gt/labels.txt", names)
        position = self.destination.origin(sequence, frame).position
        time = 1 + (self.lengths[sequence] if position is None else position)
        with (
            self.path_of(f"{sequence}.txt").open("a", newline="") as results,
            self.path_of(f"{sequence}/gt/gt.txt").open("a", newline="") as labels,
        ):
            for segment in segments:
                if self.is_thing(segment) and segment.track_id:
                    left, top, *extent = segment.box()
                    start = time, segment.track_id, left + 1, top + 1, *extent
                    print(*start, segment.score, -1, -1, -1, sep=",", file=results)
                    print(*start, 1, things.index(segment.label) + 1, 1, sep=",", file=labels)


def _recognise(source: MaskSource) -> bool:
    """So that such files are refused for what they are. Masks beside them come first."""
    if source.find(r"(.+)\.png") and not source.find(r"(.+)/gt/gt\.txt"):
        return False
    starts = (
        file.decode(lambda x: table_rows(x[:4096])[:1]) for file in source.find_listings(r"\.txt")
    )
    return any(
        len(row) in (9, 10) and re.fullmatch(r"\d+", row[0]) for rows in starts for row in rows
    )


MOT = Format(
    None,
    MotWriter,
    _recognise,
    holds=Holds(stuff=False, void=False, crowds=False, scores=True, shared_ids=False, names=False),
)
