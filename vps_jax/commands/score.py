"""Score anyone's predictions."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.commands.scores import check_json_target, open_truth, show_scores

REQUIRED = ("dataset", "predictions")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "dataset", "predictions", "truth", "split", "json", "format")


def run(args: flags.FlagValues) -> None:
    from vps_jax.evaluation import score as scoring

    check_json_target(args.json)
    dataset, split, split_name = open_truth(args)
    scores = scoring.score(dataset, split, args.predictions, args.format)
    print(f"Read as {scores['format']}.\n")
    show_scores({"dataset": dataset.name, "split": split_name, **scores}, args.json)
