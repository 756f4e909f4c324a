"""COCO panoptic's PNG, where R + 256·G + 65536·B is a segment id, and its `segments_info`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vps_jax.errors import UserError, name_some
from vps_jax.formats.pixel_codes import paint_codes, track_ids_within
from vps_jax.io.images import decode_colors
from vps_jax.io.json_files import flag, whole_number
from vps_jax.structures import UNSCORED_ID, VOID, LabelSpace, Panoptic, find_row_runs

# In the files that we write, a stuff segment's id is its class + 1, and an object's is THING_BASE
# + its track id.
THING_BASE = 1000
MAX_RGB_TRACK_ID = 2**24 - 1 - THING_BASE


def _track_id(segment: Mapping[str, Any], segment_id: int) -> int:
    """The segment's id, unless the file is ours and has the track id that it was made from."""
    track_id = segment.get("track_id")
    if isinstance(track_id, int) and track_id > 0 and segment_id == THING_BASE + track_id:
        return track_id
    if track_id == 0 and 0 < segment_id <= VOID:
        return 0
    return segment_id or 1 << 24


def decode_rgb_ids(
    content: bytes,
    segments: Sequence[Mapping[str, Any]],
    class_of: Mapping[int, int],
    track_id_of: Callable[[Mapping[str, Any], int], int] = _track_id,
) -> Panoptic:
    """A COCO panoptic PNG with its `segments_info`. Id 0 is void, unless a segment has it.

    `class_of` maps category ids to classes.
    """
    table: dict[int, tuple[int, int]] = {}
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
        entry = (class_of[category], track_id_of(segment, segment_id))
        if table.setdefault(segment_id, entry)[0] != entry[0]:
            raise UserError(f"segment id {segment_id} is listed with two classes.")

    def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        painted = set(codes.tolist())
        if unlisted := sorted(painted - table.keys() - {0}):
            raise UserError(f"segment {name_some(unlisted)} is in the PNG but not in the JSON.")
        if unpainted := sorted(table.keys() - painted):
            raise UserError(f"segment {name_some(unpainted)} is in the JSON but not in the PNG.")
        classes, ids = np.array([table.get(code, (VOID, 0)) for code in codes.tolist()]).T
        return classes, ids

    return Panoptic.from_codes(decode_colors(content), decode)


def _is_crowd(segment: Mapping[str, Any]) -> bool:
    return flag(segment.get("iscrowd") or 0, "iscrowd")


def _own_ids(labels: LabelSpace) -> dict[int, int]:
    return {number: i for i, number in enumerate(labels.file_ids)}


def decode_true_rgb_ids(
    content: bytes,
    segments: Sequence[Mapping[str, Any]],
    labels: LabelSpace,
    class_of: Mapping[int, int] | None = None,
) -> Panoptic:
    """For ground truth, where stuff and segments flagged `iscrowd` have no track id."""
    classes = class_of or _own_ids(labels)

    def track_id(segment: Mapping[str, Any], segment_id: int) -> int:
        is_thing = labels.thing_table[classes[whole_number(segment["category_id"])]]
        return _track_id(segment, segment_id) if is_thing and not _is_crowd(segment) else 0

    return decode_rgb_ids(content, segments, classes, track_id)


def decode_scored_rgb_ids(
    content: bytes, segments: Sequence[Mapping[str, Any]], labels: LabelSpace
) -> Panoptic:
    """The truth as panopticapi scores it: stuff stays in pieces, and only a last crowd excuses."""
    joined = decode_true_rgb_ids(content, segments, labels)  # This checks the segments.
    last_crowds = {whole_number(x["category_id"]): x for x in segments if _is_crowd(x)}

    def track_id(segment: Mapping[str, Any], segment_id: int) -> int:
        if not _is_crowd(segment):
            return _track_id(segment, segment_id)
        return 0 if last_crowds[whole_number(segment["category_id"])] is segment else UNSCORED_ID

    is_plain = len(joined.classes) == len(segments) + 1  # No two segments were joined.
    return joined if is_plain else decode_rgb_ids(content, segments, _own_ids(labels), track_id)


def encode_rgb_ids(panoptic: Panoptic) -> bytes:
    return paint_codes(panoptic, _segment_ids(panoptic))


def describe_segments(
    panoptic: Panoptic,
    category_ids: Sequence[int],
    segment_ids: Callable[[Panoptic], np.ndarray] | None = None,
    is_thing: Sequence[bool] = (),
) -> list[dict[str, Any]]:
    """COCO's `segments_info`, with each segment's track id and score.

    `segment_ids` gives each slot's id in the PNG, if that isn't as `encode_rgb_ids` has it. With
    `is_thing`, things without a track id are flagged as crowds.
    """
    width = panoptic.slots.shape[1]
    starts, lengths = find_row_runs(panoptic.slots)
    slot_of_run, (rows, lefts) = panoptic.slots.ravel()[starts], np.divmod(starts, width)
    ids = (segment_ids or _segment_ids)(panoptic)
    id_of_run = ids[slot_of_run]
    segments = []
    for segment_id, first in zip(*np.unique(id_of_run, return_index=True)):
        if (label := panoptic.classes[slot := slot_of_run[first]]) != VOID:
            runs = id_of_run == segment_id
            x, y = int(lefts[runs].min()), int(rows[first])
            right, bottom = int((lefts + lengths)[runs].max()), int(rows[runs][-1]) + 1
            segments.append(
                {
                    "id": int(segment_id),
                    "category_id": category_ids[label],
                    "iscrowd": int(
                        bool(is_thing and is_thing[label] and not panoptic.track_ids[slot])
                    ),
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
