"""Waymo's panoramic video panoptic segmentation: five cameras, in either release."""

import collections
import functools
import re
from collections.abc import Iterator

import numpy as np

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, SplitLeftOut
from vps_jax.datasets.waymo.labels import LABELS, Shot
from vps_jax.errors import UserError, about, name_some
from vps_jax.formats.waymo.labels import CAMERAS, decode_label
from vps_jax.io.files import File
from vps_jax.io.images import decode_values
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import Panoptic

_FOLDERS = {"train": "train(?:ing)?", "val": "val(?:idation)?", "test": "test(?:ing)?"}
_LISTS = {"val": "2d_pvps_validation_frames.txt", "test": "2d_pvps_test_frames.txt"}
_LISTS_AT = "the tutorial folder of github.com/waymo-research/waymo-open-dataset"

Moment = tuple[str, int]  # Context and timestamp.


def _segments(source: Source, split: str) -> Iterator[list[Shot]]:
    # pyarrow and protobuf are slow to import, and no other data set needs them.
    from vps_jax.datasets.waymo import parquet, tfrecords

    folder = rf"{_FOLDERS[split]}(?:_\d+)?"
    records = source.files.find(rf"{folder}/([^/]+)\.tfrecord")
    tables = source.files.find(rf"{folder}/({'|'.join(parquet.COMPONENTS)})/([^/]+)\.parquet")
    for file in (*records.values(), *tables.values()):
        if not source.files.is_on_disk(file):
            raise UserError(f"{file.path} is inside a zip. Unpack it first.")
    components: dict[str, dict[str, File]] = collections.defaultdict(dict)
    for (component, context), file in tables.items():
        components[context][component] = file
    jobs = [functools.partial(tfrecords.read_shots, file) for file in records.values()]
    jobs += [functools.partial(parquet.read_shots, *item) for item in components.items()]
    yield from progress(
        thread_map(lambda job: job(), jobs), f"index {split}", len(jobs), leave=False, delay=1
    )


def _listed(file: File) -> set[Moment]:
    lines = file.read().decode("utf-8-sig", "replace").split()
    if wrong := [line for line in lines if not re.fullmatch(r"\w+,\d+", line)]:
        raise UserError(f"{file.path}: {wrong[0][:60]!r} isn't CONTEXT,TIMESTAMP.")
    return {(context, int(time)) for context, time in (line.split(",") for line in lines)}


def _wanted(source: Source, split: str, moments: dict[Moment, dict[int, Shot]]) -> set[Moment]:
    """The frames of the official list if the source has it, or else those with labels."""
    if file := split in _LISTS and source.files.one(re.escape(_LISTS[split])):
        listed = _listed(file)
        if missing := sorted(listed - moments.keys()):
            frames = name_some([f"{context}/{time}" for context, time in missing], 2)
            raise UserError(f"{file.path} lists frames that the source lacks: {frames}.")
        return listed
    labelled = {key for key, shots in moments.items() if any(s.label for s in shots.values())}
    bare = sorted({context for context, _ in moments} - {context for context, _ in labelled})
    if bare and split == "test":
        raise SplitLeftOut(
            f"to know which test frames count, add {_LISTS[split]} from {_LISTS_AT}."
        )
    if bare:
        message = f"no panoptic labels in the {split} segment {name_some(bare, 2)}"
        if not labelled:
            raise SplitLeftOut(
                f"{message}. Only some segments have them, from v1.4.2 on, and v2 keeps "
                "them in camera_segmentation/."
            )
        print(f"Left out, with {message}.")
    return labelled


def _label(shot: Shot, place: str) -> Panoptic:
    assert shot.label
    with about(place):
        return decode_label(shot.label(), LABELS)


def _coverage(shot: Shot, place: str) -> np.ndarray:
    assert shot.label
    with about(place):
        label = shot.label()
        if not label.coverage:
            return np.ones(decode_values(label.png).shape, np.uint8)
        return np.maximum(decode_values(label.coverage), 1)


def _frame(shot: Shot) -> Frame:
    name = str(shot.timestamp)
    if not shot.label_file:
        return Frame(name, shot.image, withheld=True)
    place = f"{shot.label_file.path}: {name}, {CAMERAS[shot.camera]}"
    label = functools.partial(_label, shot, place)
    coverage = functools.partial(_coverage, shot, place)
    return Frame(name, shot.image, label, (shot.label_file,), coverage=coverage)


def _read(source: Source, split: str) -> list[FrameSequence]:
    moments: dict[Moment, dict[int, Shot]] = collections.defaultdict(dict)
    for shots in _segments(source, split):
        for shot in shots:
            moments[shot.context, shot.timestamp].setdefault(shot.camera, shot)
    # Global ids hold within one sequence_id, of which a training segment has several.
    contexts: dict[str, dict[str, list[dict[int, Shot]]]] = collections.defaultdict(dict)
    for context, time in sorted(_wanted(source, split, moments) if moments else ()):
        views = moments[context, time]
        for camera, name in CAMERAS.items():
            if camera not in views or (split != "test" and not views[camera].label):
                lack = "a label for the camera" if camera in views else "the camera"
                raise UserError(f"frame {time} of segment {context} lacks {lack} {name}.")
        contexts[context].setdefault(views[camera].sequence_id, []).append(views)

    sequences = []
    for context, groups in contexts.items():
        for number, group in enumerate(groups.values()):
            scene = f"{context}.{number}" if len(groups) > 1 else context
            for camera, name in CAMERAS.items():
                frames = [_frame(views[camera]) for views in group]
                sequences.append(
                    FrameSequence(f"{scene}-{name}", frames, scene, group[0][camera].calibration)
                )
    return sequences


WAYMO = Dataset(
    "waymo",
    lambda source: LABELS,
    _read,
    ScoringProtocol(
        "Waymo (wSTQ over five cameras; VPQ within a camera is unofficial)", fill_void=True
    ),
    "It needs the Perception data from waymo.com/open in folders named training, validation and "
    "testing: v1.4.2 or later's .tfrecord files, or v2's camera_image, camera_segmentation and "
    "camera_calibration folders.",
    submission="waymo",
    spacing=2,
    rate=5,
    description="The Waymo Open Dataset's panoramic video panoptic labels: drives seen by five "
    "cameras, in which an object keeps its id over time and from one camera to the next.",
    citation=citations.WAYMO,
    homepage="https://waymo.com/open",
)
