"""KITTI MOTS: instances_txt/SEQUENCE.txt or instances/SEQUENCE/FRAME.png, and KITTI's frames."""

import posixpath

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source
from vps_jax.formats import MaskSource, get_format
from vps_jax.formats.mots import KITTI_CLASSES
from vps_jax.formats.pairing import by_sequence
from vps_jax.io.images import IMAGE_SUFFIX
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import LabelSpace

LABELS = LabelSpace(
    ("background", *KITTI_CLASSES.values()),
    (False, True, True),
    ((0, 0, 0), (0, 0, 142), (220, 20, 60)),
)
_DRIVES = {f"{number:04}" for number in range(21)}
_VAL = {f"{number:04}" for number in (2, 6, 7, 8, 10, 13, 14, 16, 18)}


def _sequences(source: Source) -> list[FrameSequence]:
    labels = MaskSource(source.files, LABELS)
    for name in "mots_txt", "mots_png":
        if (claims := get_format(name).recognise) and claims(labels):
            labels.format = name
            break
    else:
        return []
    masks = get_format(name).read_all(labels)
    images = source.files.find(rf"(?<!testing/)(?:image_02|images)/(\d+)/(\d+){IMAGE_SUFFIX}")
    sequences = []
    for sequence, names in by_sequence(masks.frames).items():
        drive = posixpath.basename(sequence)
        frames = []
        for name in names:
            files = tuple(filter(None, [masks.origins[sequence, name].file]))
            frames.append(
                Frame(name, images.get((drive, name)), masks.frames[sequence, name], files)
            )
        sequences.append(FrameSequence(drive, frames))
    return sequences


def _read(source: Source, split: str) -> list[FrameSequence]:
    return [x for x in source.once(_sequences) if split == ("val" if x.name in _VAL else "train")]


def _whole(source: Source, split: str | None) -> list[FrameSequence]:
    """A truth that has only some of the drives is scored whole, unless a part of it is named."""
    sequences = source.once(_sequences)
    is_official = {sequence.name for sequence in sequences} >= _DRIVES
    return [] if is_official or (split and _read(source, split)) else sequences


KITTI_MOTS = Dataset(
    "kitti_mots",
    lambda source: LABELS,
    _read,
    ScoringProtocol(
        "KITTI MOTS (TrackEval's HOTA, CLEAR and Identity)", tracks=True, panoptic=False
    ),
    "It needs instances_txt.zip or instances.zip of KITTI MOTS and, to train, KITTI's tracking "
    "frames as image_02/SEQUENCE/FRAME.png.",
    submission="mots_txt",
    description="KITTI MOTS: KITTI's tracking frames, with a mask and a track id for each car "
    "and pedestrian.",
    citation=citations.MOTS,
    homepage="https://www.vision.rwth-aachen.de/page/mots",
    whole=_whole,
    categories=KITTI_CLASSES,
    open_ended=True,
)
