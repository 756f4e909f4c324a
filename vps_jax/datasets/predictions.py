"""Reads anyone's prediction files, and pairs them one to one with a split's labelled frames."""

import collections
import functools
import io
import itertools
import tokenize
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from vps_jax.datasets.base import Dataset, Split
from vps_jax.datasets.pairing import Key, Pairing, keys_of_files
from vps_jax.datasets.vip_pairs import Reader, stitch
from vps_jax.datasets.waymo.submission import read_submission
from vps_jax.errors import UserError, choose, name_some
from vps_jax.formats.label_files import decode_rgb_ids, unpack_step
from vps_jax.io.files import File, FileTree
from vps_jax.io.images import check_frame_size, decode_colors
from vps_jax.io.json_files import json_fields, parse_json, whole_number
from vps_jax.structures import VOID, LabelSpace, Panoptic

Numbering = Mapping[int, int]  # From a file's class numbers to our classes.


class Listing(NamedTuple):
    """The JSON file of a format that has one."""

    file: File
    content: dict[str, Any]
    entries: dict[Key, dict[str, Any]]  # Each frame's annotation within `content`.


class Predictions(NamedTuple):
    format: str  # As `--format` would name it.
    frames: dict[Key, Reader]  # In order.
    files: dict[Key, File]
    numbering: Numbering
    listing: Listing | None = None

    @property
    def ids_span_classes(self) -> bool:
        """Whether an id alone names an object."""
        return self.listing is not None


def _decode_png(content: bytes) -> Panoptic:
    """Classes are as the file numbers them. Two-channel ids read as 256 times themselves."""
    return Panoptic.from_codes(decode_colors(content), unpack_step)


def _decode_array(content: bytes) -> Panoptic:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise UserError(f"not a whole .npy array of numbers ({error}).") from None
    if array.ndim != 3 or array.shape[2] not in (2, 3) or array.dtype.kind not in "iu":
        raise UserError(f"{array.dtype} {array.shape}, where H×W×3 integers are expected.")
    check_frame_size(*array.shape[:2])
    return Panoptic.from_maps(array[..., 0], array[..., 1])


# Formats whose files hold the classes: the suffix, and the decoder.
_MAP_FORMATS = {
    "step": ("png", _decode_png),
    "two_channel_png": ("png", _decode_png),
    "three_channel_png": ("png", _decode_png),
    "two_channel_numpy_array": ("npy", _decode_array),
}
# Formats whose PNGs hold segment ids that a JSON file explains.
_JSON_FORMATS = ("vpsnet", "vipseg", "coco")


def _pick_numbering(
    numberings: dict[str, Numbering], used: Iterable[tuple[str, set[int]]], format_name: str
) -> str:
    """The one numbering that explains the class numbers in use. Reads no further than it must."""
    for origin, numbers in used:
        if len(numberings) == 1:
            break
        fitting = {name: table for name, table in numberings.items() if numbers <= table.keys()}
        if not fitting:
            raise UserError(
                f"{origin}: classes {sorted(numbers)} are neither train ids nor label ids."
            )
        numberings = fitting
    if len(numberings) > 1 and format_name != "vpsnet":  # Whose own scorer reads train ids.
        raise UserError(
            "the classes could be train ids or label ids. Say which, with "
            f"--format={format_name}:train_ids or --format={format_name}:label_ids."
        )
    return next(iter(numberings))


def _renumber(panoptic: Panoptic, numbering: Numbering, labels: LabelSpace) -> Panoptic:
    def decode(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = panoptic.classes[slots].tolist()
        if unknown := sorted(set(numbers) - numbering.keys()):
            raise UserError(f"unknown class {name_some(unknown)}.")
        classes = np.array([numbering[number] for number in numbers])
        return classes, panoptic.track_ids[slots] * labels.thing_table[classes]

    return Panoptic.from_codes(panoptic.slots, decode)


def _pair_maps(found: dict[str, File], frames: Pairing) -> tuple[dict[Key, File], dict[Key, File]]:
    """Each frame's file, and ViP-DeepLab's second view of it: the last frame's NAME_next."""
    own = [(file.path, file) for stem, file in found.items() if not stem.endswith("_next")]
    nexts = [
        ("".join(file.path.rsplit("_next", 1)), file)
        for stem, file in found.items()
        if stem.endswith("_next")
    ]
    if not nexts:
        return frames.pair(own, "prediction"), {}
    by_frame = frames.match(nexts, "prediction")[0]
    steps = [(a, b) for a, b in itertools.pairwise(frames.keys) if a[0] == b[0]]
    if missing := ["/".join(before) for before, _ in steps if before not in by_frame]:
        raise UserError(f"No _next file for {name_some(missing, 3)}, as ViP-DeepLab's pairs need.")
    views = {key: by_frame[before] for before, key in steps}
    # A sequence's last frame begins no pair, so it may have no file of its own.
    inner = {before for before, _ in steps}
    return frames.pair(own, "prediction", {k: x for k, x in views.items() if k not in inner}), views


def _read_maps(
    found: dict[str, File],
    name: str,
    frames: Pairing,
    numberings: dict[str, Numbering],
    labels: LabelSpace,
) -> Predictions:
    decode = _MAP_FORMATS[name][1]
    files, views = _pair_maps(found, frames)
    used = ((f.path, set(f.decode(decode).classes.tolist())) for f in files.values())
    ids = _pick_numbering(numberings, used, name)

    def read(content: bytes) -> Panoptic:
        return _renumber(decode(content), numberings[ids], labels)

    def readers(chosen: dict[Key, File]) -> dict[Key, Reader]:
        return {key: functools.partial(file.decode, read) for key, file in chosen.items()}

    by_frame = stitch(readers(files), readers(views)) if views else readers(files)
    return Predictions(f"{name}:{ids}", by_frame, files, numberings[ids])


def _named_annotations(name: str, annotations: list[Any], keys: list[Key]) -> list[tuple[str, Any]]:
    """(path, annotation) pairs. VPSNet's and VIPSeg's go by position, as in their scorers."""

    def by_position(entries: list[Any], wanted: list[Key], where: str) -> list[tuple[str, Any]]:
        if len(entries) != len(wanted):
            raise UserError(
                f"{len(entries)} annotations for the {len(wanted)} labelled frames{where}."
            )
        return [
            (f"{sequence}/{frame}.png", entry) for (sequence, frame), entry in zip(wanted, entries)
        ]

    if name == "coco":
        return [(entry["file_name"], entry) for entry in annotations]
    if name == "vpsnet":
        return by_position(annotations, keys, "")
    videos = collections.defaultdict(list)
    for key in keys:
        videos[key[0]].append(key)
    return [
        pair
        for video in annotations
        for pair in by_position(
            video["annotations"], videos[video["video_id"]], f" of {video['video_id']}"
        )
    ]


def _read_listed(
    found: dict[str, File],
    name: str,
    listing: File,
    frames: Pairing,
    numberings: dict[str, Numbering],
) -> Predictions:
    files = frames.pair(((file.path, file) for file in found.values()), "prediction")
    with json_fields(listing) as content:
        named = _named_annotations(name, content["annotations"], frames.keys)
        if repeated := [
            path for path, n in collections.Counter(p for p, _ in named).items() if n > 1
        ]:
            raise UserError(f"two annotations for {name_some(repeated, 3)}.")
        entries = frames.pair(named, "annotation")
        segments = {key: entry["segments_info"] for key, entry in entries.items()}
        used = (
            (key[1], {whole_number(s["category_id"]) for s in info})
            for key, info in segments.items()
        )
        ids = _pick_numbering(numberings, used, name)
    readers: dict[Key, Reader] = {
        key: functools.partial(file.decode, decode_rgb_ids, segments[key], numberings[ids])
        for key, file in files.items()
    }
    described = Listing(listing, content, entries)
    return Predictions(f"{name}:{ids}", readers, files, numberings[ids], described)


def _listing(tree: FileTree) -> tuple[File, dict[str, Any]] | None:
    """The JSON file that has annotations, and the first of them."""
    listings = []
    for file in tree.find(r"([^/]+)\.json").values():
        content = file.decode(parse_json)
        if isinstance(content, dict) and content.get("annotations"):
            entries = content["annotations"]
            if not isinstance(entries, list) or not isinstance(entries[0], dict):
                raise UserError(f"{file.path}: `annotations` must be a list of objects.")
            listings.append((file, entries[0]))
    if len(listings) > 1:
        raise UserError(f"keep just one of {name_some([file.path for file, _ in listings])}.")
    return listings[0] if listings else None


def _detect(tree: FileTree, listing: tuple[File, dict[str, Any]] | None) -> str:
    if listing and "video_id" in listing[1]:
        return "vipseg"
    if listing:
        named = "file_name" in listing[1] and not listing[0].path.endswith("/pred.json")
        return "coco" if named else "vpsnet"
    if tree.find(r"pan_pred/(.+)\.png"):
        return "vpsnet"
    return "two_channel_numpy_array" if tree.find(r"(.+)\.npy") else "step"


def read_predictions(
    path: str, dataset: Dataset, split: Split, format_spec: str = ""
) -> Predictions:
    """`format_spec` is FORMAT[:train_ids|:label_ids]. What it leaves out is recognised.

    For a split without sequences, the files say which frames there are.
    """
    tree, labels = FileTree([path]), split.labels
    keys = [(s.name, frame.name) for s in split.sequences for frame in s.frames if frame.label]
    if dataset.submission == "waymo" and (archive := tree.one(r"[^/]+\.tar\.gz")):
        if not keys:
            raise UserError(f"{archive.path} is a Waymo submission, which can only be scored.")
        return Predictions("waymo", read_submission(archive, keys), {}, {})
    name, _, ids = format_spec.partition(":")
    listing = None if name in _MAP_FORMATS else _listing(tree)
    name = name or _detect(tree, listing)
    choose("format", name, dict.fromkeys([*_JSON_FORMATS, *_MAP_FORMATS]))

    numberings: dict[str, Numbering] = {"train_ids": {index: index for index in range(len(labels))}}
    if labels.label_ids:
        numberings["label_ids"] = {number: index for index, number in enumerate(labels.label_ids)}
    if name in _MAP_FORMATS:  # These files give void a number too.
        numberings["train_ids"] = dataset.train_ids or numberings["train_ids"]
        voids = {"train_ids": {VOID: VOID}, "label_ids": {VOID: VOID, 0: VOID}}
        numberings = {key: {**table, **voids[key]} for key, table in numberings.items()}
    if ids:
        numberings = {ids: choose("class numbering", ids, numberings)}

    folder, suffix = (
        ("raw_panoptic", _MAP_FORMATS[name][0]) if name in _MAP_FORMATS else ("pan_pred", "png")
    )
    found = tree.find(rf"{folder}/(.+)\.{suffix}") or tree.find(rf"([^/]+/[^/]+)\.{suffix}")
    own = (file.path for stem, file in found.items() if not stem.endswith("_next"))
    frames = Pairing(keys or keys_of_files(own, dataset))
    if not frames.keys:
        raise UserError(f"{path} holds no .{suffix} predictions.")
    if name in _MAP_FORMATS:
        return _read_maps(found, name, frames, numberings, labels)
    if listing is None:
        raise UserError(
            f"{path}: the {name} format needs a JSON file with annotations, such as pred.json."
        )
    return _read_listed(found, name, listing[0], frames, numberings)
