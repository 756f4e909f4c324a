"""Finds the image, or the frame of a video, that each label belongs to."""

import collections
import functools
import os
import posixpath
import re
from collections.abc import Iterable

from vps_jax.errors import UserError
from vps_jax.formats.base import Masks, Origin, numbers_of
from vps_jax.formats.pairing import Key, by_sequence, folder_and_name, frame_numbers, shared_ending
from vps_jax.formats.splits import split_named, split_of_path, take_split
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
        self._names = {posixpath.basename(sequence) for sequence in self._sequences}
        self._last_folders: dict[Key, str] = {}  # By sequence, and the folder that labels name.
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
        """By folder's path, by stem, and by folder's path or name with stem."""
        index: dict[str | Key, list[File]] = collections.defaultdict(list)
        for file in self._find(IMAGE_SUFFIX):
            folder, stem = folder_and_name(search_path(file))
            for key in _folder(file), stem, (folder, stem), (_folder(file), stem):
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
        named_split = split_of_path(posixpath.dirname(origin.image))
        near = search_path(origin.file) if origin.file else "/"

        def fit(file: File) -> tuple[int, ...]:
            place = self._place(file)
            own_split = split_of_path(posixpath.dirname(self._tree.inner_path(file)))
            return (
                # A folder that the labels spell out may be another split's.
                not (split and own_split and split != own_split) or own_split == named_split,
                shared_ending(place, folder),
                own_split == split,
                len(os.path.commonpath([near, place])),
                shared_ending(place, posixpath.dirname(near)),  # As DAVIS's 480p/VIDEO.
                own_split != "test",  # KITTI's testing/ has training/'s names.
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
        image = self._masks.origins.get(key, Origin()).image or f"{'/'.join(key)}.png"
        (folder, stem), group = folder_and_name(image), (key[0], posixpath.dirname(image))
        # Many exports may have a file of this name, so the last frame's folder is tried first.
        alike = (
            self._images.get((self._last_folders.get(group, "/"), key[1]))
            or self._images.get((folder, key[1]))
            or self._elsewhere(key, self._images.get(key[1]) or self._images.get(stem, []))
        )
        if found := alike[0] if len(alike) == 1 else self._closest(alike, key, "image"):
            self._last_folders[group] = _folder(found)
        return found

    def _elsewhere(self, key: Key, images: list[File]) -> list[File]:
        """Of images that only have the frame's name, those that are no other video's."""
        folders = [posixpath.basename(_folder(image)) for image in images]
        own = posixpath.basename(key[0])
        return [
            image
            for image, folder in zip(images, folders)
            if folder == own or folder not in self._names or split_named(folder)
        ]

    def _clip(self, sequence: str) -> tuple[list[File], bool]:
        """The frames of the folder or video that is named after the sequence, or the only one.

        Also whether other sequences have frames among them, as in a CVAT project's export.
        """
        key = sequence, self._sequences[sequence][0]
        alike, is_shared = self._clips.get(posixpath.basename(sequence), []), False
        if not alike and (len(self._sequences) == 1 or self._masks.numbered == "positions"):
            labels = self._masks.origins.get(key, Origin()).file
            is_shared = self._sharing[labels.path if labels else None] > 1
            alike = [
                file
                for file in self._clips.get("", [])
                if posixpath.basename(self._place(file)) not in self._names
                and (not is_shared or re.search(r"/frame_\d+\.\w+$", file.path))
            ]
        if (first := self._closest(alike, key, "video")) is None:
            return [], False
        if self._place(first) == _folder(first):
            return self._images[_folder(first)], is_shared
        from vps_jax.io.video_frames import VideoFrames  # FFmpeg takes a while to load.

        return VideoFrames(self._tree, first).files(), False

    @functools.cached_property
    def _sharing(self) -> collections.Counter[str | None]:
        """How many sequences each label file has."""
        firsts = (
            self._masks.origins.get((x, names[0]), Origin()).file
            for x, names in self._sequences.items()
        )
        return collections.Counter(file.path if file else None for file in firsts)

    @functools.cached_property
    def _sequences_in(self) -> collections.Counter[str]:
        """How many sequences start in each folder of images."""
        firsts = (self._named_image((x, names[0])) for x, names in self._sequences.items())
        return collections.Counter(map(_folder, filter(None, firsts)))

    def _frames_of(self, sequence: str) -> Frames:
        """In order of time: labelled frames with their images, and unlabelled images between."""
        keys = [(sequence, frame) for frame in self._sequences[sequence]]
        images = {} if self._masks.numbered else {key: self._named_image(key) for key in keys}
        if any(images.values()):
            return self._with_neighbours(sequence, images)
        clip, is_shared = self._clip(sequence)
        if clip and self.is_video_frame(clip[0]):
            numbers, wanted = list(range(len(clip))), self._places_in_video(keys, clip)
        elif self._masks.numbered:
            names = [folder_and_name(file.path)[1] for file in clip]
            numbers = frame_numbers(names, [None] * len(names), self._masks.numbered)
            offset = self._masks.origins[keys[0]].offset if is_shared else 0
            wanted = [int(frame) + offset for _, frame in keys]
        else:
            return [(key, None) for key in keys]
        waiting = dict(zip(wanted, keys))
        frames: Frames = [
            (waiting.pop(number, None), file)
            for number, file in zip(numbers, clip)
            if not is_shared or wanted[0] <= number <= wanted[-1]
        ]
        return frames + [(key, None) for key in waiting.values()]

    def _with_neighbours(self, sequence: str, images: dict[Key, File | None]) -> Frames:
        """A folder's other images belong to the video, unless it holds other videos too."""
        key_of = {file.path: key for key, file in images.items() if file}
        folders = {_folder(file) for file in images.values() if file}
        is_named = posixpath.basename(min(folders)) == posixpath.basename(sequence)
        is_own = len(folders) == 1 and (is_named or self._sequences_in[min(folders)] < 2)
        if not is_own or len(key_of) < len(images) or sequence in self._masks.untracked:
            return list(images.items())
        stems = {frame for _, frame in images}
        return [
            (key_of.get(file.path), file)
            for file in self._images[min(folders)]
            if file.path in key_of or folder_and_name(file.path)[1] not in stems
        ]

    def _places_in_video(self, keys: list[Key], video: list[File]) -> list[int]:
        """Labels may count every fifth frame, so a count that isn't the video's is refused."""
        origins = [self._masks.origins.get(key, Origin()) for key in keys]
        names, positions = [frame for _, frame in keys], [origin.position for origin in origins]
        if all(re.fullmatch(r"frame_\d{1,6}", name) for name in names):
            return numbers_of(names, origins, "positions")
        if None in positions and all(re.fullmatch(r"\d{1,6}", name) for name in names):
            return list(map(int, names))
        places = [
            index if position is None else position for index, position in enumerate(positions)
        ]
        in_names = None not in positions and all(
            re.search(rf"(?<!\d)0*{place}$", name) for name, place in zip(names, places)
        )
        if self._masks.numbered or in_names or max(places) + 1 == len(video):
            return places
        raise UserError(
            f"{posixpath.dirname(video[0].path)} has {len(video)} frames and its labels count "
            f"{max(places) + 1}, so which frame {names[-1]} is can't be told. Give the images "
            "that were labelled, or name each label frame_NUMBER, counting from 0."
        )

    def is_video_frame(self, image: File) -> bool:
        return _folder(image) not in self._images

    def image_of(self, key: Key) -> File | None:
        if key[0] not in self._by_key:
            self._by_key[key[0]] = dict(self.frames_of(key[0]))
        return self._by_key[key[0]].get(key)
