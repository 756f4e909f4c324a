"""Finds indexed masks among a data set's images, and reads them."""

import functools
import posixpath
import re
from typing import NamedTuple

import numpy as np

from vps_jax.errors import UserError, about, choose
from vps_jax.formats.base import Destination, Masks, MaskSource, Origin, Reader, Writer
from vps_jax.formats.categories import (
    BACKGROUND,
    ListedClass,
    background_class,
    class_named,
    is_amorphous,
    label_space,
)
from vps_jax.formats.frame_files import Rewriter
from vps_jax.formats.indexed.legends import VOC_PALETTE, Legend, color_code, read_entries
from vps_jax.formats.indexed.meanings import (
    DESCRIPTIONS,
    Decoder,
    candidates,
    choose_meaning,
    objects_of,
)
from vps_jax.formats.indexed.writer import encode_objects
from vps_jax.formats.pairing import Key, Pairing, keys_of_files
from vps_jax.formats.splits import split_named, split_of_path
from vps_jax.formats.step import encode_step
from vps_jax.io.files import File
from vps_jax.io.images import IMAGE_SUFFIX, decode_colors, decode_values, has_palette, is_grey
from vps_jax.io.json_files import reading_fields, whole_number
from vps_jax.io.text import text_lines
from vps_jax.structures import VOID, LabelSpace, Panoptic

_CLASSES, _OBJECTS, _TRACKS = "SegmentationClass", "SegmentationObject", "Annotations"
_KIND = r"(?:\w+[_ -])?(?:{})(?:[_ -]\w+)?"
_MASK_FOLDER = re.compile(
    _KIND.format("masks?|labels?|annotations?|gt|ground_?truth|segmentations?|seg|panoptic_maps")
    + f"|(train|val|test)annot|{_CLASSES}|{_OBJECTS}",
    re.IGNORECASE,
)
_IMAGE_FOLDER = re.compile(_KIND.format("images?|imgs?|frames|jpegimages|rgb"), re.IGNORECASE)
_ENDING = re.compile(r"[_-](?:mask|label|gt|seg)$|_L$")
_RESOLUTION = re.compile(r"\d+p|Full-Resolution")


class Found(NamedTuple):
    file: File
    folder: str  # The one that holds the masks, or "".
    path: str  # [SPLIT/]SEQUENCE/FRAME.png.
    is_loose: bool  # Whether it lies in no video's folder.
    is_named: bool  # Whether its folder or its ending says that it is a mask.


def _place(file: File, source: MaskSource) -> Found | None:
    """None for a picture in a folder of images."""
    *folders, name = (
        source.name_of(file) if source.subfolder else source.tree.inner_path(file)
    ).split("/")
    kinds = [
        i for i, x in enumerate(folders) if _MASK_FOLDER.fullmatch(x) or _IMAGE_FOLDER.fullmatch(x)
    ]
    stem, endings = _ENDING.subn("", posixpath.splitext(name)[0])
    last = kinds[-1] if kinds else -1
    in_masks = last >= 0 and bool(_MASK_FOLDER.fullmatch(folders[last]))
    holder = folders[last] if in_masks else ""
    if last >= 0 and not in_masks and not endings:
        return None
    last = max([last, *(i for i, x in enumerate(folders) if split_named(x))])
    inner = [x for x in folders[last + 1 :] if not _RESOLUTION.fullmatch(x)]
    split = split_of_path("/".join(folders)) if source.is_truth else ""
    sequence = inner or [posixpath.basename(posixpath.dirname(file.path)).removesuffix(".zip")]
    if not inner and folders:
        sequence = ["frames"]
    path = "/".join(filter(None, (split, *sequence, f"{stem}.png")))
    is_loose = bool(folders and not inner) or bool(endings and not in_masks)
    return Found(file, holder, path, is_loose, in_masks or bool(endings))


def _find(source: MaskSource) -> list[Found]:
    """Files that are named as masks, or else every PNG that isn't named as an image."""
    placed = (_place(file, source) for file in source.find(rf"(.+{IMAGE_SUFFIX})").values())
    found = [each for each in placed if each]
    named = [each for each in found if each.is_named]
    if voc := [x for x in named if x.folder in (_CLASSES, _OBJECTS, _TRACKS)]:
        named = voc
    if lossy := [x.file.path for x in named if not x.file.path.lower().endswith(".png")]:
        raise UserError(
            f"{lossy[0]}: masks must be PNGs. JPEG blurs their values; export them again."
        )
    return named or [each for each in found if each.file.path.lower().endswith(".png")]


def _tracked_classes(source: MaskSource) -> dict[str, dict[int, str]]:
    """From YouTube-VOS's meta.json: the class of each object, by video."""
    videos = {}
    for file, content in source.json_files:
        if file.path.endswith("/meta.json"):
            with reading_fields(file):
                for name, video in content["videos"].items():
                    objects = video["objects"].items()
                    videos[name] = {whole_number(n): str(x["category"]).strip() for n, x in objects}
    return videos


def classes(source: MaskSource) -> LabelSpace | None:
    """A class is a thing only where there are masks of objects too."""
    found, entries = source.once(_find), source.once(read_entries)
    has_objects = any(each.folder in (_OBJECTS, _TRACKS) for each in found)
    if entries:
        return label_space(
            x._replace(is_thing=has_objects and not is_amorphous(x.name)) for x in entries.values()
        )
    if not found or any(each.folder == _CLASSES for each in found):
        return None
    names = sorted(
        {name for video in source.once(_tracked_classes).values() for name in video.values()}
    )
    is_thing = has_objects or (not found[0].is_loose and found[0].file.decode(has_palette))
    return label_space(
        [ListedClass(BACKGROUND), *(ListedClass(x, is_thing) for x in names or ["object"])]
    )


def _palette(source: MaskSource) -> str:
    """What the user or the layout says that indices count."""
    if source.numbering not in ("", "train_ids"):
        return choose("kind of palette", source.numbering, {x: x for x in ("classes", "objects")})
    folders = {each.folder for each in source.once(_find)}
    if folders & {_OBJECTS, _TRACKS} and _CLASSES not in folders and not source.once(read_entries):
        return source.palette or "objects"
    return source.palette


def needs_background(source: MaskSource) -> bool:
    return _palette(source) == "objects" and background_class(source.labels) == VOID


def _main_files(source: MaskSource) -> list[Found]:
    found = source.once(_find)
    return [each for each in found if each.folder == _CLASSES] or found


def _meaning(source: MaskSource) -> tuple[str, Decoder]:
    found, entries = _main_files(source), source.once(read_entries)
    with about(source.path):
        legend = Legend.of(source.labels, entries)
        palette = _palette(source) or (
            "classes"
            if found[0].folder == _CLASSES and not entries and found[0].file.decode(has_palette)
            else ""
        )
        decoders = candidates(source.labels, legend, palette, bool(entries))
    name = choose_meaning((each.file for each in found), decoders)
    return name, decoders[name]


def recognise(source: MaskSource) -> bool:
    """Other PNGs could be STEP's, so it looks only into labels, and results in own classes."""
    if source.find(rf"(.*/(?:{_CLASSES}|{_OBJECTS})/.+)\.png") or (
        source.is_truth and source.once(_find)
    ):
        return True
    if not source.own_classes or not source.once(_find):
        return False
    return source.once(_meaning)[0] != "step" or _has_grey(source)


def _has_grey(source: MaskSource) -> bool:
    """A black frame is as good in STEP, so the first that isn't black decides."""
    codes = (each.file.decode(decode_colors, True) for each in _main_files(source))
    return next((bool((x == (x & 255) * 0x010101).all()) for x in codes if x.any()), False)


def _object_numbers(content: bytes) -> np.ndarray:
    """CVAT saves VOC's objects in the palette's colours, without the palette."""
    if has_palette(content) or is_grey(content):
        return decode_values(content)
    number_of = {color_code(color): number for number, color in enumerate(VOC_PALETTE)}
    codes, places = np.unique(decode_colors(content), return_inverse=True)
    return np.array([number_of.get(code, 256 + code) for code in codes.tolist()])[places]


def _with_objects(read_classes: Reader, objects: File, labels: LabelSpace) -> Panoptic:
    semantic, numbers = read_classes().semantic, objects.decode(_object_numbers)
    if semantic.shape != numbers.shape:
        raise UserError(f"{objects.path} differs in size from its mask of classes.")
    with about(objects.path):
        return Panoptic.from_maps(
            semantic, numbers * (labels.thing_table[semantic] & (numbers != VOID))
        )


def _with_listed_splits(source: MaskSource, found: list[Found]) -> list[Found]:
    """By VOC's and DAVIS's ImageSets/…/SPLIT.txt, whose lines name frames or videos."""
    lists = (
        source.find(r"ImageSets/(Segmentation|\d{4}|\d+p)/([^/]+)\.txt") if source.is_truth else {}
    )
    split_of = {}
    for (_, name), file in sorted(lists.items(), key=lambda item: item[0]):
        for line in text_lines(file.read()) if split_named(name) else ():
            entry = line.strip('"')
            if match := re.match(r"/?JPEGImages/.*?([^/]+)/[^/]+\.jpg", entry):
                entry = match[1]
            split_of[entry] = split_named(name)

    def placed(each: Found) -> Found:
        sequence, name = posixpath.split(each.path.removesuffix(".png"))
        entries = [name] if each.is_loose else [f"{sequence}/{name}", sequence]
        split = next(filter(None, map(split_of.get, entries)), None)
        return each._replace(path=f"{split}/{each.path}") if split else each

    return list(map(placed, found))


def _pair(source: MaskSource, found: list[Found]) -> dict[Key, Found]:
    keys = source.wanted or keys_of_files((each.path for each in found), source.clip_in_name)
    paths = (posixpath.basename(x.path) if x.is_loose and source.wanted else x.path for x in found)
    files = Pairing(keys).pair(zip(paths, (each.file for each in found)), "mask")
    by_path = {each.file.path: each for each in found}
    return {key: by_path[file.path] for key, file in files.items()}


def read(source: MaskSource) -> Masks:
    if not source.once(_find):
        raise UserError(f"{source.path} holds no PNG masks.")
    labels, found = source.labels, _with_listed_splits(source, source.once(_find))
    has_classes = any(each.folder == _CLASSES for each in found)
    main = _pair(source, [x for x in found if x.folder == _CLASSES or not has_classes])
    objects = {x.path: x for x in found if has_classes and x.folder != _CLASSES}
    videos = {} if has_classes else source.once(_tracked_classes)
    meaning, decode = ("objects", None) if videos else source.once(_meaning)

    frames: dict[Key, Reader] = {}
    untracked = set()
    for key, each in main.items():
        if decode is None:
            with about(each.file.path):
                names = choose("video of meta.json", posixpath.basename(key[0]), videos)
                class_of = {number: class_named(labels, name) for number, name in names.items()}
            frames[key] = functools.partial(
                each.file.decode, objects_of, background_class(labels), class_of
            )
        else:
            frames[key] = functools.partial(each.file.decode, decode)
        if other := objects.get(each.path):
            frames[key] = functools.partial(_with_objects, frames[key], other.file, labels)
        if each.is_loose or (other or each).folder == _OBJECTS:
            untracked.add(key[0])

    files = {key: each.file for key, each in main.items()}

    def rewriter(destination: Destination) -> Writer:
        """Masks of classes alone have no ids to change."""

        def encode(key: Key, panoptic: Panoptic) -> bytes:
            if meaning == "objects":
                return encode_objects(panoptic)
            return (
                encode_step(panoptic)
                if meaning == "step" and not is_grey(files[key].read())
                else files[key].read()
            )

        return Rewriter(destination, source, files, encode)

    is_step = meaning == "step" and not has_classes and not _has_grey(source)
    return Masks(
        frames,
        rewriter=None if objects or videos else rewriter,
        format="step" if is_step else "",
        origins={key: Origin(file=file) for key, file in files.items()},
        untracked=untracked,
        notes=[] if is_step else [DESCRIPTIONS[meaning]],
    )
