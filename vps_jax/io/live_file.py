"""A file that keeps changing, and is whole at every moment."""

import os
import pathlib
import shutil
from collections.abc import Iterable, Sequence

Patch = tuple[int, bytes]  # An offset, and what to write there.


class LiveFile:
    """Changes are staged in a hidden twin, which `publish` then swaps with the file.

    A kill or a full disk can only spoil the twin. It catches up by repeating the last change, so a
    change costs time for its own size, not for the file's. After an error, only `close` may follow.
    """

    def __init__(self, path: pathlib.Path) -> None:
        self.path = path
        self._twin = path.with_name(f".{path.name}.twin")
        self._swapping = path.with_name(f".{path.name}.partial")
        self._lacking: Sequence[Patch] | None = ()  # What the twin lacks. None is everything.
        self._is_published = False

    def stage(self, *patches: Patch) -> None:
        """The file will end where the last patch does."""
        if self._lacking is None:
            shutil.copyfile(self.path, self._twin)
        with open(os.open(self._twin, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            for offset, content in (*(self._lacking or ()), *patches):
                file.seek(offset)
                file.write(content)
            file.truncate()
        self._lacking = patches

    def stage_whole(self, pieces: Iterable[bytes]) -> None:
        with self._twin.open("wb") as file:
            file.writelines(pieces)
        self._lacking = None

    def publish(self) -> None:
        if not self._is_published:
            self._twin.replace(self.path)
            self._is_published, self._lacking = True, None
            return
        try:
            self._swapping.hardlink_to(self.path)
        except OSError:  # Without hard links, as on exFAT, the name is free for a moment.
            self.path.replace(self._swapping)
        self._twin.replace(self.path)
        self._swapping.replace(self._twin)

    def close(self) -> None:
        self._twin.unlink(missing_ok=True)
