"""A result folder's panoptic.json, which is valid JSON after every frame."""

import itertools
import json
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

from vps_jax.formats.categories import coco_categories
from vps_jax.io.live_file import LiveFile
from vps_jax.structures import LabelSpace

_MIDDLE, _END = b'\n], "annotations": [', b"\n]}\n"
_CHUNK = 1 << 16


class Listing(LiveFile):
    """Two lists grow. The images fill blank room, which doubles when it runs out.

    The annotations come after that room, and grow at the file's end.
    """

    def __init__(self, folder: pathlib.Path, labels: LabelSpace, info: Mapping[str, Any]) -> None:
        super().__init__(folder / "panoptic.json")
        self._categories = coco_categories(labels)
        self._head = self._head_with(info)
        self._images = self._room = self._annotations = 0  # In bytes. The room includes the images.

    def _head_with(self, info: Mapping[str, Any]) -> bytes:
        header = json.dumps({"info": info, "categories": self._categories})
        return f'{header[:-1]}, "images": ['.encode()

    @property
    def _annotations_start(self) -> int:
        return len(self._head) + self._room + len(_MIDDLE)

    def _read(self, start: int, size: int) -> Iterator[bytes]:
        if size:
            with self.path.open("rb") as file:
                file.seek(start)
                yield from (file.read(min(_CHUNK, left)) for left in range(size, 0, -_CHUNK))

    def _stage_anew(self, head: bytes, room: int, image: bytes, annotation: bytes) -> None:
        blanks = range(room - self._images - len(image), 0, -_CHUNK)
        pieces = itertools.chain(
            [head],
            self._read(len(self._head), self._images),
            [image],
            (b" " * min(_CHUNK, left) for left in blanks),
            [_MIDDLE],
            self._read(self._annotations_start, self._annotations),
            [annotation, _END],
        )
        self.stage_whole(pieces)
        self._head, self._room = head, room

    def stage_frame(self, image: Mapping[str, Any], annotation: Mapping[str, Any]) -> None:
        comma = ",\n" if self._images else "\n"
        first, second = ((comma + json.dumps(entry)).encode() for entry in (image, annotation))
        if (needed := self._images + len(first)) > self._room:
            self._stage_anew(self._head, 2 * needed, first, second)
        else:
            self.stage(
                (len(self._head) + self._images, first),
                (self._annotations_start + self._annotations, second + _END),
            )
        self._images += len(first)
        self._annotations += len(second)

    def finish(self, info: Mapping[str, Any]) -> None:
        """Takes out the blank room, and gives the listing its final `info`."""
        self._stage_anew(self._head_with(info), self._images, b"", b"")
        self.publish()
