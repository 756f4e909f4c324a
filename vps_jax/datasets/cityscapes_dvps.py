"""Cityscapes-DVPS: the labelled frames of Cityscapes-VPS alone. Its depth maps aren't read."""

import collections

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, labelled_frame
from vps_jax.datasets.cityscapes import LABELS, NAME
from vps_jax.errors import UserError, name_some
from vps_jax.formats.dvps import TRUE_VOID, decode_instance_train_ids
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import VOID

_FRAMES = 6


def _read(source: Source, split: str) -> list[FrameSequence]:
    stem = rf"{split}/(\d+_\d+(?:_{NAME})?)"
    images = source.files.find(rf"{stem}_leftImg8bit\.png")
    maps = source.files.find(rf"{stem}_gtFine_instanceTrainIds\.png")
    if maps and (missing := sorted(images.keys() - maps.keys())):
        raise UserError(f"Cityscapes-DVPS has no {split} label for {name_some(missing, 3)}.")
    clips: dict[str, list[Frame]] = collections.defaultdict(list)
    for name in sorted({*images, *maps}):
        frame = labelled_frame(
            name, images.get(name), maps.get(name), decode_instance_train_ids, LABELS
        )
        clips[name.partition("_")[0]].append(frame)
    for clip, frames in clips.items():
        if len(frames) != _FRAMES:
            raise UserError(f"{split} clip {clip} has {len(frames)} frames, and needs {_FRAMES}.")
    return [FrameSequence(*item) for item in clips.items()]


CITYSCAPES_DVPS = Dataset(
    "cityscapes_dvps",
    lambda source: LABELS,
    _read,
    ScoringProtocol("Cityscapes-DVPS (VPQ over 1 to 4 frames, without depth; STQ is unofficial)"),
    "It needs the video_sequence folder that github.com/joe-siyuan-qiao/ViP-DeepLab describes.",
    submission="dvps",
    spacing=5,
    rate=17 / 5,
    clip_in_name=True,
    stills="cityscapes",
    train_ids={
        **{index: index for index in range(len(LABELS))},
        len(LABELS): VOID,
        TRUE_VOID: VOID,
    },
    description="Cityscapes-DVPS: the six labelled frames of each Cityscapes-VPS clip, as "
    "ViP-DeepLab's authors published them. Their depth maps are left out.",
    citation=citations.VIP_DEEPLAB + citations.CITYSCAPES_VPS + citations.CITYSCAPES,
    homepage="https://github.com/joe-siyuan-qiao/ViP-DeepLab",
)
