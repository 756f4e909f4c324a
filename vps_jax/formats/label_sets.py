"""Opens a labelling tool's export, or anyone's results, with nothing known about it beforehand."""

import collections
import dataclasses
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from vps_jax.errors import UserError
from vps_jax.formats import get_format
from vps_jax.formats.base import Masks, MaskSource
from vps_jax.formats.categories import (
    ClassList,
    read_categories,
    read_class_list,
    with_background,
)
from vps_jax.formats.frame_images import Media
from vps_jax.formats.pairing import Key, folder_and_name, is_still
from vps_jax.formats.reading import read_masks, recognise
from vps_jax.formats.result_reader import find_result_folders
from vps_jax.formats.splits import take_split
from vps_jax.io.files import FileTree
from vps_jax.io.images import shown_size
from vps_jax.structures import LabelSpace, Size

_UNKNOWN = LabelSpace(("unknown",), (False,), ((0, 0, 0),))


class LabelSet(NamedTuple):
    labels: LabelSpace
    masks: Masks  # A sequence's name starts with its split, if it has one.
    media: Media

    def frame_name(self, key: Key) -> str:
        """Its image's name, if the labels give it only a number."""
        image = self.media.image_of(key) if self.masks.numbered else None
        return folder_and_name(image.path)[1] if image else key[1]


def find_class_list(tree: FileTree) -> ClassList | None:
    """From classes.json, of which there may be several copies."""
    file = tree.one(r"classes\.json")
    return read_class_list(file, ids_are_positions=False) if file else None


def classes_in(tree: FileTree) -> LabelSpace:
    """Those of a classes.json, or else the files' own."""
    given = find_class_list(tree)
    return given.labels if given else _own_classes(MaskSource(tree, _UNKNOWN, is_truth=True))


def _own_classes(source: MaskSource) -> LabelSpace:
    """Those that the files list. Sets `source.format`, if it is empty."""
    if folders := source.once(find_result_folders):
        return read_categories(folders[0].listing)
    source.format = source.format or recognise(source)
    if not source.format:
        raise UserError(
            f"found no labels in {source.tree}, nor a classes.json. docs/formats.md lists the "
            "formats: all have masks or polygons, and boxes alone won't do."
        )
    chosen = get_format(source.format)
    if chosen.read is None:
        chosen.read_all(source)  # This says why not.
    if not (labels := chosen.classes and chosen.classes(source)):
        raise UserError(
            f"the {source.format} files in {source.tree} don't name their classes. "
            "List them in classes.json."
        )
    # Asked of things alone, as a stuff class in the files' own list can be drawn like any other.
    source.labels = dataclasses.replace(labels, is_thing=(True,) * len(labels))
    return with_background(labels, first=True) if chosen.needs_background(source) else labels


def open_labels(
    tree: FileTree,
    given: ClassList | None,
    format_spec: str = "",
    add_background: bool = False,
    clip_in_name: bool = False,
) -> LabelSet:
    """With the `given` classes, or else the files' own.

    What no shape covers is background. Given classes gain that class only with `add_background`,
    or if none is stuff; otherwise it is void.
    """
    name, _, numbering = format_spec.partition(":")
    source = MaskSource(
        tree, _UNKNOWN, format=name, numbering=numbering, is_truth=True, clip_in_name=clip_in_name
    )
    if given:
        source.labels, source.palette, source.empty_frames = given
        source.categories = dict(zip(given.labels.file_ids, given.labels.names))
        if not source.once(find_result_folders):
            source.format = source.format or recognise(source)
        may_add = source.format and (add_background or all(given.labels.is_thing))
        if may_add and get_format(source.format).needs_background(source):
            source.labels = with_background(given.labels)
    else:
        source.labels = _own_classes(source)
    masks = read_masks(source)
    media = Media(tree, masks)

    def size_of(key: Key) -> Size | None:
        image = media.image_of(key)
        return image.decode(shown_size) if image else None

    source.size_of = size_of
    return LabelSet(source.labels, masks, media)


def by_split(found: LabelSet) -> dict[str, Mapping[Key, Key]]:
    """For each split, or "" for none: its frames' own keys, and their keys in `masks`.

    A frame whose ids don't last is a still, which is a sequence of its own.
    """
    masks = found.masks
    splits: dict[str, dict[Key, Key]] = collections.defaultdict(dict)
    folders = collections.Counter(take_split(sequence)[0] for sequence in masks.untracked)
    for key in masks.frames:
        (split, sequence), frame = take_split(key[0]), found.frame_name(key)
        if key[0] in masks.untracked and not is_still(sequence, frame):
            sequence = posixpath.join(sequence, frame) if folders[split] > 1 else frame
        splits[split][sequence, frame] = key
    return dict(splits)
