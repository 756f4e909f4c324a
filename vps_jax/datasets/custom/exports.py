"""A labelling tool's export: its labels, joined with its images or videos."""

import collections
import dataclasses

from vps_jax.datasets.base import SPLITS, Frame, FrameSequence
from vps_jax.datasets.custom.contents import Contents, with_upright_label
from vps_jax.errors import UserError, name_some
from vps_jax.formats.base import Origin
from vps_jax.formats.indexed.legends import LEGEND_FILES
from vps_jax.formats.label_sets import LabelSet, by_split, find_class_list, open_labels
from vps_jax.formats.pairing import Key, folder_and_name, is_still
from vps_jax.io.files import File, FileTree


def _frame(found: LabelSet, key: Key | None, image: File | None) -> Frame:
    if key is None:
        return Frame(folder_and_name(image.path)[1] if image else "", image)
    origin = found.masks.origins.get(key, Origin())
    files = tuple(filter(None, (origin.file, origin.objects)))
    frame = Frame(found.frame_name(key), image, found.masks.frames[key], files, origin=origin)
    return with_upright_label(
        frame, image_is_a_file=bool(image and not found.media.is_video_frame(image))
    )


def _sequences(found: LabelSet, keys: dict[Key, Key]) -> list[FrameSequence]:
    """`keys` maps a split's own keys to those of the masks."""
    sequences, lengths = {}, collections.Counter(sequence for sequence, _ in keys)
    for (sequence, frame), key in keys.items():
        if is_still(sequence, frame) and lengths[sequence] == 1:
            sequences[sequence] = [_frame(found, key, found.media.image_of(key))]
        elif sequence not in sequences:
            sequences[sequence] = [_frame(found, *pair) for pair in found.media.frames_of(key[0])]
    return [FrameSequence(*item) for item in sequences.items()]


def _check_images_have_one_label(splits: dict[str, list[FrameSequence]]) -> None:
    owners: dict[str, str] = {}
    for split, sequences in splits.items():
        for sequence in sequences:
            for frame in (x for x in sequence.frames if x.label and x.image):
                assert frame.image
                owner = f"{split}/{sequence.name}/{frame.name}"
                if (other := owners.setdefault(frame.image.path, owner)) != owner:
                    raise UserError(
                        f"{frame.image.path} is the only image for the labels of both {other} and "
                        f"{owner}. Add the other's image, or remove one of the labels."
                    )


def _depend_on_lists(sequences: list[FrameSequence], tree: FileTree) -> None:
    """Counts the lists of classes among one frame's files, so that editing them prepares again."""
    patterns = LEGEND_FILES, r"(.*/(?:labels\.txt|meta\.json|classes\.json))"
    lists = [file for pattern in patterns for file in tree.find(pattern).values()]
    frames = sequences[0].frames
    index = next(index for index, frame in enumerate(frames) if frame.label)
    files = (*frames[index].label_files, *lists)
    frames[index] = dataclasses.replace(frames[index], label_files=files)


def read_export(tree: FileTree) -> Contents:
    found = open_labels(tree, find_class_list(tree), add_background=True)
    splits: dict[str, list[FrameSequence]] = collections.defaultdict(list)
    for split, keys in by_split(found).items():
        splits[split or "train"] += _sequences(found, dict(keys))
    _check_images_have_one_label(splits)
    for sequences in splits.values():
        _depend_on_lists(sequences, tree)

    # Results are paired with these labels by the listing's own ids, which each frame keeps.
    labels = dataclasses.replace(found.labels, label_ids=())
    kinds = {
        kind: name_some(
            [name for name, thing in zip(labels.names, labels.is_thing) if thing == wanted], 12
        )
        or "none"
        for kind, wanted in (("Things", True), ("Stuff", False))
    }
    notes = [
        f"Read the labels as {found.masks.format}.",
        *found.masks.notes,
        " ".join(f"{kind}: {names}." for kind, names in kinds.items())
        + " A classes.json changes that.",
    ]
    if found.masks.untracked and any(labels.is_thing):
        notes.append("Frames whose objects have no lasting ids are stills.")
    return Contents(labels, {name: splits[name] for name in SPLITS if name in splits}, notes)
