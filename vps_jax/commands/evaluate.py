"""Score a model on a data set, by default the one that it was trained on."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.commands.scores import check_json_target, show_scores
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused

REQUIRED = ("model",)


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(
        values,
        "model",
        "dataset",
        "source",
        "data_dir",
        "split",
        "tracker",
        "stitching",
        "size",
        "things",
        "output",
        "json",
    )
    flags.DEFINE_string(
        "details", None, "A JSON file with a Waymo submission's fields.", flag_values=values
    )
    flags.DEFINE_string(
        "format",
        None,
        "The format for --output. The default is the benchmark's own.",
        flag_values=values,
    )
    flags.DEFINE_bool("flip", False, "Also average over mirrored frames.", flag_values=values)
    flags.DEFINE_list(
        "scales", [], "Also average over these scales, such as 0.75,1.25.", flag_values=values
    )


def run(args: flags.FlagValues) -> None:
    import jax

    from vps_jax.config.model_settings import with_views
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source, submission_writer
    from vps_jax.evaluation import evaluate as evaluation
    from vps_jax.formats import get_format
    from vps_jax.inference.predictor import Predictor
    from vps_jax.pipeline import prepared
    from vps_jax.runtime import hosts
    from vps_jax.weights.initial import open_model

    check_json_target(args.json)
    output = args.output and check_unused(args.output)
    if args.format and get_format(args.format) and not output:
        raise UserError("--format is that of --output. Give that too.")
    hosts.join()
    if output and jax.process_count() > 1:
        raise UserError("--output needs all the predictions in one place. Run it on one host.")
    saved = open_model(args.model, args.things)
    if args.flip or args.scales:
        saved = saved._replace(settings=with_views(saved.settings, args.flip, args.scales))
    predictor = Predictor(saved, args.tracker, args.size)
    dataset = get_dataset(args.dataset or predictor.saved.dataset)
    source = Source(args.source, predictor.saved.scenes)
    checksum = None if args.dataset else predictor.saved.data_checksum
    with hosts.lead_first():
        split = prepared.open_split(dataset, source, args.split, args.data_dir, checksum)
    evaluation.check_fair(predictor, dataset, split, args.split)
    labelled = any(frame.label for sequence in split.sequences for frame in sequence.frames)
    if not labelled and (args.json or not output or args.split != "test"):
        raise UserError(
            f"the {args.split} split of {dataset.name} has no labels to score against. "
            "For a test split, --output alone writes the submission."
        )
    submission = output and submission_writer(
        output, dataset, split, args.split, args.details, args.format
    )
    write = submission.write if submission else None
    scores = evaluation.evaluate(
        predictor, dataset, split, on_prediction=write, stitching=args.stitching
    ).scores
    if labelled and hosts.is_lead():
        show_scores({"dataset": dataset.name, "split": args.split, **scores}, args.json)
    if submission:
        submission.finish()
        print(f"Wrote the submission files to {output}")
