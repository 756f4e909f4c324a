"""The names that tools give to train, val and test."""

import re

_NAMES = {
    "train": "train(?:ing)?",
    "val": "val(?:id|idation)?",
    "test": "test(?:ing|[_-]dev|[_-]challenge)?",
}
# What may stand beside a split's name in that of a folder.
_CONTENTS = "images?|imgs?|frames|videos|masks?|labels?|annot(?:ations?)?|gt|set|mots?|panoptic"
_PATTERNS = {
    split: re.compile(rf"(?:(?:{_CONTENTS})[_-])?{name}(?:\d{{4}})?(?:[_-]?(?:{_CONTENTS}))?", re.I)
    for split, name in _NAMES.items()
}


def split_named(folder: str) -> str:
    """The split that a folder such as `valid`, `train2017` or `test_masks` holds, or ""."""
    return next((split for split, pattern in _PATTERNS.items() if pattern.fullmatch(folder)), "")


def split_of_path(path: str) -> str:
    """By the folders of `path`. Train yields to the others, so that `training/valid` is val."""
    named = set(map(split_named, path.split("/")))
    return next((split for split in ("val", "test", "train") if split in named), "")


def split_of_name(name: str) -> str:
    """By any word of a file's or a subset's name, as in `instances_val2017.json`."""
    return next(filter(None, map(split_named, re.split(r"[\W_]+", name))), "")


def split_of_listing(path: str) -> str:
    """By the file's name, or else by its folders."""
    folder, _, name = path.rpartition("/")
    return split_of_name(name) or split_of_path(folder)


def take_split(sequence: str) -> tuple[str, str]:
    """The split that a sequence's first folder names, or "", and the rest of its name."""
    first, _, rest = sequence.partition("/")
    return (split_named(first), rest) if rest and split_named(first) else ("", sequence)
