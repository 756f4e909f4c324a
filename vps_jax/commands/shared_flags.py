"""The flags that several commands have."""

from collections.abc import Callable
from functools import partial

from absl import flags


class _NamesParser(flags.ListParser):
    def parse(self, argument: str | list[str]) -> list[str]:
        return [name for name in super().parse(argument) if name]


def _text(meaning: str, default: str | None = None) -> Callable[..., object]:
    return partial(flags.DEFINE_string, default=default, help=meaning)


_DEFINITIONS: dict[str, Callable[..., object]] = {
    "model": _text("A run or stage folder, or a Mask2Former checkpoint's folder or hub name."),
    "dataset": _text("A data set's name; see docs/data.md."),
    "source": _text("The data set's folders or zips, with commas between.", ""),
    "data_dir": _text("Where prepared data is kept.", ""),
    "split": partial(
        flags.DEFINE_enum, default="val", enum_values=["train", "val", "test"], help="The split."
    ),
    "output": _text("A new or empty folder for the results."),
    "truth": _text("Folders or zips with the labels, with commas between.", ""),
    "predictions": _text("A folder or zip of prediction files."),
    "tracker": _text("A tracker's name; see docs/tracking.md."),
    "offline": partial(
        flags.DEFINE_bool,
        default=False,
        help="Use the whole video to join broken tracks, settle their classes and drop flickers.",
    ),
    "stitching": partial(
        flags.DEFINE_enum,
        default=None,
        enum_values=["projection", "strips", "none"],
        help="How cameras share ids: by default projection if calibrated, or else strips.",
    ),
    "size": partial(
        flags.DEFINE_integer,
        default=None,
        help="The short side to run at, in pixels. The default is the model's own.",
    ),
    "things": lambda name, flag_values: flags.DEFINE(
        _NamesParser(),
        name,
        None,
        "A Mask2Former checkpoint's thing classes, with commas between, unless it is for "
        "Cityscapes or COCO.",
        flag_values,
        flags.CsvListSerializer(","),
    ),
    "json": _text("Also write the scores to this file, as fractions."),
    "format": _text(
        "FORMAT[:train_ids|:label_ids]; see docs/formats.md. By default it is recognised.", ""
    ),
}


def define(values: flags.FlagValues, *names: str) -> None:
    for name in names:
        _DEFINITIONS[name](name, flag_values=values)
