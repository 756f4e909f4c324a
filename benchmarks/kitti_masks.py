"""Masks of real KITTI drives: the MOTS labels of Voigtlaender et al., and a Mask R-CNN's."""

import collections
import json
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.timing import peer_file
from vps_jax.datasets.kitti_mots import LABELS
from vps_jax.formats import MaskSource
from vps_jax.formats.painting import Layer, paint
from vps_jax.formats.reading import read_masks
from vps_jax.formats.regions import from_rle
from vps_jax.io.files import FileTree
from vps_jax.structures import VOID, Panoptic

RATE = 10  # Frames a second.
# The tracker's settings were fitted on parts of the `tuned` drives.
DRIVES = {
    "tuned": ("0000", "0001", "0005", "0011", "0015", "0019", "0020"),
    "other": ("0003", "0004", "0009", "0012", "0017"),
}
_SLOTS = 32


def read_truth(drive: str) -> Iterator[Panoptic]:
    """With its regions to ignore as void."""
    source = MaskSource(FileTree([peer_file("KITTI_MOTS", f"{drive}.txt")]), LABELS)
    return (read() for read in read_masks(source).frames.values())


def as_result(truth: Panoptic) -> Panoptic:
    """Slot 1 is all that is no object, and the objects follow."""
    objects = np.flatnonzero(truth.track_ids)
    slot_of, (classes, ids) = np.ones(256, np.uint8), np.zeros((2, _SLOTS), np.int32)
    slot_of[objects] = slots = 2 + np.arange(len(objects))
    classes[0], classes[slots], ids[slots] = VOID, truth.classes[objects], truth.track_ids[objects]
    return Panoptic(cv2.LUT(truth.slots, slot_of), classes, ids, np.ones(_SLOTS, np.float32))


def shuffled(result: Panoptic, rng: np.random.Generator) -> Panoptic:
    """The same masks, with neither ids nor the order of slots to go by."""
    order = np.r_[0, 1, 2 + rng.permutation(_SLOTS - 2)]
    slots = cv2.LUT(result.slots, np.resize(np.argsort(order), 256).astype(np.uint8))
    ids = np.arange(_SLOTS, dtype=np.int32) * (result.track_ids[order] != 0)
    return Panoptic(slots, result.classes[order], ids, result.scores)


def damaged(result: Panoptic, rng: np.random.Generator) -> Panoptic:
    """A tenth of the masks missing, and outlines moved by a smooth field of about two pixels."""
    missing = (rng.random(_SLOTS) < 0.1) & (result.track_ids != 0)
    slots = cv2.LUT(result.slots, np.resize(np.where(missing, 1, range(_SLOTS)), 256).astype("u1"))
    height, width = slots.shape
    shifts = rng.normal(0, 2, (height // 16, width // 16, 2)).astype(np.float32)
    method = cv2.INTER_NEAREST | cv2.WARP_RELATIVE_MAP
    field = cv2.resize(shifts, (width, height), interpolation=cv2.INTER_CUBIC)
    slots = cv2.remap(slots, field, None, method, borderMode=cv2.BORDER_REPLICATE)
    return result._replace(slots=slots, track_ids=result.track_ids * ~missing)


def read_mask_rcnn(drive: str, truth: list[Panoptic]) -> list[Panoptic]:
    """From COCO results, in which an image's id is its drive's name and its frame's number."""
    layers: dict[int, list[Layer]] = collections.defaultdict(list)
    size = truth[0].slots.shape[0], truth[0].slots.shape[1]
    for x in json.loads(peer_file("MASK_RCNN", "coco_instances_results.json").read_text()):
        if x["image_id"].startswith(drive):
            frame = layers[int(x["image_id"][len(drive) :])]
            region = from_rle(x["segmentation"], size)
            frame.append(Layer(region, x["category_id"], len(frame) + 1, x["score"], 0))
    return [paint(layers[number], size, 0).panoptic() for number in range(len(truth))]
