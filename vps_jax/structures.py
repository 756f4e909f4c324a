"""The types that readers, models, trackers, metrics and drawing exchange.

In shapes, H and W are a frame's height and width, and h and w those of a smaller map. S counts
slots, K classes, B clips and T frames.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float, Float32, Int32, Integer, Shaped, UInt8
from numpy.typing import ArrayLike

from vps_jax.errors import UserError

if TYPE_CHECKING:
    from jax import Array as JaxArray

    AnyArray = np.ndarray | JaxArray
else:  # JAX takes a second to import. Given Any, jaxtyping checks just the shape and the dtype.
    JaxArray = AnyArray = Any

Seconds = Float[JaxArray, ""] | float
Size = tuple[int, int]  # (height, width) in pixels.

VOID = 255  # The class of pixels that have none.
OUTPUT_STRIDE = 4  # Of the logits, flow and other maps that networks give.
MAX_SEGMENTS = 4095  # In one frame.
MAX_TRACK_ID = 2**31 - 1
# In truth, the id of a crowd that PQ neither asks for nor lets excuse a prediction.
UNSCORED_ID = MAX_TRACK_ID
DEFAULT_RATE = 10  # Frames a second, for frames that have no times.


def slot_dtype(num_slots: int) -> type[np.unsignedinteger]:
    return np.uint8 if num_slots <= 256 else np.uint16


def find_runs(
    *maps: Shaped[np.ndarray, "*pixels"],
) -> tuple[Integer[np.ndarray, "runs"], Integer[np.ndarray, "runs"]]:
    """Starts and lengths of the runs, in row-major order, over which no map changes."""
    changed = np.zeros(maps[0].size, bool)
    changed[:1] = True
    for values in maps:
        flat = values.ravel()
        changed[1:] |= flat[1:] != flat[:-1]
    starts = np.flatnonzero(changed)
    return starts, np.diff(starts, append=changed.size)


def find_row_runs(
    values: Shaped[np.ndarray, "H W"],
) -> tuple[Integer[np.ndarray, "runs"], Integer[np.ndarray, "runs"]]:
    """As `find_runs`, with no run going on into the next row."""
    rows = np.arange(len(values), dtype=np.uint16)[:, None]
    return find_runs(values, np.broadcast_to(rows, values.shape))


class Panoptic[A: AnyArray = np.ndarray](NamedTuple):
    """One frame's segments: a map of slots, and a table that says what each slot is.

    Slot 0 is void. A slot may cover no pixel. Stuff has track id 0; so has a crowd of things.
    A plain `Panoptic` holds NumPy arrays. Models and trackers pass a `Panoptic[jax.Array]`.
    """

    slots: Integer[A, "H W"]  # uint8, or uint16 with more than 256 slots.
    classes: Int32[A, "S"]
    track_ids: Int32[A, "S"]
    scores: Float32[A, "S"]  # From 0 to 1.

    @property
    def semantic(self) -> Integer[A, "H W"]:
        """Each pixel's class, and VOID where there is none."""
        return cast(A, self.classes[self.slots])

    @property
    def instance(self) -> Integer[A, "H W"]:
        """Each pixel's track id."""
        return cast(A, self.track_ids[self.slots])

    def with_round_table(self, least: int = 0) -> "Panoptic":
        """With empty slots added, up to one of a few lengths, so that jitted code is reused."""
        wanted = max(least, len(self.classes))
        length = next((n for n in (32, 256, 1024) if n >= wanted), MAX_SEGMENTS + 1)
        padding = (0, length - len(self.classes))
        classes = np.pad(self.classes, padding, constant_values=VOID)
        return Panoptic(np.asarray(self.slots), classes, *(np.pad(x, padding) for x in self[2:]))

    @classmethod
    def from_codes(
        cls,
        codes: Integer[np.ndarray, "H W"],
        decode: Callable[[np.ndarray], tuple[ArrayLike, ArrayLike]],
    ) -> "Panoptic":
        """From a map in any integer encoding.

        `decode` takes the distinct codes, as int64, and returns their classes and track ids.
        """
        starts, lengths = find_runs(codes)
        distinct, code_of_run = np.unique(codes.ravel()[starts], return_inverse=True)
        classes, ids = (np.asarray(x, np.int64) for x in decode(distinct.astype(np.int64)))
        keys = np.where(classes == VOID, -1, classes << 32 | ids)
        keys, slot_of_code = np.unique(np.append(-1, keys), return_inverse=True)
        if len(keys) - 1 > MAX_SEGMENTS:
            raise UserError(
                f"{len(keys) - 1} segments in one frame; the limit is {MAX_SEGMENTS}. "
                "Was the label map blurred, or saved as JPEG?"
            )
        slot_of_run = slot_of_code[1:].astype(slot_dtype(len(keys)))[code_of_run]
        keys[0] = VOID << 32
        return Panoptic(
            slots=np.repeat(slot_of_run, lengths).reshape(codes.shape),
            classes=(keys >> 32).astype(np.int32),
            track_ids=(keys & MAX_TRACK_ID).astype(np.int32),
            scores=np.ones(len(keys), np.float32),
        )

    @classmethod
    def from_maps(cls, semantic: ArrayLike, instance: ArrayLike) -> "Panoptic":
        """From [H, W] classes and [H, W] track ids."""
        semantic, instance = np.asarray(semantic), np.asarray(instance)
        if semantic.ndim != 2 or semantic.shape != instance.shape or not semantic.size:
            raise UserError(f"need two [H, W] maps, not {semantic.shape} and {instance.shape}")
        for name, values, limit in ("class", semantic, VOID), ("track id", instance, MAX_TRACK_ID):
            if values.dtype.kind not in "iub" or values.min() < 0 or values.max() > limit:
                raise UserError(f"each {name} must be an integer from 0 to {limit}")
        codes = semantic.astype(np.int64) << 32 | instance.astype(np.int64)
        return cls.from_codes(codes, lambda code: (code >> 32, code & MAX_TRACK_ID))


@dataclasses.dataclass(frozen=True)
class LabelSpace:
    """The classes of a data set or a model. A class is its position here."""

    names: tuple[str, ...]
    is_thing: tuple[bool, ...]
    colors: tuple[tuple[int, int, int], ...]
    # What the data set's own files call each class, where that isn't its position.
    label_ids: tuple[int, ...] = ()

    void = VOID

    def __post_init__(self) -> None:
        if not 0 < len(self.names) <= VOID:
            raise UserError(f"there must be 1 to {VOID} classes, not {len(self.names)}")
        if not len(self.names) == len(self.is_thing) == len(self.colors):
            raise UserError("each class needs a name, a thing flag and a colour")

    def __len__(self) -> int:
        return len(self.names)

    @property
    def thing_table(self) -> Bool[np.ndarray, "256"]:
        """Whether each class is a thing. VOID is no thing."""
        return np.pad(np.array(self.is_thing, bool), (0, VOID + 1 - len(self)))

    @property
    def file_ids(self) -> Sequence[int]:
        """What the data set's own files call each class: its label id, or else its position."""
        return self.label_ids or range(len(self))

    def same_classes(self, other: "LabelSpace") -> bool:
        return (self.names, self.is_thing) == (other.names, other.is_thing)

    @classmethod
    def from_json(cls, fields: dict[str, Sequence[Any]]) -> "LabelSpace":
        """The inverse of `dataclasses.asdict`."""
        return cls(
            tuple(fields["names"]),
            tuple(fields["is_thing"]),
            tuple(tuple(color) for color in fields["colors"]),
            tuple(fields["label_ids"]),
        )


class ClipSpec(NamedTuple):
    """The training clips that a model asks for."""

    frames: int  # T, oldest first.
    labelled: int = 1  # L: the last L frames come with labels.
    # With L = 1 the frames are neighbours. Otherwise each is up to this many labelled frames
    # before the next.
    max_gap: int = 1
    repeat_share: float = 0.0  # With L above 1, this share of the clips repeat their last frame.


class Clip[A: AnyArray = np.ndarray](NamedTuple):
    """A batch of training clips. The labelled frames of a clip share one table of slots."""

    images: UInt8[A, "B T H W 3"]
    slots: UInt8[A, "B L H W"]  # Of the last L frames.
    classes: Int32[A, "B S"]
    track_ids: Int32[A, "B S"]
    valid: Bool[A, "B H W"]  # False on padding.
    has_past: Bool[A, "B"]  # False where the earlier frames only repeat the last.


class Detection(NamedTuple):
    """What a model finds in one frame, before tracking. Its track ids hold for this frame only."""

    panoptic: Panoptic[JaxArray]
    # At OUTPUT_STRIDE, as the logits are: (dy, dx) in pixels, from this frame to the last.
    flow: Float[JaxArray, "h w 2"] | None = None
    logits: Float[JaxArray, "h w K"] | None = None
    # The last frame segmented again, under this frame's table.
    previous_slots: Integer[JaxArray, "H W"] | None = None
    # This frame segmented again, under the last frame's table.
    carried_slots: Integer[JaxArray, "H W"] | None = None
    embeddings: Float32[JaxArray, "S D"] | None = None  # Of each slot's appearance.
    image: UInt8[JaxArray, "H W 3"] | None = None
    seconds: Seconds = 1 / DEFAULT_RATE  # Since the last frame.
    is_full: Bool[JaxArray, ""] | None = None  # Whether it met the model's limit on objects.
