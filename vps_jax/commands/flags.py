"""The flags that several commands share."""

from argparse import ArgumentParser

_FLAGS: dict[str, dict] = {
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
    "tracker": {"metavar": "NAME", "help": "a tracker's name; see docs/tracking.md"},
    "stitching": {
        "choices": ("projection", "strips", "none"),
        "help": "how cameras share ids (default: projection if calibrated, or else strips)",
    },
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
    "format": {
        "metavar": "FORMAT[:train_ids|:label_ids]",
        "default": "",
        "help": "vpsnet, vipseg, coco, step, or DeepLab2's two_channel_png, three_channel_png or "
        "two_channel_numpy_array (default: recognised from the files)",
    },
}


def add(parser: ArgumentParser, required: str, optional: str = "") -> None:
    """Each list has spaces between its names."""
    for name in f"{required} {optional}".split():
        parser.add_argument(f"--{name}", required=name in required.split(), **_FLAGS[name])
