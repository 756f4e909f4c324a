"""Segment and track a video."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.io.files import check_unused


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="model input output", optional="tracker size things")
    parser.add_argument(
        "--format", choices=("coco", "step"), default="coco", help="of the PNGs (default: coco)"
    )


def run(args: Namespace) -> None:
    from vps_jax.io.video import read_video

    output, video = check_unused(args.output), read_video(args.input)
    from vps_jax.predict import load
    from vps_jax.predict_files import predict_video

    predictor = load(args.model, args.tracker, args.size, args.things)
    if (step := predictor.saved.frame_step) > 1:
        print(f"The model was trained on frames {step} apart, and gets every frame here.")
    count = predict_video(predictor, video, output, args.format)
    print(f"Wrote {count} frames to {output}: panoptic/, panoptic.json, tracks.csv, overlay.mp4")
