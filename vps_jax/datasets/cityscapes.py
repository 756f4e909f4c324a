"""Cityscapes' finely labelled stills, and the frames that its relatives share."""

from vps_jax.datasets import citations
from vps_jax.datasets.base import Dataset, Frame, FrameSequence, Source, labelled_frame
from vps_jax.datasets.label_spaces import CITYSCAPES as LABELS
from vps_jax.errors import UserError, name_some
from vps_jax.formats.cityscapes import decode_instance_ids
from vps_jax.io.files import File
from vps_jax.metrics.scorer import ScoringProtocol

NAME = r"[a-z-]+_\d{6}_\d{6}"  # City, drive and frame.


def gt_fine(source: Source, split: str, kind: str) -> dict[str, File]:
    """`kind` is instanceIds or color."""
    return source.files.find(rf"{split}/[^/]+/({NAME})_gtFine_{kind}\.png")


def frames_of(source: Source, archive: str, split: str) -> dict[str, File]:
    """`archive` is leftImg8bit or leftImg8bit_sequence."""
    return source.files.find(rf"{archive}/{split}/[^/]+/({NAME})_leftImg8bit\.png")


def _read(source: Source, split: str) -> list[FrameSequence]:
    stills, maps = frames_of(source, "leftImg8bit", split), gt_fine(source, split, "instanceIds")
    if split != "test" and maps and (missing := sorted(stills.keys() - maps.keys())):
        raise UserError(f"gtFine has no {split} instanceIds file for {name_some(missing, 3)}.")
    # The sequence archive holds the stills too, under the same names.
    images = frames_of(source, "leftImg8bit_sequence", split) | stills
    names = sorted({*stills, *maps})
    if split == "test":  # Its gtFine files are blanks.
        frames = [Frame(name, images.get(name), withheld=True) for name in names]
    else:
        frames = [
            labelled_frame(name, images.get(name), maps.get(name), decode_instance_ids, LABELS)
            for name in names
        ]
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
