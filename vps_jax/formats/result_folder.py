"""The folder that `predict` writes for one video.

It holds the masks in any format, as the sequence `panoptic` with frames numbered from 000000.
Beside them, panoptic.json names that format and lists the classes, the input's frames and their
segments, and tracks.csv has a row for each object in each frame.
"""

import csv
import io
import json
import pathlib
import shutil
from collections.abc import Sequence

from vps_jax.formats import get_format
from vps_jax.formats.base import Destination, Writer
from vps_jax.formats.categories import coco_categories
from vps_jax.formats.frame_files import FrameFileWriter
from vps_jax.formats.segment_ids import (
    describe_segments,
    encode_rgb_ids,
)
from vps_jax.structures import LabelSpace, Panoptic

SEQUENCE = "panoptic"
_COLUMNS = "frame", "track_id", "class", "class_name", "score", "area", "x", "y", "width", "height"


def frame_name(index: int) -> str:
    return f"{index:06}"


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a class name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


class ResultWriter:
    """Writes a result folder a frame at a time, so that memory stays flat.

    `close` leaves every file valid for the frames that were written.
    """

    def __init__(self, folder: pathlib.Path, labels: LabelSpace, label_format: str) -> None:
        destination = Destination(folder, labels)
        if label_format == "coco":  # panoptic.json is this format's own listing.
            self._masks: Writer = FrameFileWriter(destination, ".png", encode_rgb_ids)
        else:
            self._masks = get_format(label_format).writer(destination)
        self._labels = labels
        self._listing, self._tracks = folder / "panoptic.json", folder / "tracks.csv"
        self._images = folder / ".images"  # They follow the annotations, so they wait here.
        self.count = 0
        folder.mkdir(parents=True, exist_ok=True)
        header = {"info": {"format": label_format}, "categories": coco_categories(labels)}
        _append(self._listing, json.dumps(header)[:-1] + ', "annotations": [')
        _append(self._images, '\n], "images": [')
        _append(self._tracks, _as_csv([_COLUMNS]))

    def write(self, panoptic: Panoptic, image_name: str | None = None) -> None:
        index, name = self.count, f"{frame_name(self.count)}.png"
        segments = describe_segments(panoptic, range(len(self._labels)))
        self._masks.write(SEQUENCE, frame_name(index), panoptic)
        height, width = panoptic.slots.shape
        image = {"id": index, "file_name": image_name or name, "height": height, "width": width}
        annotation = {"image_id": index, "file_name": name, "segments_info": segments}
        for path, entry in (self._listing, annotation), (self._images, image):
            _append(path, (",\n" if index else "\n") + json.dumps(entry))
        rows = []
        for segment in segments:
            if segment["track_id"]:
                category = segment["category_id"]
                kind = (category, _as_text(self._labels.names[category]))
                size = (segment["score"], segment["area"], *segment["bbox"])
                rows.append((index, segment["track_id"], *kind, *size))
        _append(self._tracks, _as_csv(rows))
        self.count += 1

    def close(self) -> None:
        with self._images.open("rb") as images, self._listing.open("ab") as listing:
            shutil.copyfileobj(images, listing)
            listing.write(b"\n]}\n")
        self._images.unlink()
        self._masks.finish()


def _append(path: pathlib.Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode())


def _as_csv(rows: Sequence[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
