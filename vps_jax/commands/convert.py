"""Write labels or results in another format, and say what it can't hold."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.io.files import (
    File,
    FileTree,
    check_unused,
    local_path,
    replacing_entries,
    split_paths,
)

REQUIRED = ("input", "output", "format")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "output")
    for name, meaning in {
        "input": "Folders, zips or files of labels or results, with commas between.",
        "format": "The format to write; see docs/formats.md.",
        "from": "The input's format. By default it is recognised.",
        "classes": "A classes.json, or a data set's name. By default the input's own classes.",
    }.items():
        flags.DEFINE_string(name, None, meaning, flag_values=values)


def run(args: flags.FlagValues) -> None:
    from vps_jax.datasets import DATASETS
    from vps_jax.datasets.base import Source
    from vps_jax.formats import get_format
    from vps_jax.formats.categories import ClassList, read_class_list
    from vps_jax.formats.conversion import convert
    from vps_jax.formats.label_sets import find_class_list, open_labels

    target = get_format(args.format)
    output, tree = check_unused(args.output), FileTree(split_paths(args.input))
    dataset = DATASETS[args.classes] if args.classes in DATASETS else None
    if dataset:
        classes: ClassList | None = ClassList(dataset.labels(Source(args.input)))
    elif args.classes:
        classes = read_class_list(File.at(local_path(args.classes)), ids_are_positions=False)
    else:
        classes = find_class_list(tree)
    # For a target without stuff, what no shape covers mustn't turn into a region to ignore.
    found = open_labels(
        tree,
        classes,
        args["from"].value or "",
        add_background=not target.holds.stuff,
        clip_in_name=bool(dataset and dataset.clip_in_name),
    )
    print(f"Read as {found.masks.format_spec}.", *found.masks.notes, sep="\n")

    # A conversion that fails leaves nothing that could pass for a whole one.
    with replacing_entries(output) as staging:
        losses = convert(found, staging, args.format)
    print(
        f"Wrote {len(found.masks.frames)} frames to {output}, as {args.format}.", *losses, sep="\n"
    )
