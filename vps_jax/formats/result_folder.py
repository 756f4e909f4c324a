"""The folder that `predict` writes for one video.

It holds the masks in any format as one sequence, whose frames have their images' names or else
numbers from 000000. Beside them, panoptic.json names that format and lists the classes, the input's
frames and their segments, and tracks.csv has a row for each object in each frame. Each further
format has a folder of its own name.
"""

import csv
import io
import json
import pathlib
import shutil
from collections.abc import Sequence

from vps_jax.formats import get_format, step
from vps_jax.formats.base import Destination, Origin, Writer
from vps_jax.formats.categories import coco_categories
from vps_jax.formats.frame_files import FrameFileWriter
from vps_jax.formats.pairing import folder_and_name
from vps_jax.formats.segment_ids import (
    describe_segments,
    encode_rgb_ids,
)
from vps_jax.io.files import is_stray
from vps_jax.structures import LabelSpace, Panoptic

SEQUENCE = "panoptic"
# The tools that read these go by a sequence's name, so there it is the video's.
_NAMED_FORMATS = {
    "coco_instances",
    "cvat",
    "cvat_video",
    "indexed",
    "mot",
    "mots_png",
    "mots_txt",
    "scalabel",
    "ytvis",
}
_COLUMNS = "frame", "track_id", "class", "class_name", "score", "area", "x", "y", "width", "height"


def frame_name(index: int) -> str:
    return f"{index:06}"


def sequence_name(label_format: str, video: str) -> str:
    return video if label_format in _NAMED_FORMATS else SEQUENCE


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a class name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _frame_names(image_names: Sequence[str]) -> list[str]:
    """The images' own, unless two would share one, as 1.jpg and 1.png do."""
    names = [folder_and_name(name)[1] for name in image_names]
    usable = len({name.casefold() for name in names}) == len(names) and not any(
        map(is_stray, names)
    )
    return names if usable else [frame_name(index) for index in range(len(names))]


class ResultWriter:
    """Writes a result folder a frame at a time, so that memory stays flat.

    `close` leaves every file valid for the frames that were written.
    """

    def __init__(
        self,
        folder: pathlib.Path,
        labels: LabelSpace,
        formats: Sequence[str],
        image_names: Sequence[str] = (),
        name: str = SEQUENCE,
    ) -> None:
        """`name` is the video's. `image_names` are those of its frames, if they are files."""
        self._labels, self._image_names = labels, image_names
        self._names = _frame_names(image_names)
        main, *others = sorted(dict.fromkeys(formats), key=lambda x: get_format(x).read is None)
        sequence = sequence_name(main, name)
        self._writers = [(sequence, self._open(main, folder, sequence, is_main=True))]
        self._writers += [(name, self._open(other, folder / other, name)) for other in others]
        self._segment_ids = step.color_codes if get_format(main) is step.STEP else None
        self._listing, self._tracks = folder / "panoptic.json", folder / "tracks.csv"
        self._images = folder / ".images"  # They follow the annotations, so they wait here.
        self.count = 0
        folder.mkdir(parents=True, exist_ok=True)
        info = {"format": main, "video": name, "other_formats": others}
        header = {"info": info, "categories": coco_categories(labels)}
        _append(self._listing, json.dumps(header)[:-1] + ', "annotations": [')
        _append(self._images, '\n], "images": [')
        _append(self._tracks, _as_csv([_COLUMNS]))

    def _open(
        self, name: str, folder: pathlib.Path, sequence: str, is_main: bool = False
    ) -> Writer:
        keys = [(sequence, frame) for frame in self._names]
        origins = {
            key: Origin(image, n)
            for n, (key, image) in enumerate(zip(keys, self._image_names))
            if folder_and_name(image)[1] == key[1]
        }
        destination = Destination(folder, self._labels, frames=keys, origins=origins)
        if is_main and name == "coco":  # panoptic.json is this format's own listing.
            return FrameFileWriter(destination, ".png", encode_rgb_ids)
        return get_format(name).writer(destination)

    def write(self, panoptic: Panoptic) -> None:
        index = self.count
        frame = self._names[index] if self._names else frame_name(index)
        segments = describe_segments(panoptic, range(len(self._labels)), self._segment_ids)
        for sequence, writer in self._writers:
            writer.write(sequence, frame, panoptic)
        height, width = panoptic.slots.shape
        image_name = self._image_names[index] if self._image_names else f"{frame}.png"
        image = {"id": index, "file_name": image_name, "height": height, "width": width}
        annotation = {"image_id": index, "file_name": f"{frame}.png", "segments_info": segments}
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
        for _, writer in self._writers:
            writer.finish()


def _append(path: pathlib.Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode())


def _as_csv(rows: Sequence[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()
