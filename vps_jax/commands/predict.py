"""Segment and track a video, or those of several cameras."""

import signal

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused, is_stray, split_paths

REQUIRED = ("model", "input", "output")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "model", "output", "tracker", "size", "things", "stitching")
    flags.DEFINE_multi_string(
        "input",
        None,
        "A video or a folder of frames; or one for each camera, from left to right, with commas",
        flag_values=values,
    )
    flags.DEFINE_string(
        "rig", None, "The cameras' calibration file; see docs/cameras.md.", flag_values=values
    )
    flags.DEFINE_list(
        "format",
        "coco",
        "The formats of the masks, with commas between; see docs/formats.md.",
        flag_values=values,
    )


def run(args: flags.FlagValues) -> None:
    from vps_jax.cameras.rig_files import read_rig
    from vps_jax.formats import get_format
    from vps_jax.io.video import read_video

    for name in args.format or [""]:  # A mistyped name is refused before the model loads.
        get_format(name)
    output, rig = check_unused(args.output), args.rig and read_rig(args.rig)
    videos = [read_video(path) for text in args.input for path in split_paths(text)]
    if not videos or (rig and len(rig) != len(videos)):
        wanted = f"{args.rig} lists {len(rig)} cameras" if rig else "one is needed"
        raise UserError(f"--input names {len(videos)} videos, and {wanted}.")
    from vps_jax.inference.predict_files import check_synchronised, predict_videos
    from vps_jax.inference.predictor import load

    check_synchronised(videos)
    predictor = load(args.model, args.tracker, args.size, args.things)
    if (step := predictor.saved.frame_step) > 1:
        print(f"The model was trained on frames {step} apart, and gets every frame here.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the files are closed.
    count = predict_videos(predictor, videos, output, args.format, rig, args.stitching)
    entries = sorted(entry for entry in output.iterdir() if not is_stray(entry.name))
    names = ", ".join(entry.name + ("/" if entry.is_dir() else "") for entry in entries)
    print(f"Wrote {count} frames to {output}: {names}")
