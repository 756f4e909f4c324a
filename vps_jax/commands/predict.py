"""Segment and track a video, or those of several cameras."""

import signal
from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused, split_paths


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="model output", optional="tracker size things stitching")
    parser.add_argument(
        "--input",
        required=True,
        action="append",
        metavar="VIDEO[,VIDEO]",
        help="a video file or a folder of frames; or one for each camera, from left to right",
    )
    parser.add_argument("--rig", metavar="FILE", help="their calibration; see docs/cameras.md")
    parser.add_argument(
        "--format", choices=("coco", "step"), default="coco", help="of the PNGs (default: coco)"
    )


def run(args: Namespace) -> None:
    from vps_jax.io.rig import read_rig
    from vps_jax.io.video import read_video

    output, rig = check_unused(args.output), args.rig and read_rig(args.rig)
    videos = [read_video(path) for text in args.input for path in split_paths(text)]
    if not videos or (rig and len(rig) != len(videos)):
        wanted = f"{args.rig} lists {len(rig)} cameras" if rig else "one is needed"
        raise UserError(f"--input names {len(videos)} videos, and {wanted}.")
    from vps_jax.predict import load
    from vps_jax.predict_files import check_synchronised, predict_videos

    check_synchronised(videos)
    predictor = load(args.model, args.tracker, args.size, args.things)
    if (step := predictor.saved.frame_step) > 1:
        print(f"The model was trained on frames {step} apart, and gets every frame here.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the files are closed.
    count = predict_videos(predictor, videos, output, args.format, rig, args.stitching)
    labels = "a folder for each camera" if videos[1:] else "panoptic/, panoptic.json, tracks.csv"
    print(f"Wrote {count} frames to {output}: {labels}, overlay.mp4")
