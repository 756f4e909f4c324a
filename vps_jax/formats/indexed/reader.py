"""Finds indexed masks among a data set's images, and reads them."""

import collections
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
from vps_jax.formats.frame_images import VIDEO_SUFFIX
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
from vps_jax.formats.splits import split_named, split_of_path, take_split
from vps_jax.formats.step import encode_step
from vps_jax.io.files import File, search_path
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
    export: str  # The folders around the masks' own, apart from splits.
    resolution: str  # DAVIS's folder for it, or "".


def _parts(file: File, source: MaskSource) -> list[str]:
    return (source.name_of(file) if source.subfolder else source.tree.inner_path(file)).split("/")


def _pictures(source: MaskSource) -> list[File]:
    return list(source.find(rf"(.+{IMAGE_SUFFIX})").values())


def _video_names(source: MaskSource) -> set[str]:
    """Folders below one of masks that lie below one of images too, or have a video file's name."""
    paths = {tuple(_parts(file, source)[:-1]) for file in source.once(_pictures)}
    of_masks, of_images = (
        {
            name
            for path in paths
            for i, x in enumerate(path)
            if kind.fullmatch(x)
            for name in path[i + 1 :]
        }
        for kind in (_MASK_FOLDER, _IMAGE_FOLDER)
    )
    files = {posixpath.basename(path) for path in source.find(rf"(.+){VIDEO_SUFFIX}")}
    return of_masks & (of_images | files)


def _last_kind(folders: list[str], source: MaskSource) -> int:
    """The place of the folder that says whether these are masks or images, or -1.

    A video's own folder doesn't, though it may be named like seg_01 or car_frames.
    """
    last = -1
    for index, name in enumerate(folders):
        if name in (_CLASSES, _OBJECTS):
            return index
        is_video = last >= 0 and name in source.once(_video_names)
        if not is_video and (_MASK_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name)):
            last = index
    return last


def _place(file: File, source: MaskSource) -> Found | None:
    """None for a picture in a folder of images."""
    *folders, name = _parts(file, source)
    stem, endings = _ENDING.subn("", posixpath.splitext(name)[0])
    last = _last_kind(folders, source)
    in_masks = last >= 0 and bool(_MASK_FOLDER.fullmatch(folders[last]))
    holder = folders[last] if in_masks else ""
    if last >= 0 and not in_masks and not endings:
        return None
    export = "/".join(x for x in folders[: max(last, 0)] if not split_named(x))
    # Below a resolution there are only videos, and DAVIS has one named train.
    end = next((i for i, x in enumerate(folders) if i > last and _RESOLUTION.fullmatch(x)), None)
    last = max([last, *(i for i, x in enumerate(folders[:end]) if split_named(x))])
    inner = [x for x in folders[last + 1 :] if not _RESOLUTION.fullmatch(x)]
    split = split_of_path("/".join(folders[:end])) if source.is_truth else ""
    sequence = inner or [posixpath.basename(posixpath.dirname(file.path)).removesuffix(".zip")]
    if not inner and folders:
        sequence = ["frames"]
    path = "/".join(filter(None, (split, *sequence, f"{stem}.png")))
    is_loose = bool(folders and not inner) or bool(endings and not in_masks)
    resolution = "" if end is None else folders[end]
    return Found(file, holder, path, is_loose, in_masks or bool(endings), export, resolution)


def _at_one_resolution(found: list[Found]) -> list[Found]:
    """Of a mask that comes in several sizes, the smallest."""
    kept: dict[tuple[str, str], str] = {}
    for each in sorted(found, key=lambda x: int(re.sub(r"\D", "", x.resolution) or 10**9)):
        kept.setdefault((each.export, each.path), each.resolution)
    return [each for each in found if kept[each.export, each.path] == each.resolution]


def _find(source: MaskSource) -> list[Found]:
    """Files that are named as masks, or else every PNG that isn't named as an image."""
    # Whatever its folder is called, NAME.jpg beside NAME_mask.png is an image.
    stems = {file.path: posixpath.splitext(file.path)[0] for file in source.once(_pictures)}
    masked = {_ENDING.sub("", stem) for stem in stems.values() if _ENDING.search(stem)}
    placed = (_place(x, source) for x in source.once(_pictures) if stems[x.path] not in masked)
    found = [each for each in placed if each]
    named = [each for each in found if each.is_named]
    if voc := [x for x in named if x.folder in (_CLASSES, _OBJECTS, _TRACKS)]:
        named = voc
    if lossy := [x.file.path for x in named if not x.file.path.lower().endswith(".png")]:
        raise UserError(
            f"{lossy[0]}: masks must be PNGs. JPEG blurs their values; export them again."
        )
    return _at_one_resolution(named or [x for x in found if x.file.path.lower().endswith(".png")])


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
    if source.once(_tracked_classes):
        return True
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
    pattern = r"(.*)/ImageSets/(Segmentation|\d{4}|\d+p)/([^/]+)\.txt"
    lists = source.find(pattern) if source.is_truth else {}
    split_of: dict[str, dict[str, str]] = collections.defaultdict(dict)  # By export, then entry.
    for (root, _, name), file in sorted(lists.items(), key=lambda item: item[0]):
        for line in text_lines(file.read()) if split_named(name) else ():
            entry = line.strip('"')
            if match := re.match(r"/?JPEGImages/.*?([^/]+)/[^/]+\.jpg", entry):
                entry = match[1]
            split_of[""][entry] = split_of[f"/{root}"][entry] = split_named(name)

    def placed(each: Found) -> Found:
        root = search_path(each.file).rpartition(f"/{each.folder}/")[0]
        listed = split_of.get(root) or split_of[""]
        path = take_split(each.path)[1] if each.path.count("/") > 1 else each.path
        sequence, name = posixpath.split(path.removesuffix(".png"))
        entries = [name] if each.is_loose else [f"{sequence}/{name}", sequence]
        split = next(filter(None, map(listed.get, entries)), None)
        return each._replace(path=f"{split}/{path}") if split else each

    return list(map(placed, found))


def _with_exports(source: MaskSource, found: list[Found]) -> list[Found]:
    """Where several exports name a sequence alike, their folders become part of its name."""
    exports = collections.defaultdict(set)
    for each in found:
        exports[posixpath.dirname(each.path)].add(each.export)

    def placed(each: Found) -> Found:
        if source.wanted or len(exports[posixpath.dirname(each.path)]) == 1:
            return each
        split, path = take_split(each.path) if each.path.count("/") > 1 else ("", each.path)
        path = path.removeprefix("frames/") if each.export else path
        return each._replace(path="/".join(filter(None, (split, each.export, path))))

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
    labels = source.labels
    found = _with_exports(source, _with_listed_splits(source, source.once(_find)))
    has_classes = any(each.folder == _CLASSES for each in found)
    main = _pair(source, [x for x in found if x.folder == _CLASSES or not has_classes])
    objects = {x.path: x for x in found if has_classes and x.folder != _CLASSES}
    videos = {} if has_classes else source.once(_tracked_classes)
    meaning, decode = ("objects", None) if videos else source.once(_meaning)

    frames: dict[Key, Reader] = {}
    origins, untracked = {}, set()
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
        origins[key] = Origin(file=each.file, objects=other.file if other else None)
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
        origins=origins,
        untracked=untracked,
        notes=[] if is_step else [DESCRIPTIONS[meaning]],
    )
