"""Compare two or more sets of predictions. Differences are from the first."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.commands.scores import open_truth
from vps_jax.errors import UserError, about
from vps_jax.io.files import check_unused


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="dataset output", optional="truth split")
    parser.add_argument("runs", nargs="+", metavar="NAME=DIR", help="a name, and its predictions")
    parser.add_argument(
        "--format",
        action="append",
        default=[],
        metavar="[NAME=]FORMAT",
        help="as for `score`, for one run or for all (default: recognised from the files)",
    )


def run(args: Namespace) -> None:
    output = check_unused(args.output)
    paths = {name: path for name, _, path in (word.partition("=") for word in args.runs)}
    if len(paths) < max(2, len(args.runs)) or not all([*paths, *paths.values()]):
        raise UserError("give two or more runs as NAME=DIR, each with a name of its own.")
    formats = {name: spec for name, _, spec in (word.rpartition("=") for word in args.format)}
    if unknown := formats.keys() - {"", *paths}:
        raise UserError(f"--format names {unknown.pop()}, which isn't one of the runs.")
    from vps_jax.compare import score_runs
    from vps_jax.compare_report import write_comparison
    from vps_jax.datasets.predictions import read_predictions

    dataset, split = open_truth(args)
    predictions = {}
    for name, path in paths.items():
        with about(name):
            spec = formats.get(name, formats.get("", ""))
            predictions[name] = read_predictions(path, dataset, split, spec)
    runs = score_runs(dataset, split, predictions)
    print(write_comparison(output, f"{dataset.name}, {args.split}", runs, split))
    print(f"\nReport: {output / 'report.html'}")
