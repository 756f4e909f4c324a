"""The STEP layout: images/SPLIT/SEQUENCE/FRAME and panoptic_maps/SPLIT/SEQUENCE/FRAME.png."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping

from vps_jax.datasets import citations, label_spaces
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, labelled_frame
from vps_jax.errors import UserError
from vps_jax.formats.mots import KITTI_CLASSES
from vps_jax.formats.step import decode_step
from vps_jax.io.files import File, natural_key
from vps_jax.io.images import IMAGE_SUFFIX
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import LabelSpace, Panoptic

Files = Mapping[tuple[str, str], File]  # By sequence and frame.


def pair_frames(
    images: Files, maps: Files, split: str, decode: Callable[..., Panoptic], labels: LabelSpace
) -> list[FrameSequence]:
    """Sequences in numeric order. All frames of a test split that has no labels are withheld."""
    frames: dict[str, list[Frame]] = collections.defaultdict(list)
    for key in sorted({*images, *maps}, key=lambda key: [natural_key(part) for part in key]):
        frame = labelled_frame(key[1], images.get(key), maps.get(key), decode, labels)
        frames[key[0]].append(dataclasses.replace(frame, withheld=split == "test" and not maps))
    return [FrameSequence(*item) for item in frames.items()]


def _read(labels: LabelSpace, source: Source, split: str) -> list[FrameSequence]:
    images = source.files.find(rf"images/{split}/([^/]+)/(\d+){IMAGE_SUFFIX}")
    maps = source.files.find(rf"panoptic_maps/{split}/([^/]+)/(\d+)\.png")
    if split != "train" and maps and (unlabelled := sorted(images.keys() - maps.keys())):
        raise UserError(
            f"{images[unlabelled[0]].path} has no label, and this benchmark scores every frame. "
            "For partly labelled video, use the custom data set."
        )
    sequences = pair_frames(images, maps, split, decode_step, labels)
    for sequence in sequences:
        for before, after in itertools.pairwise(sequence.frames):
            if before.image and int(after.name) != int(before.name) + 1:
                raise UserError(
                    f"{before.image.path} is followed by frame {after.name}. Restore the frames "
                    "between them: a sequence must have no gaps."
                )
    return sequences


def _dataset(name: str, title: str, labels: LabelSpace, images: str) -> Dataset:
    return Dataset(
        name,
        lambda source: labels,
        functools.partial(_read, labels),
        ScoringProtocol(
            f"{title} (DeepLab2's STQ; VPQ over 1 to 4 frames is unofficial)", fill_void=True
        ),
        f"It needs {images} as images/SPLIT/SEQUENCE/FRAME.png, and the {title} labels as "
        "panoptic_maps/SPLIT/SEQUENCE/FRAME.png.",
        description=f"{title}: {images}, with a class for every pixel and a track id for "
        "every object.",
        citation=citations.STEP,
        categories=KITTI_CLASSES,
        homepage="https://github.com/google-research/deeplab2",
    )


KITTI_STEP = _dataset(
    "kitti_step", "KITTI-STEP", label_spaces.KITTI_STEP, "KITTI's tracking frames"
)
MOTCHALLENGE_STEP = _dataset(
    "motchallenge_step", "MOTChallenge-STEP", label_spaces.MOTCHALLENGE_STEP, "the MOTS frames"
)
