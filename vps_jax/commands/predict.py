"""Segment and track a video, a folder of videos, or those of several cameras."""

import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused, is_stray, local_path, split_paths
from vps_jax.runtime.stop_signals import stopping_as_on_ctrl_c

if TYPE_CHECKING:
    from vps_jax.inference.output_options import OutputOptions
    from vps_jax.inference.predictor import Predictor
    from vps_jax.io.video import Video

REQUIRED = ("model", "input", "output")
# The flags that a folder's later runs must repeat as they are.
_SETTINGS = ("start", "end", "stride", "bit_depth", "format", "min_score", "offline")


def define_flags(values: flags.FlagValues) -> None:
    def define(kind: Callable[..., object], name: str, default: object, meaning: str) -> None:
        kind(name, default, meaning, flag_values=values)

    text, number, names = flags.DEFINE_string, flags.DEFINE_integer, flags.DEFINE_list
    shared_flags.define(
        values, "model", "output", "tracker", "size", "things", "stitching", "offline"
    )
    define(
        flags.DEFINE_multi_string,
        "input",
        None,
        "A video, a folder of frames or of videos, - for standard input, a URL or a camera; see "
        "docs/video.md. For several cameras, give one for each, from left to right.",
    )
    define(text, "start", None, "Where to begin, in seconds or as H:MM:SS.")
    define(text, "end", None, "Where to stop, in seconds or as H:MM:SS.")
    define(number, "stride", 1, "Take one frame in this many.")
    define(number, "bit_depth", None, "The bits that 16-bit pictures use, such as 12.")
    define(text, "rig", None, "The cameras' calibration file; see docs/cameras.md.")
    define(names, "format", "coco", "The masks' formats, with commas between; see docs/formats.md.")
    define(names, "outputs", "masks,tracks,objects,overlay", "Which of these to write.")
    define(names, "only", None, "The classes to keep, with commas between. The rest becomes void.")
    define(flags.DEFINE_float, "min_score", 0, "An object that scores less in a frame is void.")


def run(args: flags.FlagValues) -> None:
    from vps_jax.inference.output_options import OutputOptions
    from vps_jax.io.video import videos_in

    only = None if args.only is None else tuple(args.only)
    options = OutputOptions(tuple(args.format), tuple(args.outputs), only, args.min_score)
    # A URL may hold commas.
    inputs = [x for text in args.input for x in ([text] if "://" in text else split_paths(text))]
    with stopping_as_on_ctrl_c():
        if len(inputs) == 1 and not args.rig and (paths := videos_in(inputs[0])):
            _run_on_folder(args, paths, options)
        else:
            _run_on_cameras(args, inputs, options)


def _open(args: flags.FlagValues, path: str | pathlib.Path) -> Video:
    from vps_jax.io.video import read_video

    return read_video(path, args.start, args.end, args.stride, args.bit_depth)


def _load(args: flags.FlagValues, options: OutputOptions) -> Predictor:
    from vps_jax.inference.predictor import load

    predictor = load(args.model, args.tracker, args.size, args.things)
    options.classes(predictor.labels)  # A mistyped name is refused before the model runs.
    if (step := predictor.saved.frame_step) > 1 and args.stride == 1:
        print(f"The model was trained on frames {step} apart, and gets every frame here.")
    return predictor


def _run_on_cameras(args: flags.FlagValues, inputs: Sequence[str], options: OutputOptions) -> None:
    from vps_jax.cameras.rig_files import read_rig

    output, rig = check_unused(args.output), args.rig and read_rig(args.rig)
    videos = [_open(args, path) for path in inputs]
    if not videos or (rig and len(rig) != len(videos)):
        wanted = f"{args.rig} lists {len(rig)} cameras" if rig else "one is needed"
        raise UserError(f"--input names {len(videos)} videos, and {wanted}.")
    from vps_jax.inference.predict_files import check_synchronised, predict_videos

    check_synchronised(videos)
    summary = predict_videos(
        _load(args, options), videos, output, options, rig, args.stitching, args.offline
    )
    entries = sorted(entry for entry in output.iterdir() if not is_stray(entry.name))
    names = ", ".join(entry.name + ("/" if entry.is_dir() else "") for entry in entries)
    print(f"Wrote {summary.frames} frames to {output}: {names}\n{summary.describe_tracks()}")


def _run_on_folder(
    args: flags.FlagValues, paths: Sequence[pathlib.Path], options: OutputOptions
) -> None:
    from vps_jax.inference.predict_files import predict_videos
    from vps_jax.inference.video_batch import VideoBatch, describe_batch, model_digest

    batch, predictor = VideoBatch(local_path(args.output)), _load(args, options)
    settings = {name: args[name].value for name in _SETTINGS} | {
        "model": model_digest(predictor.saved),
        "tracker": predictor.tracker,
        "size": predictor.size,
        "outputs": sorted(set(options.outputs)),
        "only": options.only
        and [predictor.labels.names[x] for x in options.classes(predictor.labels)],
    }
    done, failed = batch.run(
        paths,
        settings,
        predictor.labels,
        options,
        functools.partial(_open, args),
        lambda video, folder: predict_videos(
            predictor, [video], folder, options, offline=args.offline
        ),
    )
    print(describe_batch(done, args.output))
    if failed:
        lines = "".join(f"\n  {name}: {error}" for name, error in failed.items())
        raise UserError(f"{len(failed)} of {len(paths)} videos failed:{lines}")
