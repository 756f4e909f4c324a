"""The folder that `predict` writes for one video.

It holds the masks in any format as one sequence, whose frames have their images' names or else
numbers from 000000. Beside them, panoptic.json names that format and lists the classes, the input's
frames and their segments; tracks.csv and objects.csv are tables of the objects. Each further format
has a folder of its own name.

Until it is closed, panoptic.json's `info` says `unfinished`. Many formats can't be read before
then, so for those the masks are also kept as `coco` PNGs, in spare_masks/.
"""

import contextlib
import glob
import pathlib
import shutil
from collections.abc import Collection, Sequence
from typing import Any

from vps_jax.formats import get_format, step
from vps_jax.formats.base import Destination, Origin, Writer
from vps_jax.formats.frame_files import FrameFileWriter
from vps_jax.formats.pairing import folder_and_name
from vps_jax.formats.result_listing import Listing
from vps_jax.formats.result_tables import ObjectsTable, TracksTable
from vps_jax.formats.segment_ids import describe_segments, encode_rgb_ids
from vps_jax.io.files import is_stray
from vps_jax.io.live_file import LiveFile
from vps_jax.structures import LabelSpace, Panoptic

PARTS = ("masks", "tracks", "objects")  # The masks come with panoptic.json.
SPARE_MASKS = "spare_masks"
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


def frame_name(index: int) -> str:
    return f"{index:06}"


def sequence_name(label_format: str, video: str) -> str:
    return video if label_format in _NAMED_FORMATS else SEQUENCE


def _frame_names(image_names: Sequence[str]) -> list[str]:
    """The images' own, unless two would share one, as 1.jpg and 1.png do."""
    names = [folder_and_name(name)[1] for name in image_names]
    usable = len({name.casefold() for name in names}) == len(names) and not any(
        map(is_stray, names)
    )
    return names if usable else [frame_name(index) for index in range(len(names))]


class ResultWriter:
    """Writes a result folder a frame at a time, in memory that grows only with the tracks.

    The folder can be read at any moment, even if `write` fails or `close` never comes.
    """

    def __init__(
        self,
        folder: pathlib.Path,
        labels: LabelSpace,
        formats: Sequence[str],
        image_names: Sequence[str] = (),
        name: str = SEQUENCE,
        parts: Collection[str] = PARTS,
    ) -> None:
        """`name` is the video's. `image_names` are those of its frames, if they are files."""
        self._folder, self._labels, self._image_names = folder, labels, image_names
        self._names, self._parts = _frame_names(image_names), parts
        main, *others = sorted(dict.fromkeys(formats), key=lambda x: get_format(x).read is None)
        self._segment_ids = None
        self._writers: list[tuple[str, Writer]] = []
        self._info = {"format": main, "video": name, "other_formats": others}
        unfinished: dict[str, Any] = {"unfinished": True}
        self._frames_folder: pathlib.Path | None = None  # With the masks that are read meanwhile.
        if "masks" in parts:
            sequence = sequence_name(main, name)
            self._writers = [(sequence, self._open(main, folder, sequence, is_main=True))]
            self._writers += [(name, self._open(other, folder / other, name)) for other in others]
            if type(self._writers[0][1]) is FrameFileWriter:
                self._frames_folder = folder / sequence
                self._segment_ids = step.color_codes if get_format(main) is step.STEP else None
            elif get_format(main).read:
                spare = self._open("coco", folder / SPARE_MASKS, SEQUENCE, is_main=True)
                self._writers.append((SEQUENCE, spare))
                self._frames_folder = folder / SPARE_MASKS / SEQUENCE
                unfinished[SPARE_MASKS] = True
        self._has_spare = SPARE_MASKS in unfinished
        self._listing = Listing(folder, labels, self._info | unfinished)
        self._tracks, self._objects = TracksTable(folder, labels), ObjectsTable(folder, labels)
        files = zip(PARTS, (self._listing, self._tracks, self._objects))
        self._files: list[LiveFile] = [file for part, file in files if part in parts]
        self._has_failed = False
        self.count = 0
        if parts:
            folder.mkdir(parents=True, exist_ok=True)

    @property
    def track_classes(self) -> dict[int, int]:
        """The class of each track so far, by its id."""
        return self._objects.classes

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

    def write(self, panoptic: Panoptic, time: float | None = None) -> None:
        """`time` is the frame's, in seconds. After an error, only `close` may follow."""
        frame = self._names[self.count] if self._names else frame_name(self.count)
        try:
            self._stage(frame, panoptic, None if time is None else round(time, 6))
        except BaseException:
            self._has_failed = True
            if self._frames_folder:
                for path in self._frames_folder.glob(f"{glob.escape(frame)}.*"):
                    if path.stem == frame:
                        path.unlink()
            raise
        for file in self._files:  # All that could fill the disk is done, so these agree.
            file.publish()
        self.count += 1

    def _stage(self, frame: str, panoptic: Panoptic, time: float | None) -> None:
        index = self.count
        segments = describe_segments(panoptic, range(len(self._labels)), self._segment_ids)
        objects = [segment for segment in segments if segment["track_id"]]
        for sequence, writer in self._writers:
            writer.write(sequence, frame, panoptic)
        if "masks" in self._parts:
            height, width = panoptic.slots.shape
            image_name = self._image_names[index] if self._image_names else f"{frame}.png"
            image = {"id": index, "file_name": image_name, "height": height, "width": width}
            self._listing.stage_frame(
                image if time is None else image | {"time": time},
                {"image_id": index, "file_name": f"{frame}.png", "segments_info": segments},
            )
        if "tracks" in self._parts:
            self._tracks.stage_frame(index, time, objects, panoptic)
        change = self._objects.add(index, time, objects)
        if "objects" in self._parts:
            self._objects.stage(change)

    def close(self) -> None:
        """After a failed `write`, the formats may disagree, so the folder stays unfinished."""
        with contextlib.ExitStack() as twins:
            for file in self._files:
                file.close()  # On a full disk, this makes room for the rest.
                twins.callback(file.close)
            if not self.count:
                return
            if self._has_failed:
                for _, writer in self._writers:
                    with contextlib.suppress(OSError):
                        writer.finish()
                return
            if "objects" in self._parts:
                self._objects.sort()
            for _, writer in self._writers:
                writer.finish()
            if "masks" in self._parts:
                self._listing.finish(self._info)
        if self._has_spare:
            shutil.rmtree(self._folder / SPARE_MASKS / SEQUENCE)
            with contextlib.suppress(OSError):
                (self._folder / SPARE_MASKS).rmdir()
