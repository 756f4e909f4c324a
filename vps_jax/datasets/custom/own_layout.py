"""Our own layout: classes.json beside images/ and panoptic_maps/."""

import posixpath
import re

import numpy as np

from vps_jax.datasets.base import SPLITS
from vps_jax.datasets.custom.contents import Contents, with_upright_label
from vps_jax.datasets.step import pair_frames
from vps_jax.errors import UserError, about
from vps_jax.formats.categories import background_class, read_class_list, with_background
from vps_jax.formats.frame_images import VIDEO_SUFFIX
from vps_jax.formats.indexed.legends import Legend
from vps_jax.formats.indexed.meanings import DESCRIPTIONS, candidates, choose_meaning
from vps_jax.formats.splits import split_named
from vps_jax.io.files import File, FileTree, search_path
from vps_jax.io.images import IMAGE_SUFFIX
from vps_jax.structures import VOID, LabelSpace, Panoptic

LAYOUT = (
    "It needs frames or videos with a labelling tool's export, or else classes.json beside "
    "images/SPLIT/VIDEO/FRAME.jpg and panoptic_maps/SPLIT/VIDEO/FRAME.png; see docs/custom.md."
)

Files = dict[str, dict[tuple[str, str], File]]  # By split, and then by sequence and frame.


def has_own_layout(tree: FileTree) -> bool:
    """A classes.json alone counts. With videos in place of images, it is read as an export is."""
    if tree.find(rf"(.+){VIDEO_SUFFIX}") and not tree.find(rf"images/(.+{IMAGE_SUFFIX})"):
        return False
    has_labels = tree.find(r"(.+\.(?:png|xml|txt|json))(?<!/classes\.json)")
    is_alone = not has_labels and tree.one(r"classes\.json")
    return bool(is_alone or tree.find(r"(.*/panoptic_maps/.+)\.png"))


def _find(tree: FileTree, root: str, folder: str, suffix: str) -> Files:
    """Without split folders all is train. A frame outside a video's folder is a still."""
    files = tree.find(rf"{re.escape(root.lstrip('/'))}/{folder}/(?:(.+)/)?([^/]+){suffix}")
    splits: Files = {}
    outside = []
    for (folders, frame), file in files.items():
        first, _, rest = (folders or "").partition("/")
        split = split_named(first)
        outside += [] if split else [file.path]
        key = (rest if split else folders) or frame, frame
        if (
            other := splits.setdefault(split or "train", {}).setdefault(key, file)
        ) is not file and split:
            raise UserError(f"{other.path} and {file.path} are one frame of {split}. Remove one.")
    if outside and len(outside) < len(files):
        raise UserError(f"{outside[0]} is in no split. Their folders are train, val and test.")
    return splits


def read_own_layout(tree: FileTree) -> Contents:
    if (file := tree.one(r"classes\.json")) is None:
        raise UserError(f"found no classes.json in {tree}. {LAYOUT}")
    (listed, palette, _), root = read_class_list(file), posixpath.dirname(search_path(file))
    images, maps = (
        _find(tree, root, "images", IMAGE_SUFFIX),
        _find(tree, root, "panoptic_maps", r"\.png"),
    )
    only_things = all(listed.is_thing)
    needs_background = only_things or (palette == "objects" and background_class(listed) == VOID)
    labels = with_background(listed) if needs_background else listed
    with about(file.path):
        decoders = candidates(labels, Legend.of(labels), palette, is_listed=False)
    meaning = choose_meaning((x for split in maps.values() for x in split.values()), decoders)
    notes = [f"Read the PNGs in panoptic_maps. {DESCRIPTIONS[meaning]}"]
    fills_void = only_things and meaning == "step"
    if fills_void:
        notes.append("Every class is a thing, so 255 is learned and scored as background.")

    def decode(content: bytes, _: LabelSpace) -> Panoptic:
        label = decoders[meaning](content)
        if not fills_void:
            return label
        return Panoptic.from_codes(
            label.slots,
            lambda slots: (np.minimum(label.classes[slots], len(listed)), label.track_ids[slots]),
        )

    splits = {}
    for split in SPLITS:
        sequences = pair_frames(images.get(split, {}), maps.get(split, {}), split, decode, labels)
        if sequences:
            splits[split] = [
                x._replace(frames=list(map(with_upright_label, x.frames))) for x in sequences
            ]
    return Contents(labels, splits, notes)
