"""Score anyone's predictions."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.commands.scores import check_json_target, show_scores
from vps_jax.errors import UserError


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="dataset predictions", optional="truth split json format")


def run(args: Namespace) -> None:
    from vps_jax import score as scoring
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source

    check_json_target(args.json)
    dataset, truth = get_dataset(args.dataset), Source(args.truth)
    if dataset.download and not truth.paths:
        raise UserError(f"give --truth, the folder or zips with the labels of {dataset.name}.")
    scores = scoring.score(dataset, dataset.open(truth, args.split), args.predictions, args.format)
    print(f"Read as {scores['format']}.\n")
    show_scores({"dataset": dataset.name, "split": args.split, **scores}, args.json)
