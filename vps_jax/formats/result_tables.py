"""The tables of a result folder: tracks.csv and objects.csv."""

import collections
import csv
import dataclasses
import io
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from vps_jax.display.boxes import object_boxes
from vps_jax.io.live_file import LiveFile
from vps_jax.structures import LabelSpace, Panoptic

Segment = Mapping[str, Any]  # As `describe_segments` gives it.

_TRACKS_HEADER = b"frame,track_id,class,class_name,score,area,x,y,width,height,time\r\n"
_OBJECTS_HEADER = (
    b"track_id,class,class_name,first_time,last_time,frames,mean_score,max_area,"
    b"first_frame,last_frame\r\n"
)


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _class_cells(labels: LabelSpace, label: int) -> tuple[int, str]:
    """Keeps a spreadsheet from running a class name as a formula."""
    name = labels.names[label]
    return label, f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


class TracksTable(LiveFile):
    """A row for each object in each frame."""

    def __init__(self, folder: pathlib.Path, labels: LabelSpace) -> None:
        super().__init__(folder / "tracks.csv")
        self._labels, self._size = labels, 0

    def stage_frame(
        self, frame: int, time: float | None, objects: Sequence[Segment], panoptic: Panoptic
    ) -> None:
        boxes, rows = object_boxes(panoptic), []
        for each in objects:
            label, track_id = each["category_id"], each["track_id"]
            size = each["score"], each["area"], *boxes[label, track_id]
            rows.append((frame, track_id, *_class_cells(self._labels, label), *size, time))
        content = (b"" if self._size else _TRACKS_HEADER) + _as_csv(rows)
        self.stage((self._size, content))
        self._size += len(content)


@dataclasses.dataclass(slots=True)
class _Track:
    first_frame: int
    first_time: float | None
    classes: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    score_sum: float = 0.0
    max_area: int = 0
    row: bytes = b""

    @property
    def label(self) -> int:
        return self.classes.most_common(1)[0][0]


class ObjectsTable(LiveFile):
    """A row for each track.

    Until `sort`, the rows go by when their tracks were last seen, so a frame changes only the end.
    """

    def __init__(self, folder: pathlib.Path, labels: LabelSpace) -> None:
        super().__init__(folder / "objects.csv")
        self._labels, self._size = labels, 0
        self._tracks: dict[int, _Track] = {}  # In the order of the rows.

    @property
    def classes(self) -> dict[int, int]:
        """By track id, the class that it had most often."""
        return {track_id: track.label for track_id, track in self._tracks.items()}

    def add(self, frame: int, time: float | None, objects: Sequence[Segment]) -> tuple[int, bytes]:
        """Returns the change to the file, for `stage`."""
        returning = {x["track_id"] for x in objects if x["track_id"] in self._tracks}
        end: dict[int, _Track] = {}
        while returning:
            track_id, end[track_id] = self._tracks.popitem()
            returning.discard(track_id)
        offset = self._size - sum(len(track.row) for track in end.values())
        end = dict(reversed(end.items()))
        for each in objects:
            track_id = each["track_id"]
            track = end[track_id] = end.pop(track_id) if track_id in end else _Track(frame, time)
            track.classes[each["category_id"]] += 1
            track.score_sum += each["score"]
            track.max_area = max(track.max_area, each["area"])
            frames = track.classes.total()
            start = track_id, *_class_cells(self._labels, track.label), track.first_time, time
            size = frames, round(track.score_sum / frames, 4), track.max_area
            track.row = _as_csv([(*start, *size, track.first_frame, frame)])
        self._tracks |= end
        content = (b"" if offset else _OBJECTS_HEADER) + b"".join(x.row for x in end.values())
        self._size = offset + len(content)
        return offset, content

    def sort(self) -> None:
        self.stage_whole([_OBJECTS_HEADER, *(self._tracks[x].row for x in sorted(self._tracks))])
        self.publish()
