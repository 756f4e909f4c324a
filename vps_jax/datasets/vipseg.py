"""VIPSeg, at the 720 rows that it is scored at: the authors' VIPSeg_720P, or the same resizing."""

import dataclasses
import io

import numpy as np
from PIL import Image

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, labelled_frame
from vps_jax.datasets.step import pair_frames
from vps_jax.errors import UserError, name_some
from vps_jax.formats.categories import read_categories
from vps_jax.formats.segment_ids import decode_true_rgb_ids
from vps_jax.formats.vipseg import from_panomask
from vps_jax.io.files import File
from vps_jax.io.images import decode_image, decode_values
from vps_jax.io.json_files import json_fields
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import LabelSpace, Panoptic

_HEIGHT = 720
_FRAME = r"([^/]+)/(\d+)"
_DOWNLOAD = (
    "It needs imgs and panomasks, train.txt, val.txt, test.txt and panoVIPSeg_categories.json, "
    "from github.com/VIPSeg-Dataset/VIPSeg-Dataset."
)


def _resized(pixels: np.ndarray, method: Image.Resampling) -> Image.Image:
    """With Pillow, as the authors do: other libraries pick other nearest pixels."""
    height, width = pixels.shape[:2]
    return Image.fromarray(pixels).resize((int(_HEIGHT * width / height), _HEIGHT), method)


def _image_at_720(file: File) -> File:
    def read() -> bytes:
        pixels = decode_image(content := file.read())
        if len(pixels) == _HEIGHT:
            return content
        _resized(pixels, Image.Resampling.BILINEAR).save(buffer := io.BytesIO(), "JPEG")
        return buffer.getvalue()

    return dataclasses.replace(file, read=read)


def _label_at_720(content: bytes, labels: LabelSpace) -> Panoptic:
    panomask = decode_values(content).astype(np.int32)
    return from_panomask(np.asarray(_resized(panomask, Image.Resampling.NEAREST)), labels)


def _labels(source: Source) -> LabelSpace:
    listings = source.files.find(r"(panoVIPSeg_categories|panoptic_gt_VIPSeg_\w+)\.json")
    if not listings:
        raise UserError(f"found no panoVIPSeg_categories.json in {source.files}. {_DOWNLOAD}")
    return read_categories(min(listings.values(), key=lambda file: file.size))


def _from_json(
    source: Source, listing: File, images: dict[tuple[str, str], File]
) -> list[FrameSequence]:
    """The form that the authors' scorer reads: panomasksRGB with panoptic_gt_VIPSeg_SPLIT.json."""
    labels, maps = _labels(source), source.files.find(rf"panomasksRGB/{_FRAME}\.png")

    def frame(video: str, entry: dict) -> Frame:
        key = (video, entry["image_id"])
        if key not in maps:
            raise UserError(f"panomasksRGB has no {'/'.join(key)}.png.")
        label = (maps[key], decode_true_rgb_ids, entry["segments_info"], labels)
        return labelled_frame(key[1], images.get(key), *label, listing=listing)

    with json_fields(listing) as content:
        videos = {video["video_id"]: video["annotations"] for video in content["annotations"]}
        return [
            FrameSequence(name, [frame(name, entry) for entry in videos[name]]) for name in videos
        ]


def _read(source: Source, split: str) -> list[FrameSequence]:
    find = source.files.find
    images = find(rf"imgs/{_FRAME}\.jpg") | find(rf"images/{_FRAME}\.jpg")
    images = {key: _image_at_720(file) for key, file in images.items()}
    maps = find(rf"(?<!_720P/)panomasks/{_FRAME}\.png") | find(
        rf"VIPSeg_720P/panomasks/{_FRAME}\.png"
    )
    names = source.files.one(rf"{split}\.txt")
    if not (names and (maps or split == "test")):
        listing = source.files.one(rf"panoptic_gt_VIPSeg_{split}\.json")
        return _from_json(source, listing, images) if listing else []

    videos = set(names.read().decode("utf-8-sig", "replace").split())
    images, maps = ({k: f for k, f in files.items() if k[0] in videos} for files in (images, maps))
    missing = sorted(videos - {video for video, _ in images | maps})
    if maps:
        missing += sorted("/".join(key) for key in images.keys() - maps.keys())
    if missing and (images or maps):
        raise UserError(f"{names.path} lists videos that lack files: {name_some(missing, 3)}.")
    return pair_frames(images, maps, split, _label_at_720, _labels(source))


VIPSEG = Dataset(
    "vipseg",
    _labels,
    _read,
    ScoringProtocol(
        "VIPSeg (VPQ over 1, 2, 4, 6 and 8 frames at 720p; STQ)", (1, 2, 4, 6, 8), fill_void=True
    ),
    _DOWNLOAD,
    rate=5,
    submission="vipseg",
    description="VIPSeg: videos of many kinds of scene, with panoptic labels in 124 classes. "
    "Frames and labels are resized to 720 rows, as the benchmark scores them.",
    citation=citations.VIPSEG,
    homepage="https://github.com/VIPSeg-Dataset/VIPSeg-Dataset",
)
