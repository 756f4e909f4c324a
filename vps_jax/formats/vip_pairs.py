"""Stitches ViP-DeepLab's raw output, whose ids hold only within a pair of frames, into tracks."""

import functools
import itertools
from collections.abc import Mapping

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.formats.base import MaskSource, Reader
from vps_jax.formats.pairing import Key
from vps_jax.io.files import File
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import Panoptic


def pair_files(
    source: MaskSource, found: Mapping[str, File], suffix: str
) -> tuple[dict[Key, File], dict[Key, File]]:
    """Each frame's own file, and its second view if there are any: the previous frame's NAME_next.

    `found` has the files by their paths without the suffix.
    """
    own_files = [file for stem, file in found.items() if not stem.endswith("_next")]
    own = [(source.path_to_pair(file), file) for file in own_files]
    nexts = [
        ("".join(source.path_to_pair(file).rsplit("_next", 1)), file)
        for stem, file in found.items()
        if stem.endswith("_next")
    ]
    pairing = source.pairing(own_files, suffix)
    if not nexts:
        return pairing.pair(own, "prediction"), {}
    next_of = pairing.match(nexts, "prediction")[0]
    pairs = [(a, b) for a, b in itertools.pairwise(pairing.keys) if a[0] == b[0]]
    if missing := ["/".join(first) for first, _ in pairs if first not in next_of]:
        raise UserError(f"No _next file for {name_some(missing, 3)}, as ViP-DeepLab's pairs need.")
    views = {second: next_of[first] for first, second in pairs}
    # A sequence's last frame begins no pair, so it may have no file of its own.
    begins_a_pair = {first for first, _ in pairs}
    last_views = {key: file for key, file in views.items() if key not in begins_a_pair}
    return pairing.pair(own, "prediction", spare=last_views), views


def _with_ids(read: Reader, ids: np.ndarray) -> Panoptic:
    panoptic = read()
    return panoptic._replace(track_ids=ids[: len(panoptic.classes)])


def stitch(frames: Mapping[Key, Reader], earlier_views: Mapping[Key, Reader]) -> dict[Key, Reader]:
    """`earlier_views` gives each frame but a sequence's first under the last frame's own ids."""
    from vps_jax.tracking.mutual import associate  # Other formats needn't wait for this import.

    def read(key: Key) -> list[Panoptic]:
        return [x[key]().with_round_table() for x in (frames, earlier_views) if key in x]

    stitched: dict[Key, Reader] = {}
    tracks: dict[tuple[int, int], int] = {}  # By the last frame's own class and id.
    next_id = 1
    for key, (own, *views) in zip(frames, thread_map(read, frames)):
        ids = np.zeros_like(own.track_ids)
        for view in views:
            # An object that the last frame lacks has no track yet.
            known = [tracks.get(pair, 0) for pair in zip(view.classes, view.track_ids)]
            view = view._replace(track_ids=np.array(known, np.int32))
            ids += np.asarray(associate(view, own, threshold=0))
        born = np.flatnonzero((own.track_ids != 0) & (ids == 0))
        ids[born] = next_id + np.arange(len(born))
        next_id += len(born)
        tracks = dict(zip(zip(own.classes, own.track_ids), ids))
        stitched[key] = functools.partial(_with_ids, frames[key], ids)
    return stitched
