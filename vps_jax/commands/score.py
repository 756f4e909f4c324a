"""Score anyone's predictions."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.commands.scores import check_json_target, open_truth, show_scores


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="dataset predictions", optional="truth split json format")


def run(args: Namespace) -> None:
    from vps_jax import score as scoring

    check_json_target(args.json)
    dataset, split = open_truth(args)
    scores = scoring.score(dataset, split, args.predictions, args.format)
    print(f"Read as {scores['format']}.\n")
    show_scores({"dataset": dataset.name, "split": args.split, **scores}, args.json)
