"""Compare two or more sets of predictions. Differences are from the first."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.commands.scores import open_truth
from vps_jax.errors import UserError, about
from vps_jax.io.files import check_unused

REQUIRED = ("dataset", "output")
OPERANDS = "NAME=DIR NAME=DIR ..."


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "dataset", "output", "truth", "split")
    flags.DEFINE_multi_string(
        "format",
        [],
        "[NAME=]FORMAT, as for score: of one run, or of all. By default it is recognised",
        flag_values=values,
    )


def run(args: flags.FlagValues, *operands: str) -> None:
    output = check_unused(args.output)
    paths = {name: path for name, _, path in (word.partition("=") for word in operands)}
    if len(paths) < max(2, len(operands)) or not all([*paths, *paths.values()]):
        raise UserError("give two or more runs as NAME=DIR, each with a name of its own.")
    formats = {name: spec for name, _, spec in (word.rpartition("=") for word in args.format)}
    if unknown := formats.keys() - {"", *paths}:
        raise UserError(f"--format names {unknown.pop()}, which isn't one of the runs.")
    from vps_jax.datasets.base import read_predictions
    from vps_jax.evaluation.compare import score_runs
    from vps_jax.evaluation.compare_report import write_comparison

    dataset, split, split_name = open_truth(args)
    predictions = {}
    for name, path in paths.items():
        with about(name):
            spec = formats.get(name, formats.get("", ""))
            predictions[name] = read_predictions(path, dataset, split, spec)
    runs = score_runs(dataset, split, predictions)
    print(write_comparison(output, f"{dataset.name}, {split_name}", runs, split))
    print(f"\nReport: {output / 'report.html'}")
