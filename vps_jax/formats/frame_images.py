"""Finds the image, or the frame of a video, that each label belongs to."""

import collections
import functools
import os
import posixpath
import re
from collections.abc import Iterable

from vps_jax.errors import UserError
from vps_jax.formats.base import Masks, Origin
from vps_jax.formats.pairing import Key, by_sequence, folder_and_name, frame_numbers, shared_ending
from vps_jax.formats.splits import split_of_path, take_split
from vps_jax.io.files import File, FileTree, natural_key, same_content, search_path
from vps_jax.io.images import IMAGE_SUFFIX

VIDEO_SUFFIX = r"\.(?:mp4|m4v|mov|mkv|avi|webm|mpe?g|wmv|ts)"
_NOT_FRAMES = re.compile(
    r"(?:^|/)(?:Segmentation(?:Class|Object)|Annotations|instances|panoptic_maps)/.*\.png$|overlay\.mp4$"
)

Frames = list[tuple[Key | None, File | None]]  # None is no label, and no image.


def _folder(file: File) -> str:
    return posixpath.dirname(search_path(file))


class Media:
    """The images and videos of a tree, apart from those that are `masks`' own files."""

    def __init__(self, tree: FileTree, masks: Masks) -> None:
        self._tree, self._masks = tree, masks
        self._sequences = by_sequence(masks.frames)
        self.frames_of = functools.cache(self._frames_of)
        self._by_key: dict[str, dict[Key | None, File | None]] = {}

    def _find(self, suffix: str) -> list[File]:
        labels = {origin.file.path for origin in self._masks.origins.values() if origin.file}
        files = self._tree.find(rf"(.+{suffix})").values()
        kept = (
            x
            for x in files
            if x.path not in labels and not _NOT_FRAMES.search(self._tree.inner_path(x))
        )
        return sorted(kept, key=lambda file: natural_key(file.path))

    @functools.cached_property
    def _images(self) -> dict[str | Key, list[File]]:
        """By folder's path, by stem, and by folder's name with stem."""
        index: dict[str | Key, list[File]] = collections.defaultdict(list)
        for file in self._find(IMAGE_SUFFIX):
            folder, stem = folder_and_name(search_path(file))
            for key in _folder(file), stem, (folder, stem):
                index[key].append(file)
        return dict(index)

    @functools.cached_property
    def _clips(self) -> dict[str, list[File]]:
        """Video files and each folder's first image: under "", and by each name in their paths."""
        firsts = [x[0] for key, x in self._images.items() if isinstance(key, str) and "/" in key]
        index = collections.defaultdict(list)
        for file in *firsts, *self._find(VIDEO_SUFFIX):
            for name in {"", *self._place(file).split("/")}:
                index[name].append(file)
        return dict(index)

    @staticmethod
    def _place(file: File) -> str:
        """A video's path without its suffix, or an image's folder."""
        is_video = re.search(f"{VIDEO_SUFFIX}$", file.path, re.IGNORECASE)
        return posixpath.splitext(search_path(file))[0] if is_video else _folder(file)

    def _closest(self, files: Iterable[File], key: Key, what: str) -> File | None:
        """By the folders that the labels name, then by split, then by nearness to the labels."""
        origin, (split, sequence) = self._masks.origins.get(key, Origin()), take_split(key[0])
        folder = posixpath.dirname(origin.image) or sequence
        near = search_path(origin.file) if origin.file else "/"

        def fit(file: File) -> tuple[int, ...]:
            place, own_split = (
                self._place(file),
                split_of_path(posixpath.dirname(self._tree.inner_path(file))),
            )
            return (
                not (split and own_split and split != own_split),
                shared_ending(place, folder),
                own_split == split,
                len(os.path.commonpath([near, place])),
                file.path.endswith(origin.image),
                place == _folder(file),  # Frames, before the video that they came from.
            )

        ranked = sorted(
            ((fit(file), file) for file in files), key=lambda pair: pair[0], reverse=True
        )
        for rank, other in ranked[1:]:
            if rank == ranked[0][0] and not same_content(ranked[0][1], other):
                raise UserError(
                    f"{ranked[0][1].path} and {other.path} could both be the {what} of "
                    f"{'/'.join(key)}. Remove one, or give a narrower path."
                )
        return ranked[0][1] if ranked and ranked[0][0][0] else None

    def _named_image(self, key: Key) -> File | None:
        image = self._masks.origins.get(key, Origin()).image
        folder, stem = folder_and_name(image or f"{'/'.join(key)}.png")
        alike = (
            self._images.get((folder, key[1]))
            or self._images.get(key[1])
            or self._images.get(stem, [])
        )
        return alike[0] if len(alike) == 1 else self._closest(alike, key, "image")

    def _clip(self, sequence: str) -> list[File]:
        """The frames of the folder or video that is named after the sequence, or the only one."""
        key = sequence, self._sequences[sequence][0]
        alike = self._clips.get(posixpath.basename(sequence), [])
        labels = self._masks.origins.get(key, Origin()).file
        sharing = self._sharing[labels.path if labels else None]
        if not alike and (
            len(self._sequences) == 1 or (self._masks.numbered == "positions" and sharing == 1)
        ):
            alike = self._clips.get("", [])
        if (first := self._closest(alike, key, "video")) is None:
            return []
        if self._place(first) == _folder(first):
            return self._images[_folder(first)]
        from vps_jax.io.video_frames import VideoFrames  # FFmpeg takes a while to load.

        return VideoFrames(self._tree, first).files()

    @functools.cached_property
    def _sharing(self) -> collections.Counter[str | None]:
        """How many sequences each label file has."""
        firsts = (
            self._masks.origins.get((x, names[0]), Origin()).file
            for x, names in self._sequences.items()
        )
        return collections.Counter(file.path if file else None for file in firsts)

    def _frames_of(self, sequence: str) -> Frames:
        """In order of time: labelled frames with their images, and unlabelled images between."""
        keys = [(sequence, frame) for frame in self._sequences[sequence]]
        images = {} if self._masks.numbered else {key: self._named_image(key) for key in keys}
        if any(images.values()):
            return self._with_neighbours(sequence, images)
        clip = self._clip(sequence)
        is_video = bool(clip) and self.is_video_frame(clip[0])
        if not self._masks.numbered and not is_video:
            return [(key, None) for key in keys]
        names = [folder_and_name(file.path)[1] for file in clip]
        numbers = frame_numbers(names, [None] * len(names), self._masks.numbered)
        waiting = dict(zip(self._numbers(keys, is_video), keys))
        frames: Frames = [(waiting.pop(number, None), file) for number, file in zip(numbers, clip)]
        return frames + [(key, None) for key in waiting.values()]

    def _with_neighbours(self, sequence: str, images: dict[Key, File | None]) -> Frames:
        """A folder's other images belong to the video, unless it holds other videos too."""
        key_of = {file.path: key for key, file in images.items() if file}
        folders = {_folder(file) for file in images.values() if file}
        is_named = posixpath.basename(min(folders)) == posixpath.basename(sequence)
        is_own = len(folders) == 1 and (is_named or self._sharing.total() == len(self._sharing))
        if not is_own or len(key_of) < len(images) or sequence in self._masks.untracked:
            return list(images.items())
        stems = {frame for _, frame in images}
        return [
            (key_of.get(file.path), file)
            for file in self._images[min(folders)]
            if file.path in key_of or folder_and_name(file.path)[1] not in stems
        ]

    def _numbers(self, keys: list[Key], is_video: bool) -> list[int]:
        """Of labelled frames: as their images are named, or else their places in a video file."""
        names, positions = (
            [key[1] for key in keys],
            [self._masks.origins.get(key, Origin()).position for key in keys],
        )
        if self._masks.numbered and not is_video:
            return list(map(int, names))
        if all(re.fullmatch(r"frame_\d+", name) for name in names) or None in positions:
            return frame_numbers(names, positions, "names")
        return [position or 0 for position in positions]

    def is_video_frame(self, image: File) -> bool:
        return _folder(image) not in self._images

    def image_of(self, key: Key) -> File | None:
        if key[0] not in self._by_key:
            self._by_key[key[0]] = dict(self.frames_of(key[0]))
        return self._by_key[key[0]].get(key)
