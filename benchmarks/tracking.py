"""Trackers on real motion and occlusion: the KITTI MOTS masks of Voigtlaender et al."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from benchmarks.peers import run_deeplab2
from benchmarks.timing import median_seconds, peer_file, unless_missing
from vps_jax.datasets.kitti_mots import LABELS
from vps_jax.formats import MaskSource
from vps_jax.formats.reading import read_masks as read_files
from vps_jax.inference.track import track
from vps_jax.io.files import FileTree
from vps_jax.metrics import STQ
from vps_jax.structures import VOID, Panoptic

RATE = 10  # Frames a second.
# The tracker's settings were fitted on the first six. The others took part in two choices.
SEQUENCES = {
    "tuned": ("0000", "0003", "0005", "0011", "0015", "0019"),
    "other": ("0001", "0004", "0009", "0012", "0017", "0020"),
}
_SLOTS = 32


def read_masks(sequence: str) -> Iterator[Panoptic]:
    """Slot 1 is all that is no object, and the objects follow."""
    source = MaskSource(FileTree([peer_file("KITTI_MOTS", f"{sequence}.txt")]), LABELS)
    for read in read_files(source).frames.values():
        frame = read()
        objects = np.flatnonzero(frame.track_ids)
        slot_of, (classes, ids) = np.ones(256, np.uint8), np.zeros((2, _SLOTS), np.int32)
        slot_of[objects] = slots = 2 + np.arange(len(objects))
        classes[0], classes[slots], ids[slots] = (
            VOID,
            frame.classes[objects],
            frame.track_ids[objects],
        )
        yield Panoptic(cv2.LUT(frame.slots, slot_of), classes, ids, np.ones(_SLOTS, np.float32))


def shuffled(truth: Panoptic, rng: np.random.Generator) -> Panoptic:
    """The same masks, with neither ids nor the order of slots to go by."""
    order = np.r_[0, 1, 2 + rng.permutation(_SLOTS - 2)]
    slots = cv2.LUT(truth.slots, np.resize(np.argsort(order), 256).astype(np.uint8))
    ids = np.arange(_SLOTS, dtype=np.int32) * (truth.track_ids[order] != 0)
    return Panoptic(slots, truth.classes[order], ids, truth.scores)


def damaged(truth: Panoptic, rng: np.random.Generator) -> Panoptic:
    """A tenth of the masks missing, and outlines moved by a smooth field of about two pixels."""
    missing = (rng.random(_SLOTS) < 0.1) & (truth.track_ids != 0)
    slots = cv2.LUT(truth.slots, np.resize(np.where(missing, 1, range(_SLOTS)), 256).astype("u1"))
    height, width = slots.shape
    shifts = rng.normal(0, 2, (height // 16, width // 16, 2)).astype(np.float32)
    method = cv2.INTER_NEAREST | cv2.WARP_RELATIVE_MAP
    field = cv2.resize(shifts, (width, height), interpolation=cv2.INTER_CUBIC)
    slots = cv2.remap(slots, field, None, method, borderMode=cv2.BORDER_REPLICATE)
    return truth._replace(slots=slots, track_ids=truth.track_ids * ~missing)


def association(names: Iterable[str], sequences: Iterable[str]) -> dict[str, float]:
    """AQ of each tracker in each condition."""
    metrics: dict[str, STQ] = collections.defaultdict(lambda: STQ(LABELS))
    for sequence in sequences:
        truth, rng = list(read_masks(sequence)), np.random.default_rng(int(sequence))
        clean = [shuffled(frame, rng) for frame in truth]
        conditions = {
            "all frames": (clean, 1),
            "every second frame": (clean, 2),
            "damaged": ([shuffled(damaged(frame, rng), rng) for frame in truth], 1),
        }
        for name, (condition, (frames, step)) in itertools.product(names, conditions.items()):
            results = track(frames[::step], tracker=name, rate=RATE / step)
            for true, found in zip(truth[::step], results):
                metrics[f"{name}, {condition}"].update(true, found, sequence)
    return {key: metric.result()["aq"] for key, metric in metrics.items()}


def tracking() -> dict[str, Any]:
    """Seconds a frame beside DeepLab2's IoU tracker, and AQ beside the paper's rule, `iou`."""
    rng = np.random.default_rng(0)
    frames = [shuffled(frame, rng) for frame in read_masks(SEQUENCES["other"][0])]
    maps = np.stack([frame.semantic * 10_000 + frame.instance for frame in frames])
    peer = unless_missing(lambda: float(run_deeplab2("track", maps=maps)["seconds"]) / len(maps))
    (ours,) = median_seconds(lambda: collections.deque(track(frames), 0), rounds=3)
    quality = {
        f"AQ, {part}, {key}": value
        for part, sequences in SEQUENCES.items()
        for key, value in association(("memory", "iou"), sequences).items()
    }
    return {"ours": ours / len(frames), **peer(), **quality}
