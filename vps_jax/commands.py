"""What each command does. Imports wait inside, so that a mistake is reported before JAX loads."""

import json
import pathlib
import re
from argparse import Namespace
from typing import Any

from vps_jax.errors import UserError
from vps_jax.io.files import check_unused, local_path, write_atomically


def train(args: Namespace) -> None:
    from vps_jax.config_files import load_config
    from vps_jax.datasets.prepared import NoData
    from vps_jax.training.plan import stage_datasets

    config = load_config(args.config, args.overrides)
    try:
        stage_datasets(config)
    except NoData as error:
        raise UserError(
            f"{error}\nOr add --config.data.source=DOWNLOADS to this command. To see it learn "
            "generated scenes, with no download:\n"
            f"  python -m vps_jax.main --config={args.config}:demo"
        ) from None
    from vps_jax.training import trainer

    name = re.sub(r"\.py:?", "_", pathlib.Path(args.config).name).rstrip("_")
    trainer.train(config, local_path(args.workdir or f"runs/{name}"))


def prepare(args: Namespace) -> None:
    from vps_jax.datasets import census, get_dataset, prepared
    from vps_jax.datasets.base import Source

    dataset, source = get_dataset(args.dataset), Source(args.source)
    if dataset.download and not source.paths:
        raise UserError(f"give --source. {dataset.download}")
    copy = prepared.prepare(dataset, source, args.data_dir, () if dataset.download else ["train"])
    print(census.count_table(copy.metadata["counts"], copy.labels))
    for split, reason in copy.metadata["left_out"].items():
        print(f"\nThe {split} split is left out: {reason}")
    print(f"\nPrepared: {copy.path}\nCheck the labels in {copy.path / 'contact_sheet.jpg'}")
    if dataset.stills:  # The same downloads usually hold what the image stage trains on.
        try:
            prepared.check_source(get_dataset(dataset.stills), source, required=["train"])
        except UserError as error:
            print(f"\nStage 1 trains on {dataset.stills}, which must be prepared too: {error}")
        else:
            print(f"\nStage 1 trains on {dataset.stills}:")
            prepare(Namespace(**vars(args) | {"dataset": dataset.stills}))


def evaluate(args: Namespace) -> None:
    from vps_jax import evaluate as evaluation
    from vps_jax.datasets import get_dataset, prepared
    from vps_jax.datasets.base import Source
    from vps_jax.datasets.submissions import SUBMISSIONS
    from vps_jax.predict import load

    _check_json_target(args.json)
    output = args.output and check_unused(args.output)
    predictor = load(args.model, args.tracker, args.size, args.things)
    dataset = get_dataset(args.dataset or predictor.saved.dataset)
    source = Source(args.source, predictor.saved.scenes)
    checksum = None if args.dataset else predictor.saved.data_checksum
    split = prepared.open_split(dataset, source, args.split, args.data_dir, checksum)
    evaluation.check_fair(predictor, dataset, split, args.split)
    labelled = any(frame.label for sequence in split.sequences for frame in sequence.frames)
    if not labelled and (args.json or not output or args.split != "test"):
        raise UserError(
            f"the {args.split} split of {dataset.name} has no labels to score against. "
            "For a test split, --output alone writes the submission."
        )
    submission = output and SUBMISSIONS[dataset.submission](output, split.labels, args.split)
    write = submission.write if submission else None
    scores = evaluation.evaluate(predictor, dataset, split, on_prediction=write).scores
    if labelled:
        _show_scores({"dataset": dataset.name, "split": args.split, **scores}, args.json)
    if submission:
        submission.finish()
        print(f"Wrote the submission files to {output}")


def score(args: Namespace) -> None:
    from vps_jax import score as scoring
    from vps_jax.datasets import get_dataset
    from vps_jax.datasets.base import Source

    _check_json_target(args.json)
    dataset, truth = get_dataset(args.dataset), Source(args.truth)
    if dataset.download and not truth.paths:
        raise UserError(f"give --truth, the folder or zips with the labels of {dataset.name}.")
    scores = scoring.score(dataset, dataset.open(truth, args.split), args.predictions, args.format)
    print(f"Read as {scores['format']}.\n")
    _show_scores({"dataset": dataset.name, "split": args.split, **scores}, args.json)


def predict(args: Namespace) -> None:
    from vps_jax.io.video import read_video

    output, video = check_unused(args.output), read_video(args.input)
    from vps_jax.predict import load
    from vps_jax.predict_files import predict_video

    predictor = load(args.model, args.tracker, args.size, args.things)
    if (step := predictor.saved.frame_step) > 1:
        print(f"The model was trained on frames {step} apart, and gets every frame here.")
    count = predict_video(predictor, video, output, args.format)
    print(f"Wrote {count} frames to {output}: panoptic/, panoptic.json, tracks.csv, overlay.mp4")


def _check_json_target(path: str | None) -> None:
    """Earlier scores may be replaced, and no other file."""
    if path and local_path(path).exists():
        with local_path(path).open("rb") as file:
            start = file.read(200)
        if start and not re.match(rb'\{\s*"dataset": "\w+",\s*"split"', start):
            raise UserError(f"{path} exists and doesn't hold scores. Name another --json file.")


def _show_scores(scores: dict[str, Any], json_path: str | None) -> None:
    from vps_jax.metrics.tables import summary

    print(summary(scores))
    if json_path:
        write_atomically(local_path(json_path), json.dumps(scores, indent=2))
