"""The command line: python -m vps_jax.main [COMMAND] FLAGS."""

import argparse
import sys
from collections.abc import Sequence

from vps_jax import commands
from vps_jax.errors import UserError

_FLAGS: dict[str, dict] = {
    "config": {"metavar": "FILE[:demo|:smoke]", "help": "a recipe, such as configs/global_s1.py"},
    "workdir": {"metavar": "DIR", "help": "the run folder (default: runs/CONFIG)"},
    "model": {
        "metavar": "M",
        "help": "a run or stage folder, or a Mask2Former checkpoint's folder or hub name",
    },
    "dataset": {"metavar": "NAME", "help": "a data set's name; see docs/data.md"},
    "source": {"metavar": "PATH[,PATH]", "default": "", "help": "its folders or zips"},
    "data_dir": {"metavar": "DIR", "default": "", "help": "where prepared data is kept"},
    "split": {"choices": ("train", "val", "test"), "default": "val", "help": "(default: val)"},
    "input": {"metavar": "VIDEO|FOLDER", "help": "a video file, or a folder of frames"},
    "output": {"metavar": "DIR", "help": "a new or empty folder for the results"},
    "truth": {"metavar": "PATH[,PATH]", "default": "", "help": "folders or zips with the labels"},
    "predictions": {"metavar": "DIR", "help": "a folder or zip of prediction files"},
    "tracker": {"metavar": "NAME", "help": "flow, clip, iou or none (default: the model's own)"},
    "size": {
        "type": int,
        "metavar": "PIXELS",
        "help": "the short side to run at (default: as trained)",
    },
    "things": {
        "type": lambda text: [name.strip() for name in text.split(",") if name.strip()],
        "metavar": "NAME[,NAME]",
        "help": "a Mask2Former checkpoint's thing classes, unless it is for Cityscapes or COCO",
    },
    "json": {"metavar": "FILE", "help": "also write the scores there, as fractions"},
}

# Each command's summary, required flags and other flags.
_COMMANDS = {
    "train": (
        "Run every stage, then evaluate. The same command resumes. Change a setting with "
        "--config.FIELD=VALUE.",
        ["config"],
        ["workdir"],
    ),
    "prepare": (
        "Check a download and build its TFDS data set.",
        ["dataset"],
        ["source", "data_dir"],
    ),
    "evaluate": (
        "Score a model on a data set, by default the one that it was trained on.",
        ["model"],
        ["dataset", "source", "data_dir", "split", "tracker", "size", "things", "output", "json"],
    ),
    "score": (
        "Score anyone's predictions.",
        ["dataset", "predictions"],
        ["truth", "split", "json"],
    ),
    "predict": (
        "Segment and track a video.",
        ["model", "input", "output"],
        ["tracker", "size", "things"],
    ),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "vps-jax", description="Video panoptic segmentation. Without a command, it trains."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {}
    for name, (summary, required, optional) in _COMMANDS.items():
        parsers[name] = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        for flag in required + optional:
            parsers[name].add_argument(f"--{flag}", required=flag in required, **_FLAGS[flag])
    parsers["predict"].add_argument(
        "--format", choices=("coco", "step"), default="coco", help="of the PNGs (default: coco)"
    )
    parsers["score"].add_argument(
        "--format",
        metavar="FORMAT[:train_ids|:label_ids]",
        default="",
        help="vpsnet, vipseg, coco, step, or DeepLab2's two_channel_png, three_channel_png or "
        "two_channel_numpy_array (default: recognised from the files)",
    )
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words = list(argv) or ["--help"]
    if words[0].startswith("-") and words[0] not in ("-h", "--help"):
        words.insert(0, "train")
    kept, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if words[0] == "train" and word.startswith("--config."):
            field, equals, value = word.removeprefix("--config.").partition("=")
            overrides[field] = value if equals else next(remaining, "")
        else:
            kept.append(word)
    return _parser().parse_args(kept, argparse.Namespace(overrides=overrides))


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        getattr(commands, args.command)(args)
    except (UserError, OSError) as error:
        print(f"\nerror: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
