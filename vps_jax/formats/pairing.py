"""Decides which frame a prediction's file belongs to."""

import collections
import itertools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from vps_jax.errors import UserError, name_some
from vps_jax.formats.splits import split_named
from vps_jax.io.files import File, natural_key, same_content

Key = tuple[str, str]  # Sequence and frame.


def folder_and_name(path: str) -> Key:
    """The innermost folder, and the file's name without its suffix or Cityscapes' ending."""
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder), name.removesuffix("_leftImg8bit")


def shortest_name(sequence: str, frame: str) -> str:
    """SEQUENCE/FRAME, or FRAME alone if it begins with its sequence's name and needs no folder."""
    return frame if f"{frame}_".startswith(f"{sequence}_") else f"{sequence}/{frame}"


def is_still(sequence: str, frame: str) -> bool:
    return posixpath.basename(sequence) == frame


def in_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: (natural_key(key[0]), key[0], natural_key(key[1])))


def keys_of_files(paths: Iterable[str], clip_in_name: bool) -> list[Key]:
    """The frames that these files stand for, in order, for when there is no truth to go by.

    A folder is a sequence. With `clip_in_name`, the start of a file's name says its sequence.
    """
    keys = {(posixpath.dirname(path), folder_and_name(path)[1]) for path in paths}
    if clip_in_name:
        keys = {(name.partition("_")[0] if "_" in name else folder, name) for folder, name in keys}
    return in_order(keys)


def shared_ending(first: str, second: str) -> int:
    """How many folders two paths have in common, counted from their ends."""
    pairs = zip(reversed(first.split("/")), reversed(second.split("/")))
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def frame_numbers(
    names: Sequence[str], positions: Sequence[int | None], numbered: str
) -> list[int]:
    """What a format without names calls each frame of a sequence; see `Masks.numbered`.

    Where the names don't give the numbers, positions do. CVAT's own names always give them.
    """
    pattern = r"frame_0*(\d{1,6})" if numbered == "positions" else r"(?:frame_)?0*(\d{1,6})"
    numbers = [int(match[1]) for name in names if (match := re.fullmatch(pattern, name))]
    if len(set(numbers)) == len(names):
        return numbers
    return [index if position is None else position for index, position in enumerate(positions)]


def by_sequence(keys: Iterable[Key]) -> dict[str, list[str]]:
    frames = collections.defaultdict(list)
    for sequence, frame in keys:
        frames[sequence].append(frame)
    return dict(frames)


class Pairing:
    """Finds the frame that a file's folder and stem name."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys = list(keys)
        self._exact = set(keys)
        self._by_name = collections.defaultdict(list)
        self._by_folder = collections.defaultdict(list)
        for key in keys:
            self._by_folder[posixpath.basename(key[0]), key[1]].append(key)
            if shortest_name(*key) == key[1] or is_still(*key):
                self._by_name[key[1]].append(key)

    def frame_of(self, path: str) -> Key | None:
        """CVAT's frame_000007 is also 000007, as labels without their images call it."""
        if key := self._frame_named(path):
            return key
        match = re.fullmatch(r"(.*/)?(frame_)?(\d{6}\.\w+)", path)
        return match and self._frame_named(match.expand(r"\1\3" if match[2] else r"\1frame_\3"))

    def _frame_named(self, path: str) -> Key | None:
        """Of the frames in folders of one name, that whose outer folders fit best too."""
        folder, name = folder_and_name(path)
        if (key := (posixpath.dirname(path), name)) in self._exact:
            return key
        keys = self._by_folder.get((folder, name)) or self._by_name.get(name, [])
        if len(keys) < 2:
            return next(iter(keys), None)
        path = path.replace(".zip/", "/")
        own = posixpath.dirname(path) + ("" if (folder, name) in self._by_folder else f"/{name}")
        outer = {split_named(part) or part for part in own.split("/")}
        fits = [(shared_ending(own, key[0]), key[0].partition("/")[0] in outer) for key in keys]
        return keys[fits.index(max(fits))] if fits.count(max(fits)) == 1 else None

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
            if (key := self.frame_of(path)) is None:
                extra.append(path)
                continue
            first_path, first = paired.setdefault(key, (path, item))
            if isinstance(first, File) and isinstance(item, File):
                if first is not item and not same_content(first, item):
                    raise UserError(
                        f"{first.path} and {item.path} are both {what}s of {'/'.join(key)}."
                    )
            elif first_path != path:
                raise UserError(f"{first_path} and {path} are both {what}s of {'/'.join(key)}.")
        return {key: item for key, (_, item) in paired.items()}, extra
