"""What the commands that score have in common."""

import json
import re
from typing import TYPE_CHECKING, Any

from absl import flags

from vps_jax.errors import UserError
from vps_jax.io.files import local_path, write_atomically

if TYPE_CHECKING:
    from vps_jax.datasets.base import Dataset, Split


def open_truth(args: flags.FlagValues) -> tuple[Dataset, Split, str]:
    """The data set, what there is to score against, and the name of that split."""
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source, Split

    dataset, truth = get_dataset(args.dataset), Source(args.truth)
    if dataset.download and not truth.paths:
        raise UserError(f"give --truth, the folder or zips with the labels of {dataset.name}.")
    if whole := dataset.whole and dataset.whole(
        truth, args.split if args["split"].present else None
    ):
        split = Split(dataset.labels(truth), whole)
        print(f"Scoring all {len(whole)} sequences of the truth.")
    else:
        split = dataset.open(truth, args.split)
    for note in dataset.notes(truth):
        print(note)
    if not any(frame.label for sequence in split.sequences for frame in sequence.frames):
        raise UserError(f"this split of {dataset.name} has no labels to score against.")
    return dataset, split, "all" if whole else args.split


def check_json_target(path: str | None) -> None:
    """Earlier scores may be replaced, and no other file."""
    if path and local_path(path).exists():
        with local_path(path).open("rb") as file:
            start = file.read(200)
        if start and not re.match(rb'\{\s*"dataset": "\w+",\s*"split"', start):
            raise UserError(f"{path} exists and doesn't hold scores. Name another --json file.")


def show_scores(scores: dict[str, Any], json_path: str | None) -> None:
    from vps_jax.display.tables import summary

    try:
        print(summary(scores))
    finally:  # A closed pipe mustn't lose the file, nor a full disk the table.
        if json_path:
            write_atomically(local_path(json_path), json.dumps(scores, indent=2))
