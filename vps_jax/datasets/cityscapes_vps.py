"""Cityscapes-VPS: clips of 30 frames from Cityscapes val, with every fifth frame labelled.

It reads the download (cls and inst, with gtFine for the 20th frame), and what the authors'
scripts make of it (panoptic_inst, or panoptic_video with its JSON).
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable

from vps_jax.datasets import citations, cityscapes
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source
from vps_jax.datasets.cityscapes import LABELS, NAME
from vps_jax.errors import UserError, name_some
from vps_jax.formats.segment_ids import decode_true_rgb_ids
from vps_jax.formats.vpsnet import decode_cls_and_inst, decode_panoptic_inst
from vps_jax.io.files import File
from vps_jax.io.json_files import json_fields
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import Panoptic

Label = tuple[Callable[[], Panoptic], tuple[File, ...]]  # How to read it, and from which files.

_ID = rf"\d{{4}}_\d{{4}}_{NAME}"  # Clip, index, and the Cityscapes name.
_PREFIX = len("0000_0000_")
_CLIP_LENGTH = 30
_LABELLED = range(4, _CLIP_LENGTH, 5)


def _each[T](ids: list[str], table: dict[str, T], what: str) -> list[T]:
    if missing := [frame_id for frame_id in ids if frame_id not in table]:
        raise UserError(f"Cityscapes-VPS has no {what} for {name_some(missing, 3)}.")
    return [table[frame_id] for frame_id in ids]


def _labels(source: Source, split: str, ids: list[str]) -> dict[str, Label]:
    """From the first form of the labels that the source has; empty if it has none."""

    def folder(name: str) -> dict[str, File]:
        files = source.files.find(rf"{name}/({_ID})_[^/]*\.png")
        return {frame_id: files[frame_id] for frame_id in ids if frame_id in files}

    if colors := folder("cls"):
        pairs = []
        for name, kind, files in ("cls", "color", colors), ("inst", "instanceIds", folder("inst")):
            fine = cityscapes.gt_fine(source, "val", kind)
            files = {i: fine[i[_PREFIX:]] for i in ids[3::6] if i[_PREFIX:] in fine} | files
            hint = f"{name}/ file (a clip's fourth comes from gtFine_trainvaltest.zip)"
            pairs.append(_each(ids, files, hint))
        return {
            i: (
                functools.partial(decode_cls_and_inst, colors_file, instances_file, LABELS),
                (colors_file, instances_file),
            )
            for i, colors_file, instances_file in zip(ids, *pairs)
        }
    if maps := folder("panoptic_inst"):
        return {
            i: (functools.partial(file.decode, decode_panoptic_inst, LABELS), (file,))
            for i, file in zip(ids, _each(ids, maps, "panoptic_inst/ file"))
        }
    listing = source.files.one(rf"panoptic_gt_{split}_city_vps\.json")
    if listing and (maps := folder("panoptic_video")):
        with json_fields(listing) as content:
            segments = {
                entry["image_id"]: entry["segments_info"] for entry in content["annotations"]
            }
        by_train_id = dataclasses.replace(LABELS, label_ids=())
        entries = _each(ids, maps, "panoptic_video/ file"), _each(ids, segments, "annotation")
        return {
            i: (
                functools.partial(file.decode, decode_true_rgb_ids, info, by_train_id),
                (file, listing),
            )
            for i, file, info in zip(ids, *entries)
        }
    return {}


def _clips(listing: File) -> dict[str, dict[int, str]]:
    """For each clip, the ids of its labelled frames by their frame numbers."""
    clips: dict[str, dict[int, str]] = collections.defaultdict(dict)
    with json_fields(listing) as content:
        for frame_id in sorted(image["id"] for image in content["images"]):
            if not re.fullmatch(_ID, frame_id):
                raise UserError(f"{frame_id!r} isn't a Cityscapes-VPS frame id.")
            clips[frame_id[:4]][int(frame_id[-6:])] = frame_id
        for clip, labelled in clips.items():
            if [number - min(labelled) + _LABELLED[0] for number in labelled] != list(_LABELLED):
                raise UserError(
                    f"clip {clip} lists frames {list(labelled)}, not 6 that are 5 apart."
                )
    return clips


def _read(source: Source, split: str) -> list[FrameSequence]:
    find = source.files.one
    listing = find(rf"panoptic_im_{split}_city_vps\.json") or find(
        rf"panoptic_gt_{split}_city_vps\.json"
    )
    if listing is None:
        return []
    clips = _clips(listing)
    labels = _labels(source, split, [i for labelled in clips.values() for i in labelled.values()])
    images = source.files.find(rf"{split}/img/\d{{4}}_\d{{4}}_({NAME})_[^/]*\.png")
    images |= source.files.find(rf"{split}/img_all/({NAME})_leftImg8bit\.png")
    images |= cityscapes.frames_of(source, "leftImg8bit_sequence", "val")

    sequences = []
    for clip, labelled in clips.items():
        start = min(labelled) - _LABELLED[0]
        drive = labelled[min(labelled)][_PREFIX:-6]
        frames = []
        for number in range(start, start + _CLIP_LENGTH):
            name = f"{drive}{number:06}"
            frame_id = labelled.get(number, name)
            read_label, files = labels.get(frame_id, (None, ()))
            withheld = split == "test" and number in labelled and not labels
            frames.append(Frame(frame_id, images.get(name), read_label, files, withheld))
        sequences.append(FrameSequence(clip, frames))
    return sequences


CITYSCAPES_VPS = Dataset(
    "cityscapes_vps",
    lambda source: LABELS,
    _read,
    ScoringProtocol("Cityscapes-VPS (VPSNet's VPQ over 1 to 4 labelled frames; STQ is unofficial)"),
    "It needs cityscapes-vps-dataset-1.0.zip from github.com/mcahny/vps, and "
    "gtFine_trainvaltest.zip and leftImg8bit_sequence_trainvaltest.zip from "
    "cityscapes-dataset.com.",
    submission="vpsnet",
    rate=17,
    clip_in_name=True,
    stills="cityscapes",
    image_advice="Memory, flow and tracking need the frames next to the labelled ones, and a tree "
    "from the authors' scripts has none for train. Add leftImg8bit_sequence_trainvaltest.zip, or "
    "its folder, to the source.",
    description="Cityscapes-VPS: 500 clips of 30 frames from the val split of Cityscapes. Every "
    "fifth frame has panoptic labels, in which an object keeps its id through the clip.",
    citation=citations.CITYSCAPES_VPS + citations.CITYSCAPES,
    homepage="https://github.com/mcahny/vps",
)
