"""A video file's frames as image files, for data sets that ship videos in place of frames."""

import collections
import functools
import tempfile
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from vps_jax.errors import UserError
from vps_jax.io.files import File, FileTree
from vps_jax.io.images import encode_image
from vps_jax.io.video import Video

_BEHIND = 96  # Threads ask for frames a little out of order, so this many are kept.


class VideoFrames:
    """Decodes on demand. Frames that are asked for in order cost one pass over the video."""

    def __init__(self, tree: FileTree, file: File) -> None:
        self._file, path = file, file.path
        if not tree.is_on_disk(file):
            unpacked = tempfile.NamedTemporaryFile()  # noqa: SIM115
            weakref.finalize(self, unpacked.close)
            unpacked.write(file.read())
            unpacked.flush()
            path = unpacked.name
        try:
            self._video = Video(path)
            self._count = self._video.count_frames()
        except UserError as error:
            raise UserError(str(error).replace(path, file.path)) from None
        self._lock = threading.Lock()
        self._frames: Iterator[np.ndarray] = iter(())
        self._recent: collections.deque[bytes] = collections.deque(maxlen=_BEHIND)
        self._next = self._count + 1  # The frame that `_frames` gives next.

    def files(self) -> list[File]:
        """Each frame as a JPEG file. Its size is a guess: stills take about ten times the room."""
        size = 10 * self._file.size // max(1, self._count)
        return [
            File(
                f"{self._file.path}/{n:06}.jpg",
                functools.partial(self._read, n),
                size,
                self._file.stamp,
            )
            for n in range(self._count)
        ]

    def _read(self, number: int) -> bytes:
        with self._lock:
            if number < self._next - len(self._recent):
                self._frames, self._next = iter(self._video), 0
                self._recent.clear()
            while self._next <= number:
                if (frame := next(self._frames, None)) is None:
                    raise UserError(
                        f"only {self._next} of its {self._count} frames can be decoded."
                    )
                self._recent.append(encode_image(frame, ".jpg"))
                self._next += 1
            if self._next == self._count:  # Lets the decoder go.
                self._frames = iter(())
            return self._recent[number - self._next]
