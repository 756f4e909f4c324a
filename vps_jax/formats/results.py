"""Writes what `predict` finds, a frame at a time, so that memory stays flat."""

import contextlib
import csv
import json
import pathlib
import shutil
import tempfile
from typing import Any

from vps_jax.errors import choose
from vps_jax.formats import label_files
from vps_jax.structures import LabelSpace, Panoptic

ENCODERS = {"coco": label_files.encode_rgb_ids, "step": label_files.encode_step}
_COLUMNS = "frame", "track_id", "class", "class_name", "score", "area", "x", "y", "width", "height"


def coco_categories(labels: LabelSpace) -> list[dict[str, Any]]:
    return [
        {"id": index, "name": name, "isthing": int(thing), "color": color}
        for index, (name, thing, color) in enumerate(
            zip(labels.names, labels.is_thing, labels.colors)
        )
    ]


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a class name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


class ResultWriter:
    """panoptic/NNNNNN.png, panoptic.json and tracks.csv. `close` leaves all three valid."""

    def __init__(self, folder: pathlib.Path, labels: LabelSpace, label_format: str) -> None:
        self._encode = choose("format", label_format, ENCODERS)
        self._labels = labels
        self._folder = folder / "panoptic"
        self._folder.mkdir(parents=True)
        self.count = 0
        with contextlib.ExitStack() as files:
            self._json = files.enter_context((folder / "panoptic.json").open("w", encoding="utf-8"))
            self._images = files.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            tracks = (folder / "tracks.csv").open("w", newline="", encoding="utf-8")
            self._tracks = csv.writer(files.enter_context(tracks))
            self._files = files.pop_all()
        self._tracks.writerow(_COLUMNS)
        header = {"info": {"format": label_format}, "categories": coco_categories(labels)}
        self._json.write(json.dumps(header)[:-1] + ', "annotations": [')

    def write(self, panoptic: Panoptic, image_name: str | None = None) -> None:
        index, name = self.count, f"{self.count:06}.png"
        segments = label_files.describe_segments(panoptic, range(len(self._labels)))
        (self._folder / name).write_bytes(self._encode(panoptic))
        height, width = panoptic.slots.shape
        image = {"id": index, "file_name": image_name or name, "height": height, "width": width}
        annotation = {"image_id": index, "file_name": name, "segments_info": segments}
        for file, entry in (self._json, annotation), (self._images, image):
            file.write((",\n" if index else "\n") + json.dumps(entry))
        for segment in segments:
            if segment["track_id"]:
                category = segment["category_id"]
                kind = (category, _as_text(self._labels.names[category]))
                size = (segment["score"], segment["area"], *segment["bbox"])
                self._tracks.writerow((index, segment["track_id"], *kind, *size))
        self.count += 1

    def close(self) -> None:
        with self._files:
            self._json.write('\n], "images": [')
            self._images.seek(0)
            shutil.copyfileobj(self._images, self._json)
            self._json.write("\n]}\n")
