"""Sets of pixels as runs down the columns, which is how COCO's run-length masks hold them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Integer
from pycocotools import mask as coco_mask

from vps_jax.errors import UserError
from vps_jax.io.images import MAX_SIDE, check_frame_size
from vps_jax.io.json_files import whole_number
from vps_jax.structures import VOID, Panoptic, Size, find_runs

MAX_COORDINATE = 4 * MAX_SIDE  # Pixels, either way from the frame's corner.
MAX_OUTLINE = 1_000_000  # Pixels along one shape's polygons. Filling takes memory in proportion.
_MAX_CHARACTERS = 7  # Of one number in a run-length string.


class Region(NamedTuple):
    """Runs in column-major order: pixel (y, x) has the index x · height + y."""

    starts: Integer[np.ndarray, "runs"]
    ends: Integer[np.ndarray, "runs"]

    @property
    def area(self) -> int:
        return int((self.ends - self.starts).sum())


def frame_size(height: Any, width: Any) -> Size:
    """From the fields of a file, checked."""
    size = whole_number(height), whole_number(width)
    check_frame_size(*size)
    if not min(size):
        raise UserError("a frame's width and height can't be 0.")
    return size


def _unpack_numbers(texts: Sequence[str]) -> tuple[Integer[np.ndarray, "numbers"], list[int]]:
    """Those of all the strings in a row, and where each string's end.

    A character has five bits of a number, from its lowest to its sign, and one for "more follow".
    """
    codes = np.frombuffer("".join(texts).encode(), np.uint8) - np.uint8(48)
    text_ends = np.cumsum([len(text) for text in texts]) - 1
    goes_on = codes >= 32
    if not all(texts) or codes.max() > 63 or goes_on[text_ends].any():
        raise UserError("a run-length string is damaged.")
    lasts = np.flatnonzero(~goes_on)
    numbers = ((codes[lasts] << 3).view(np.int8) >> 3).astype(np.int64)
    # The last character of all goes on to nothing, so looking back from the first one ends there.
    longer = np.flatnonzero(goes_on[lasts - 1])
    for back in range(1, _MAX_CHARACTERS):
        places = lasts[longer] - back
        numbers[longer] = numbers[longer] << 5 | codes[places] & 31
        if not (longer := longer[goes_on[places - 1]]).size:
            return numbers, (lasts.searchsorted(text_ends) + 1).tolist()
    raise UserError("a run-length string is damaged.")


def _wrong_sum(size: Size) -> UserError:
    return UserError(f"a mask's run lengths don't add up to its {size[1]}×{size[0]} pixels.")


def from_strings(texts: Sequence[str], size: Size) -> list[Region]:
    """From COCO's compressed counts, of which many at once are far faster.

    pycocotools reads them only into whole frames of pixels, and without checking their lengths.
    """
    counts, ends = _unpack_numbers(texts)
    spans = list(zip([0, *ends], ends))
    for start, end in spans:  # After the third, each is a change from the last but one.
        for chain in counts[start + 1 : end : 2], counts[start + 2 : end : 2]:
            np.add.accumulate(chain, out=chain)
    pixels, edges = size[0] * size[1], counts.cumsum()
    totals = np.diff(edges[np.array(ends) - 1], prepend=0)
    if counts.min() < 0 or counts.max() > pixels or (totals != pixels).any():
        raise _wrong_sum(size)
    edges = (edges - pixels * np.arange(len(ends)).repeat(np.diff(ends, prepend=0))).astype(
        np.int32
    )
    return [Region(edges[start : end - 1 : 2], edges[start + 1 : end : 2]) for start, end in spans]


def checked_counts(counts: Any, size: Size) -> Integer[np.ndarray, "counts"]:
    """A list of the lengths of alternate runs of zeros and ones, which must fill `size`."""
    lengths, pixels = np.asarray(counts, np.int64), size[0] * size[1]
    if lengths.ndim != 1 or lengths.sum() != pixels or lengths.min() < 0 or lengths.max() > pixels:
        raise _wrong_sum(size)
    return lengths


def _from_counts(counts: Any, size: Size) -> Region:
    if isinstance(counts, str):
        return from_strings([counts], size)[0]
    edges = checked_counts(counts, size).cumsum()
    return Region(edges[:-1:2], edges[1::2])


def from_rle(rle: Mapping[str, Any], size: Size) -> Region:
    """COCO's {size, counts}, compressed or not."""
    if (own := frame_size(*rle["size"])) != size:
        raise UserError(f"a mask is {own[1]}×{own[0]} pixels, and its frame {size[1]}×{size[0]}.")
    return _from_counts(rle["counts"], size)


def from_polygons(polygons: Sequence[Any], size: Size) -> Region:
    """Their union, filled as COCO does. Each is x, y, x, y, … in pixels from the frame's corner."""
    outlines = [np.asarray(polygon, float).reshape(-1, 2) for polygon in polygons]
    outlines = [points for points in outlines if len(points) > 2]
    if not outlines:
        return Region(*np.zeros((2, 0), np.int64))
    if not all((abs(points) <= MAX_COORDINATE).all() for points in outlines):
        raise UserError(f"a polygon has a point past the limit of ±{MAX_COORDINATE} pixels.")
    if sum(map(_outline_length, outlines)) > MAX_OUTLINE:
        raise UserError(f"a shape's outline is longer than the limit of {MAX_OUTLINE:,} pixels.")
    parts = coco_mask.frPyObjects([points.ravel().tolist() for points in outlines], *size)
    return _from_counts(coco_mask.merge(parts)["counts"].decode(), size)


def _outline_length(points: Float[np.ndarray, "N 2"]) -> float:
    return float(abs(points - np.roll(points, 1, 0)).max(1).sum()) + len(points)


def from_crop(mask: Bool[np.ndarray, "h w"], top: int, left: int, size: Size) -> Region:
    """A mask whose corner lies at (top, left). What is outside the frame is cut off."""
    mask = mask[max(0, -top) : max(0, size[0] - top), max(0, -left) : max(0, size[1] - left)]
    columns, rows = np.nonzero(np.diff(mask.T, prepend=False, append=False))
    edges = (columns + max(0, left)) * size[0] + rows + max(0, top)
    return Region(edges[::2], edges[1::2])


def compressed(rle: dict[str, Any]) -> dict[str, Any]:
    """With its list of counts as COCO's string."""
    return rle | {"counts": coco_mask.frPyObjects(rle, *rle["size"])["counts"].decode()}


def transposed(slots: Integer[np.ndarray, "H W"]) -> Integer[np.ndarray, "W H"]:
    return cv2.transpose(slots)


class Segment(NamedTuple):
    """All the pixels of one class and track id in a frame."""

    label: int
    track_id: int
    score: float
    region: Region
    size: Size

    def plain_rle(self) -> dict[str, Any]:
        """COCO's form with a list of counts."""
        edges = np.stack(self.region, 1).ravel()
        counts = np.diff(edges, prepend=0, append=self.size[0] * self.size[1])
        return {"size": list(self.size), "counts": np.trim_zeros(counts, "b").tolist()}

    def rle(self) -> dict[str, Any]:
        return compressed(self.plain_rle())

    def box(self) -> list[int]:
        """[left, top, width, height] in pixels."""
        height = self.size[0]
        lefts, tops = np.divmod(self.region.starts, height)
        rights, bottoms = np.divmod(self.region.ends - 1, height)
        wraps = (lefts != rights).any()  # Such a run touches the bottom and the top.
        top, bottom = (0, height - 1) if wraps else (int(tops.min()), int(bottoms.max()))
        return [int(lefts[0]), top, int(rights[-1] - lefts[0]) + 1, bottom - top + 1]

    def crop(self) -> Bool[np.ndarray, "h w"]:
        """Its mask within its box."""
        left, top, width, height = self.box()
        edges = np.stack(self.region, 1).ravel() - left * self.size[0]
        counts = np.diff(edges, prepend=0, append=width * self.size[0])
        columns = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, -1)
        return columns.T[top : top + height]


def segments_of(panoptic: Panoptic) -> list[Segment]:
    """Those that cover a pixel, void included, in order of class and track id."""
    ids = np.where(panoptic.classes == VOID, 0, panoptic.track_ids)
    keys = panoptic.classes.astype(np.int64) << 32 | ids
    columns = transposed(np.asarray(panoptic.slots))
    starts = find_runs(columns)[0]
    slots = columns.ravel()[starts]
    # Two slots may have one class and id, and then their runs join.
    kept = np.diff(keys[slots], prepend=-1) != 0
    starts, slots = starts[kept], slots[kept]
    ends, order = np.append(starts[1:], columns.size), np.argsort(keys[slots], kind="stable")
    segments = []
    for runs in np.split(order, np.flatnonzero(np.diff(keys[slots[order]])) + 1):
        slot, region = slots[runs[0]], Region(starts[runs], ends[runs])
        facts = int(panoptic.classes[slot]), int(ids[slot]), round(float(panoptic.scores[slot]), 4)
        segments.append(Segment(*facts, region, (columns.shape[1], columns.shape[0])))
    return segments
