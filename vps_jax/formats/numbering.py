"""Tells apart the two ways in which files number classes: train ids and label ids."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from vps_jax.errors import UserError, choose, name_some
from vps_jax.formats.base import MaskSource
from vps_jax.structures import VOID, LabelSpace, Panoptic


class Numbering(NamedTuple):
    name: str  # As `--format` spells it.
    class_of: Mapping[int, int]  # From a file's class numbers to our classes.

    def to_classes(self, panoptic: Panoptic, labels: LabelSpace) -> Panoptic:
        """From a frame that has the file's class numbers. Stuff loses its ids."""

        def decode(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            numbers = panoptic.classes[slots].tolist()
            if unknown := sorted(set(numbers) - self.class_of.keys()):
                raise UserError(f"unknown class {name_some(unknown)}.")
            classes = np.array([self.class_of[number] for number in numbers])
            return classes, panoptic.track_ids[slots] * labels.thing_table[classes]

        return Panoptic.from_codes(np.asarray(panoptic.slots), decode)

    def numbers(self) -> np.ndarray:
        """The file's number for each class, void included. Of several numbers, the last counts."""
        numbers = np.arange(VOID + 1)
        for number, label in self.class_of.items():
            numbers[label] = number
        return numbers


def category_numberings(labels: LabelSpace) -> list[Numbering]:
    """The candidates for formats that list their segments, and so have no number for void."""
    found = [Numbering("train_ids", {index: index for index in range(len(labels))})]
    if labels.label_ids:
        class_of = {number: index for index, number in enumerate(labels.label_ids)}
        found.append(Numbering("label_ids", class_of))
    return found


def pixel_numberings(source: MaskSource) -> list[Numbering]:
    """The candidates for formats that store a class number in every pixel, void included."""
    train, *label = category_numberings(source.labels)
    return [
        train._replace(class_of={**(source.train_ids or train.class_of), VOID: VOID}),
        *(each._replace(class_of={**each.class_of, VOID: VOID, 0: VOID}) for each in label),
    ]


def choose_numbering(
    source: MaskSource,
    candidates: list[Numbering],
    used: Iterable[tuple[str, set[int]]],
    prefer_first: bool = False,
) -> Numbering:
    """The one that the user named, or else the one that explains the class numbers in use.

    `used` gives each file's name and numbers, and is read no further than it must be.
    """
    if source.numbering:
        return choose("class numbering", source.numbering, {c.name: c for c in candidates})
    for origin, numbers in used if len(candidates) > 1 else ():
        candidates = [each for each in candidates if numbers <= each.class_of.keys()]
        if not candidates:
            raise UserError(
                f"{origin}: classes {sorted(numbers)} are neither train ids nor label ids."
            )
        if len(candidates) == 1:
            break
    if len(candidates) > 1 and not prefer_first:
        raise UserError(
            "the classes could be train ids or label ids. Say which, with "
            f"--format={source.format}:train_ids or --format={source.format}:label_ids."
        )
    return candidates[0]
