"""COCO panoptic's PNG, where R + 256·G + 65536·B is a segment id, and its `segments_info`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.formats.pixel_codes import paint_codes, track_ids_within
from vps_jax.io.images import decode_colors
from vps_jax.io.json_files import flag, whole_number
from vps_jax.structures import VOID, LabelSpace, Panoptic, find_runs

# In the files that we write, a stuff segment's id is its class + 1, and an object's is THING_BASE
# + its track id.
THING_BASE = 1000
MAX_RGB_TRACK_ID = 2**24 - 1 - THING_BASE


def decode_rgb_ids(
    content: bytes, segments: Sequence[Mapping[str, Any]], class_of: Mapping[int, int]
) -> Panoptic:
    """A COCO panoptic PNG with its `segments_info`. A segment's id becomes its track id.

    `class_of` maps category ids to classes.
    """
    table = {0: (VOID, 0)}
    if not isinstance(segments, list):
        raise UserError(f"its segments_info must be a list, not {segments!r}.")
    for segment in segments:
        try:
            segment_id, category = whole_number(segment["id"]), whole_number(segment["category_id"])
        except KeyError, TypeError, UserError:
            raise UserError(
                f"each segment needs whole numbers as id and category_id, unlike {segment}."
            ) from None
        if category not in class_of:
            raise UserError(f"segment {segment_id} has the unknown category_id {category}.")
        entry = (class_of[category], segment_id)
        if table.setdefault(segment_id, entry) != entry:
            raise UserError(f"segment id {segment_id} is void's, or is listed with two classes.")

    def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        painted = set(codes.tolist())
        if unlisted := sorted(painted - table.keys()):
            raise UserError(f"segment {name_some(unlisted)} is in the PNG but not in the JSON.")
        if unpainted := sorted(table.keys() - painted - {0}):
            raise UserError(f"segment {name_some(unpainted)} is in the JSON but not in the PNG.")
        classes, ids = np.array([table[code] for code in codes.tolist()]).T
        return classes, ids

    return Panoptic.from_codes(decode_colors(content), decode)


def decode_true_rgb_ids(
    content: bytes, segments: Sequence[Mapping[str, Any]], labels: LabelSpace
) -> Panoptic:
    """For ground truth, where stuff and segments flagged `iscrowd` have no track id."""
    class_of = {number: i for i, number in enumerate(labels.label_ids or range(len(labels)))}
    panoptic = decode_rgb_ids(content, segments, class_of)
    crowds = [whole_number(s["id"]) for s in segments if flag(s.get("iscrowd") or 0, "iscrowd")]
    is_object = labels.thing_table[panoptic.classes] & ~np.isin(panoptic.track_ids, crowds)
    return panoptic._replace(track_ids=panoptic.track_ids * is_object)


def encode_rgb_ids(panoptic: Panoptic) -> bytes:
    return paint_codes(panoptic, _segment_ids(panoptic))


def describe_segments(panoptic: Panoptic, category_ids: Sequence[int]) -> list[dict[str, Any]]:
    """COCO's `segments_info` for `encode_rgb_ids`, with each segment's track id and score."""
    height, width = panoptic.slots.shape
    row_numbers = np.broadcast_to(np.arange(height, dtype=np.uint16)[:, None], (height, width))
    starts, lengths = find_runs(panoptic.slots, row_numbers)
    slot_of_run, (rows, lefts) = panoptic.slots.ravel()[starts], np.divmod(starts, width)
    ids = _segment_ids(panoptic)
    id_of_run = ids[slot_of_run]
    segments = []
    for segment_id, first in zip(*np.unique(id_of_run, return_index=True)):
        if segment_id:
            runs, slot = id_of_run == segment_id, slot_of_run[first]
            x, y = int(lefts[runs].min()), int(rows[first])
            right, bottom = int((lefts + lengths)[runs].max()), int(rows[runs][-1]) + 1
            segments.append(
                {
                    "id": int(segment_id),
                    "category_id": category_ids[panoptic.classes[slot]],
                    "iscrowd": 0,
                    "area": int(lengths[runs].sum()),
                    "bbox": [x, y, right - x, bottom - y],
                    "track_id": int(panoptic.track_ids[slot]),
                    "score": round(float(panoptic.scores[slot]), 4),
                }
            )
    return segments


def _segment_ids(panoptic: Panoptic) -> np.ndarray:
    ids = track_ids_within(panoptic, MAX_RGB_TRACK_ID, "a COCO panoptic PNG")
    tracked = (ids != 0) & (panoptic.classes != VOID)
    if len(set(zip(ids[tracked], panoptic.classes[tracked]))) != len(set(ids[tracked])):
        raise UserError("objects of two classes share a track id; COCO panoptic needs one id each.")
    return np.where(ids, THING_BASE + ids, panoptic.classes + 1) * (panoptic.classes != VOID)
