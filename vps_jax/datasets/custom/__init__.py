"""A user's own frames or videos, with labels as a tool exported them or in our own layout."""

from vps_jax.datasets.base import Dataset, FrameSequence, Source
from vps_jax.datasets.custom.contents import Contents
from vps_jax.datasets.custom.exports import read_export
from vps_jax.datasets.custom.own_layout import LAYOUT, has_own_layout, read_own_layout
from vps_jax.errors import name_some
from vps_jax.formats.categories import as_stuff
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.runtime.threads import thread_map


def _things_without_ids(contents: Contents) -> set[int]:
    """Those that occur, and never as an object. Labels are read until each thing has had an id."""
    waiting = {label for label, thing in enumerate(contents.labels.is_thing) if thing}
    frames = [
        f.label for split in contents.splits.values() for s in split for f in s.frames if f.label
    ]
    seen: set[int] = set()
    for label in thread_map(lambda read: read(), frames if waiting else ()):
        seen.update(label.classes.tolist())
        waiting -= set(label.classes[label.track_ids != 0].tolist())
        if not waiting:
            break
    return waiting & seen


def _contents(source: Source) -> Contents:
    """A model finds things only as objects, so things that never have an id become stuff."""
    contents = (read_own_layout if has_own_layout(source.files) else read_export)(source.files)
    if not (unnumbered := _things_without_ids(contents)):
        return contents
    names = name_some([contents.labels.names[label] for label in sorted(unnumbered)])
    note = (
        f"No object of {names} has an id, so that is learned and scored as stuff, and not tracked."
    )
    return Contents(as_stuff(contents.labels, unnumbered), contents.splits, [*contents.notes, note])


def _read(source: Source, split: str) -> list[FrameSequence]:
    return source.once(_contents).splits.get(split, [])


def _whole(source: Source, split: str | None) -> list[FrameSequence]:
    """Labels that have no splits are all train, and are scored whole."""
    splits = source.once(_contents).splits
    return splits["train"] if not split and list(splits) == ["train"] else []


CUSTOM = Dataset(
    "custom",
    lambda source: source.once(_contents).labels,
    _read,
    ScoringProtocol(
        "own data (VPSNet's VPQ over 1 to 4 labelled frames; DeepLab2's STQ; TrackEval's HOTA)",
        fill_void=True,
        tracks=True,
    ),
    LAYOUT,
    description="Your own videos or stills, fully or partly labelled, with your own classes.",
    notes=lambda source: source.once(_contents).notes,
    revision=2,
    whole=_whole,
    own_classes=True,
)
