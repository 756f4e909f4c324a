"""COCO panoptic 2017."""

import dataclasses
import functools
import posixpath

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, labelled_frame
from vps_jax.errors import UserError, name_some
from vps_jax.formats.base import Origin
from vps_jax.formats.categories import read_categories
from vps_jax.formats.segment_ids import decode_scored_rgb_ids, decode_true_rgb_ids
from vps_jax.io.json_files import json_fields
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import VOID, LabelSpace

_DOWNLOAD = (
    "It needs panoptic_annotations_trainval2017.zip, train2017.zip and val2017.zip from "
    "cocodataset.org; for test, test2017.zip and image_info_test2017.zip."
)


def _labels(source: Source) -> LabelSpace:
    listings = source.files.find(r"panoptic_(train|val)2017\.json")
    if not listings:
        raise UserError(f"found no panoptic_val2017.json in {source.files}. {_DOWNLOAD}")
    return read_categories(listings.get("val") or listings["train"], ids_are_positions=False)


def _stem(entry: dict) -> str:
    return posixpath.splitext(entry["file_name"])[0]


def _read(source: Source, split: str) -> list[FrameSequence]:
    name = "image_info_test-dev" if split == "test" else f"panoptic_{split}"
    listing = source.files.one(rf"{name}2017\.json")
    if listing is None:
        return []
    images = source.files.find(rf"{split}2017/([^/]+)\.jpg")
    with json_fields(listing) as content:
        ids = {_stem(image): image.get("id", _stem(image)) for image in content["images"]}
        entries = {x.get("image_id", ids.get(_stem(x))): x for x in content.get("annotations", [])}
        pngs = {name: _stem(entries[number]) for name, number in ids.items() if number in entries}
        segments = {name: entries[ids[name]]["segments_info"] for name in pngs}
    names = sorted(ids)
    if split == "test":
        return [
            FrameSequence(
                name,
                [Frame(name, images.get(name), withheld=True, origin=Origin(image_id=ids[name]))],
            )
            for name in names
        ]

    labels, maps = _labels(source), source.files.find(rf"panoptic_{split}2017/([^/]+)\.png")
    if missing := [name for name in names if pngs.get(name) not in maps]:
        raise UserError(f"COCO has no {split} annotation or label PNG for {name_some(missing, 3)}.")

    def frame(name: str) -> Frame:
        file, given = maps[pngs[name]], (segments[name], labels)
        return dataclasses.replace(
            labelled_frame(
                name, images.get(name), file, decode_true_rgb_ids, *given, listing=listing
            ),
            scored_label=functools.partial(file.decode, decode_scored_rgb_ids, *given),
            origin=Origin(image_id=ids[name]),
        )

    return [FrameSequence(name, [frame(name)]) for name in names]


COCO_PANOPTIC = Dataset(
    "coco_panoptic",
    _labels,
    _read,
    ScoringProtocol("COCO (panopticapi's PQ)", windows=()),
    _DOWNLOAD,
    submission="coco",
    train_ids={0: VOID, **{index + 1: index for index in range(133)}},
    description="COCO 2017: photographs of everyday scenes, with panoptic labels in 133 classes.",
    citation=citations.COCO_PANOPTIC,
    homepage="https://cocodataset.org",
)
