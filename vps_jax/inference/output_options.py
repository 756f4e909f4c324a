"""What `predict` writes: which files, and which segments."""

import dataclasses

import numpy as np

from vps_jax.errors import UserError, choose
from vps_jax.formats import get_format
from vps_jax.formats.categories import find_class
from vps_jax.formats.result_folder import PARTS
from vps_jax.structures import VOID, LabelSpace, Panoptic

OUTPUTS = (*PARTS, "overlay")


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    formats: tuple[str, ...] = ("coco",)
    outputs: tuple[str, ...] = OUTPUTS
    only: tuple[str, ...] | None = None  # The names of the classes to keep. None keeps all.
    min_score: float = 0.0  # Of an object in a frame.

    def __post_init__(self) -> None:
        for name in self.formats or [""]:
            get_format(name)
        for name in self.outputs or [""]:
            choose("output", name, dict.fromkeys(OUTPUTS))
        if not 0 <= self.min_score <= 1:
            raise UserError(f"--min_score must be from 0 to 1, not {self.min_score}.")

    def classes(self, labels: LabelSpace) -> list[int]:
        """Those that are kept. An unknown name is refused."""
        if self.only is None:
            return list(range(len(labels)))
        kept = set()
        for name in self.only or [""]:
            if (label := find_class(labels, name)) is None or label == VOID:
                names = ", ".join(labels.names)
                raise UserError(f"--only: the model has no class {name!r}. Choose from: {names}.")
            kept.add(label)
        return sorted(kept)

    def filtered(self, panoptic: Panoptic, labels: LabelSpace) -> Panoptic:
        """What is filtered out becomes void."""
        is_weak = labels.thing_table[panoptic.classes] & (panoptic.scores < self.min_score)
        kept = np.isin(panoptic.classes, self.classes(labels)) & ~is_weak
        if (kept | (panoptic.classes == VOID)).all():
            return panoptic
        new_slots = (np.arange(len(kept)) * kept).astype(panoptic.slots.dtype)
        return Panoptic(
            new_slots.take(panoptic.slots),
            np.where(kept, panoptic.classes, VOID),
            panoptic.track_ids * kept,
            panoptic.scores,
        )
