"""Give any model's per-frame results ids over time, in the layout that they came in."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.io.files import FileTree, check_unused

REQUIRED = ("dataset", "predictions", "output")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(
        values, "dataset", "predictions", "output", "tracker", "format", "source", "offline"
    )
    flags.DEFINE_string(
        "input", None, "The predictions' images or video, if they are at hand.", flag_values=values
    )
    flags.DEFINE_string(
        "output_format",
        None,
        "The format to write. The default is the one that is read.",
        flag_values=values,
    )
    flags.DEFINE_float(
        "rate",
        None,
        "Frames a second. The default is the video's, or the data set's.",
        flag_values=values,
    )


def run(args: flags.FlagValues) -> None:
    output = check_unused(args.output)
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source, Split, read_predictions
    from vps_jax.formats import get_format
    from vps_jax.formats.label_sets import classes_in
    from vps_jax.inference.track_files import track_files

    dataset = get_dataset(args.dataset)
    if args.output_format:
        get_format(args.output_format)
    if dataset.own_classes and not args.source:
        labels = classes_in(FileTree([args.predictions]))
    else:
        labels = dataset.labels(Source(args.source))
    predictions = read_predictions(args.predictions, dataset, Split(labels, []), args.format)
    options = (args.tracker or "memory", args.input, args.rate, args.output_format, args.offline)
    track_files(predictions, dataset, labels, output, *options)
    written = args.output_format or predictions.format_spec
    print(f"Wrote {len(predictions.frames)} frames to {output}, as {written}.")
