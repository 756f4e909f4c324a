"""Give any model's per-frame results ids over time, in the layout that they came in."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.io.files import check_unused


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="dataset predictions output", optional="tracker format source")
    parser.add_argument("--input", metavar="FRAMES", help="their images or video, if at hand")
    parser.add_argument(
        "--rate", type=float, help="frames a second (default: the video's, or the data set's)"
    )


def run(args: Namespace) -> None:
    output = check_unused(args.output)
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source, Split
    from vps_jax.datasets.predictions import read_predictions
    from vps_jax.track_files import track_files

    dataset = get_dataset(args.dataset)
    labels = dataset.labels(Source(args.source))
    predictions = read_predictions(args.predictions, dataset, Split(labels, []), args.format)
    options = (args.tracker or "memory", args.input, args.rate)
    track_files(predictions, dataset, labels, args.predictions, output, *options)
    print(f"Wrote {len(predictions.frames)} frames to {output}, as {predictions.format}.")
