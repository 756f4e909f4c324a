"""Reads the folders that `predict` writes, and pairs their frames with the truth's."""

import collections
import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vps_jax.errors import UserError
from vps_jax.formats import FORMATS, get_format
from vps_jax.formats.base import Destination, Masks, MaskSource, Origin, Reader, Writer
from vps_jax.formats.numbering import category_numberings
from vps_jax.formats.pairing import Key, Pairing, folder_and_name
from vps_jax.formats.regions import frame_size
from vps_jax.formats.result_folder import SEQUENCE, SPARE_MASKS, ResultWriter, sequence_name
from vps_jax.formats.segment_ids import decode_rgb_ids
from vps_jax.io.files import File, natural_key, search_path
from vps_jax.io.json_files import parse_json, reading_fields
from vps_jax.structures import Panoptic, Size


class ResultFolder(NamedTuple):
    """A result folder that is being read, as its panoptic.json describes it."""

    listing: File
    video: str
    format: str
    other_formats: list[str]
    class_names: tuple[str, ...]
    keys: list[Key]  # What its format calls the frames.
    sizes: list[Size]
    image_names: list[str]  # Of the input's frames. Those of a video file are numbers.
    segments: list[Any]  # Each frame's `segments_info`.
    times: list[float | None]  # Of each frame in its video, in seconds, where they are known.
    is_unfinished: bool  # If so, there may be a mask that isn't listed yet.
    has_spare_masks: bool  # If so, those are read, as the format's own may lack their listing.

    @property
    def path(self) -> str:
        return posixpath.dirname(search_path(self.listing))


def find_result_folders(source: MaskSource) -> list[ResultFolder]:
    """Those in the source, in numeric order. Other programs' panoptic.json name no format."""
    folders = []
    for file in source.find(r"(.*)/panoptic\.json").values():
        try:
            content = file.decode(parse_json)
            name = content["info"]["format"]
        except UserError, KeyError, TypeError:
            continue
        if isinstance(name, str) and name in FORMATS:
            with reading_fields(file):
                classes = tuple(category["name"] for category in content["categories"])
                images = [str(image["file_name"]) for image in content["images"]]
                segments = [annotation["segments_info"] for annotation in content["annotations"]]
                if not images or len(images) != len(segments):
                    raise UserError(f"{len(segments)} annotations for {len(images)} images.")
                video = str(content["info"].get("video", SEQUENCE))
                sequence = sequence_name(name, video)
                keys = [
                    (sequence, folder_and_name(x["file_name"])[1]) for x in content["annotations"]
                ]
                if len(set(keys)) < len(keys):
                    raise UserError("two annotations have one file_name.")
                sizes = [frame_size(image["height"], image["width"]) for image in content["images"]]
                others = [str(other) for other in content["info"].get("other_formats", ())]
                times = [float(x["time"]) if "time" in x else None for x in content["images"]]
                state = (bool(content["info"].get(key)) for key in ("unfinished", SPARE_MASKS))
            frames = keys, sizes, images, segments, times
            folders.append(ResultFolder(file, video, name, others, classes, *frames, *state))
    return sorted(folders, key=lambda folder: natural_key(folder.path))


def _read_coco(folder: ResultFolder, source: MaskSource) -> Masks:
    pngs = [(file.path, file) for file in source.find(rf"{SEQUENCE}/([^/]+)\.png").values()]
    files = Pairing(source.wanted).pair(pngs, "prediction")
    class_of = category_numberings(source.labels)[0].class_of
    return Masks(
        {
            key: functools.partial(file.decode, decode_rgb_ids, segments, class_of)
            for (key, file), segments in zip(files.items(), folder.segments)
        }
    )


def _read_folder(source: MaskSource, folder: ResultFolder) -> Masks:
    """The folder's masks, under the numbers that it gives its frames."""
    if source.format and get_format(source.format) is not get_format(folder.format):
        raise UserError(f"{folder.listing.path} says that the format is {folder.format}.")
    if source.numbering not in ("", "train_ids"):
        raise UserError(f"{folder.path} is from predict, which writes train ids.")
    if folder.class_names != source.labels.names and not source.numbering:
        raise UserError(
            f"{folder.listing.path} lists other classes than the data set's. If only their names "
            f"differ, say so with --format={folder.format}:train_ids."
        )
    place = posixpath.dirname(folder.listing.path)
    inner = MaskSource(
        source.tree,
        source.labels,
        wanted=folder.keys,
        format=folder.format,
        numbering="train_ids",
        subfolder=place,
        size_of=dict(zip(folder.keys, folder.sizes)).get,
    )
    if folder.has_spare_masks:
        inner.wanted = [(SEQUENCE, frame) for _, frame in folder.keys]
        inner.subfolder = f"{place}/{SPARE_MASKS}"
    else:
        others = (f"{folder.path}/{x}/".lstrip("/") for x in (*folder.other_formats, SPARE_MASKS))
        found = source.find(f"((?:{'|'.join(map(re.escape, others))}).+)")
        inner.ignored = (folder.listing, *found.values())
    if folder.is_unfinished:
        listed = {frame for _, frame in folder.keys}
        files = inner.find(rf"{SEQUENCE}/([^/]+)").values()
        inner.ignored += tuple(x for x in files if folder_and_name(x.path)[1] not in listed)
    if folder.format == "coco" or folder.has_spare_masks:
        return _read_coco(folder, inner)
    return get_format(folder.format).read_all(inner)


def _names_in_truth(source: MaskSource, folders: list[ResultFolder]) -> Iterator[str]:
    """SEQUENCE/FRAME for each frame of each folder in turn, as the truth would name it.

    A run of `predict` stands for the scene that it is named after, or for the only one, and its
    cameras for that scene's. Frames go by their images' names if the truth has them all, and
    otherwise by position if the counts agree.
    """
    runs = collections.defaultdict(list)
    for folder in folders:
        runs[re.sub(r"/camera\d+$", "", folder.path)].append(folder)
    scenes = {posixpath.basename(name): cameras for name, cameras in source.scenes.items()}
    for path, cameras in runs.items():
        scene = scenes.get(posixpath.basename(path), {})
        if len(runs) == len(scenes) == 1:
            (scene,) = scenes.values()
        sequences: list[tuple[str, Sequence[str]]] = list(scene.items())
        if len(sequences) != len(cameras):
            sequences = [(camera.path, ()) for camera in cameras]
        for camera, (sequence, true_names) in zip(cameras, sequences):
            names: Sequence[str] = [folder_and_name(name)[1] for name in camera.image_names]
            if len(names) == len(true_names) and set(names) != set(true_names):
                names = true_names
            yield from (f"{sequence}/{name}.png" for name in names)


def _paired_with_truth(
    source: MaskSource, folders: list[ResultFolder], readers: list[Reader]
) -> dict[Key, Reader]:
    """`predict` runs on every frame, so those that the truth has without a label are left out."""
    named = list(zip(_names_in_truth(source, folders), readers, strict=True))
    scenes = source.scenes.values()
    known = {(name, frame) for scene in scenes for name in scene for frame in scene[name]}
    others = set(Pairing(list(known - set(source.wanted))).match(named, "prediction")[1])
    try:
        return Pairing(source.wanted).pair((x for x in named if x[0] in others), "prediction")
    except UserError as error:
        raise UserError(f"{error} Name each folder from predict after its sequence.") from None


class _FolderRewriter(Writer):
    """Writes each result folder anew, at the place that it has within the source."""

    def __init__(
        self, destination: Destination, places: Mapping[str, tuple[str, ResultFolder]]
    ) -> None:
        super().__init__(destination)
        self._places = places
        self._writers: dict[str, ResultWriter] = {}

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        place, folder = self._places[sequence]
        if sequence not in self._writers:
            path, labels = self.path_of(place), self.destination.labels
            formats = [folder.format, *folder.other_formats]
            self._writers[sequence] = ResultWriter(
                path, labels, formats, folder.image_names, folder.video
            )
        writer = self._writers[sequence]
        writer.write(panoptic, folder.times[writer.count])

    def finish(self) -> None:
        for writer in self._writers.values():
            writer.close()


def read_result_folders(source: MaskSource, folders: list[ResultFolder]) -> Masks:
    """Each folder is one sequence."""
    if len(names := sorted({folder.format for folder in folders})) > 1:
        raise UserError(f"{source.path} has results in several formats: {', '.join(names)}.")
    parts = [_read_folder(source, folder) for folder in folders]
    masks = Masks({}, parts[0].ids_span_classes, "train_ids", format=names[0])
    if source.wanted:
        readers = [read for part in parts for read in part.frames.values()]
        return masks._replace(frames=_paired_with_truth(source, folders, readers))

    places, origins = {}, {}
    for folder, part in zip(folders, parts):
        place = posixpath.dirname(source.name_of(folder.listing))
        sequence = place or posixpath.basename(folder.path)
        places[sequence] = place, folder
        frames = [folder_and_name(name)[1] for name in folder.image_names]
        if len(set(frames)) < len(frames):  # Such as 1.jpg beside 1.png.
            frames = [frame for _, frame in part.frames]
        masks.frames.update(zip(((sequence, frame) for frame in frames), part.frames.values()))
        for position, (frame, image) in enumerate(zip(frames, folder.image_names)):
            origins[sequence, frame] = Origin(
                image if folder_and_name(image)[1] == frame else "", position
            )
    return masks._replace(
        rewriter=functools.partial(_FolderRewriter, places=places), origins=origins
    )
