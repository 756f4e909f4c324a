"""What a user's source holds, and how its labels come to lie on frames that are shown turned."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from vps_jax.datasets.base import Frame, FrameSequence
from vps_jax.errors import UserError
from vps_jax.io.files import File
from vps_jax.io.images import read_header, upright
from vps_jax.structures import LabelSpace, Panoptic


class Contents(NamedTuple):
    labels: LabelSpace
    splits: dict[str, list[FrameSequence]]
    notes: list[str]  # Sentences on how it was understood.


def _upright_label(read: Callable[[], Panoptic], file: File, image: File | None) -> Panoptic:
    """Labelling tools show frames upright. A PNG may have been made from the stored pixels too."""
    label, is_png = read(), file.path.lower().endswith(".png")
    turn = file.decode(read_header)[1] if is_png else None
    if turn is None and image:
        stored, turn = image.decode(read_header)
        changes_shape = (turn or 1) > 4 and stored[0] != stored[1]
        if is_png and (turn or 1) > 1 and not changes_shape:
            raise UserError(
                f"{image.path} is shown turned, by its EXIF orientation, and {file.path} doesn't "
                "say whether it is too. Save both upright, or give the mask an orientation: "
                f"1 if it fits the frame as shown, and {turn} if as stored."
            )
        turn = turn if changes_shape and label.slots.shape == stored else None
    return label._replace(slots=upright(label.slots, turn)) if turn and turn > 1 else label


def with_upright_label(frame: Frame, image_is_a_file: bool = True) -> Frame:
    """Frames of a video are upright already."""
    if not frame.label or not frame.label_files:
        return frame
    image = frame.image if image_is_a_file else None
    return dataclasses.replace(
        frame, label=functools.partial(_upright_label, frame.label, frame.label_files[0], image)
    )
