"""Cityscapes' finely labelled stills, and the frames and label values that its relatives share."""

import dataclasses

import numpy as np

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, FrameSequence, Source, labelled_frame
from vps_jax.datasets.label_spaces import CITYSCAPES as LABELS
from vps_jax.errors import UserError, name_some
from vps_jax.formats.label_files import checked
from vps_jax.io.files import File
from vps_jax.io.images import decode_values
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import VOID, Panoptic

NAME = r"[a-z-]+_\d{6}_\d{6}"  # City, drive and frame.
_LAST_LABEL_ID = 33


def gt_fine(source: Source, split: str, kind: str) -> dict[str, File]:
    """`kind` is instanceIds or color."""
    return source.files.find(rf"{split}/[^/]+/({NAME})_gtFine_{kind}\.png")


def frames_of(source: Source, archive: str, split: str) -> dict[str, File]:
    """`archive` is leftImg8bit or leftImg8bit_sequence."""
    return source.files.find(rf"{archive}/{split}/[^/]+/({NAME})_leftImg8bit\.png")


def _decode(content: bytes) -> Panoptic:
    """A value is 1000 × label id + object number, or a label id alone: stuff, or a crowd."""
    train_ids = np.full(_LAST_LABEL_ID + 1, VOID)
    train_ids[list(LABELS.label_ids)] = range(len(LABELS))

    def decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        label_ids = np.where(values < 1000, values, values // 1000)
        if label_ids.max() > _LAST_LABEL_ID:
            raise UserError(f"{values[label_ids.argmax()]} isn't a value of gtFine's instanceIds.")
        return checked(train_ids[label_ids], values * (values >= 1000), LABELS)

    return Panoptic.from_codes(decode_values(content), decode)


def _read(source: Source, split: str) -> list[FrameSequence]:
    stills, maps = frames_of(source, "leftImg8bit", split), gt_fine(source, split, "instanceIds")
    if split != "test" and maps and (missing := sorted(stills.keys() - maps.keys())):
        raise UserError(f"gtFine has no {split} instanceIds file for {name_some(missing, 3)}.")
    # The sequence archive holds the stills too, under the same names.
    images = frames_of(source, "leftImg8bit_sequence", split) | stills
    names = sorted({*stills, *maps})
    if split == "test":  # Its gtFine files are blanks.
        frames = [labelled_frame(name, images.get(name), None, _decode) for name in names]
        frames = [dataclasses.replace(frame, withheld=True) for frame in frames]
    else:
        frames = [labelled_frame(name, images.get(name), maps.get(name), _decode) for name in names]
    return [FrameSequence(frame.name, [frame]) for frame in frames]


CITYSCAPES = Dataset(
    "cityscapes",
    lambda source: LABELS,
    _read,
    ScoringProtocol("Cityscapes (panopticapi's PQ; cityscapesScripts' mIoU)", windows=()),
    "It needs gtFine_trainvaltest.zip, and leftImg8bit_trainvaltest.zip or "
    "leftImg8bit_sequence_trainvaltest.zip, from cityscapes-dataset.com.",
    submission="cityscapes",
    description="Cityscapes: stills of city streets, taken from a car, with fine panoptic labels.",
    citation=citations.CITYSCAPES,
    homepage="https://www.cityscapes-dataset.com",
)
