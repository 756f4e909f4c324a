"""Decides which frame a prediction's file belongs to."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from vps_jax.errors import UserError, name_some
from vps_jax.io.files import natural_key

Key = tuple[str, str]  # Sequence and frame.


def folder_and_name(path: str) -> Key:
    """The innermost folder, and the file's name without its suffix or Cityscapes' ending."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder), name.removesuffix("_leftImg8bit")


def shortest_name(sequence: str, frame: str) -> str:
    """SEQUENCE/FRAME, or FRAME alone if it begins with its sequence's name and needs no folder."""
    return frame if f"{frame}_".startswith(f"{sequence}_") else f"{sequence}/{frame}"


def keys_of_files(paths: Iterable[str], clip_in_name: bool) -> list[Key]:
    """The frames that these files stand for, in order, for when there is no truth to go by.

    A folder is a sequence. With `clip_in_name`, the start of a file's name says its sequence.
    """
    keys = {folder_and_name(path) for path in paths}
    if clip_in_name:
        keys = {(name.partition("_")[0] if "_" in name else folder, name) for folder, name in keys}
    return sorted(keys, key=lambda key: (natural_key(key[0]), key[0], natural_key(key[1])))


class Pairing:
    """Finds the frame that a file's folder and stem name."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys = list(keys)
        self._by_name = {key[1]: key for key in keys if shortest_name(*key) == key[1]}
        self._by_folder = {(posixpath.basename(key[0]), key[1]): key for key in keys}

    def pair[T](
        self, items: Iterable[tuple[str, T]], what: str, spare: Mapping[Key, T] | None = None
    ) -> dict[Key, T]:
        """Items by frame, from their paths. Every frame must have exactly one, or else a spare."""
        paired, extra = self.match(items, what)
        return self._all_frames({**(spare or {}), **paired}, extra, what)

    def complete[T](self, items: Mapping[Key, T], what: str) -> dict[Key, T]:
        """The items in the frames' order. Every frame must have one, and every item a frame."""
        extra = sorted("/".join(key) for key in items.keys() - set(self.keys))
        return self._all_frames(items, extra, what)

    def _all_frames[T](self, paired: Mapping[Key, T], extra: list[str], what: str) -> dict[Key, T]:
        missing = ["/".join(dict.fromkeys(key)) for key in self.keys if key not in paired]
        faults = [f"No {what} for {name_some(missing, 3)}."] if missing else []
        faults += [f"No labelled frame for the {what} {name_some(extra, 3)}."] if extra else []
        if faults:
            raise UserError(" ".join(faults))
        return {key: paired[key] for key in self.keys}

    def match[T](self, items: Iterable[tuple[str, T]], what: str) -> tuple[dict[Key, T], list[str]]:
        """The items that have a frame, and the paths of the others."""
        paired: dict[Key, tuple[str, T]] = {}
        extra = []
        for path, item in items:
            folder, name = folder_and_name(path)
            key = self._by_folder.get((folder, name)) or self._by_name.get(name)
            if key is None:
                extra.append(path)
            elif paired.setdefault(key, (path, item))[0] != path:
                raise UserError(f"{paired[key][0]} and {path} are both {what}s of {'/'.join(key)}.")
        return {key: item for key, (_, item) in paired.items()}, extra
