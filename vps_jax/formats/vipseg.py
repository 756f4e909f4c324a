"""VIPSeg's files.

Results are pan_pred/VIDEO/FRAME.png of segment ids, and pred.json with each video's annotations in
order. The truth comes as panomasks, which hold one number a pixel.
"""

import collections
import functools
from typing import Any

import numpy as np

from vps_jax.formats.base import Format, Holds, MaskSource
from vps_jax.formats.listings import (
    ListingWriter,
    NamedAnnotations,
    by_position,
    find_listings,
    read_listed,
    with_annotations,
)
from vps_jax.formats.pairing import Key
from vps_jax.formats.pixel_codes import check_classes
from vps_jax.structures import VOID, LabelSpace, Panoptic


def from_panomask(panomask: np.ndarray, labels: LabelSpace) -> Panoptic:
    """0 is void. A value under 125 is class + 1; any other is 100 × (class + 1) + object number."""

    def decode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = np.where(values < 125, values, values // 100) - 1
        return check_classes(np.where(values == 0, VOID, classes), values, labels)

    return Panoptic.from_codes(panomask, decode)


def _recognise(source: MaskSource) -> bool:
    return any(
        {"video_id", "annotations"} <= x.first_annotation.keys() for x in find_listings(source)
    )


def _by_video(videos: list[dict[str, Any]], keys: list[Key]) -> NamedAnnotations:
    keys_of_video = collections.defaultdict(list)
    for key in keys:
        keys_of_video[key[0]].append(key)
    named = []
    for video in videos:
        name = video["video_id"]
        named += by_position(video["annotations"], keys_of_video[name], of=name)
    return named


class VipsegWriter(ListingWriter):
    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self.add(sequence, f"pan_pred/{sequence}", frame, frame, panoptic)

    def finish(self) -> None:
        videos = (
            with_annotations({"video_id": name}, self.annotations([name]))
            for name in self.sequences
        )
        self.save_listing("pred.json", videos)


VIPSEG = Format(
    functools.partial(read_listed, name_annotations=_by_video),
    VipsegWriter,
    _recognise,
    holds=Holds(scores=True, shared_ids=False),
)
