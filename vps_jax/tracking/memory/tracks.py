"""The `memory` tracker's table of tracks: which object continues which, and who is forgotten."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, Integer

from vps_jax.structures import Seconds
from vps_jax.tracking.memory import appearance, motion
from vps_jax.tracking.memory.objects import Objects, Overlap

PATIENCE = 4.0  # Seconds for which a lost track is kept.
_MESSAGE_ROUNDS = 8
_GROWN = 2.0  # Seconds after which a track's age counts no more.
_LEAST_IOU = 0.2  # For a mutual best to count.


class Odds(NamedTuple):
    """What each fact adds to the log odds that an object continues a track, and isn't new."""

    base: float = -1.7
    place: float = 1.8  # Times the log likelihood.
    shape: float = 0.64
    # Times the masks' IoU, and for being each other's best by it: as they lie, and as the model
    # moves them. As they lie, the evidence fades with the time between the frames.
    still: tuple[float, float] = (0.85, 0.62)
    fading: float = 2.9  # A second.
    moved: tuple[float, float] = (6.0, 6.0)
    age: float = 0.1  # Times the log of the seconds for which it was seen. Fragments are young.
    appearance: float = 0.39  # Times each cue's evidence.
    lost: float = -1.7
    lost_second: float = -2.7
    left_frame: float = -2.6  # Lost at the frame's border.
    size: float = 0.43  # Times the log of the object's height: few are large when first seen.
    other_class: float = -5.0


class Settings(NamedTuple):
    odds: Odds = Odds()
    noise: motion.Noise = motion.Noise()


class Tracks(NamedTuple):
    """The table, with a row for each of T tracks. A row with id 0 is free."""

    ids: Int32[Array, "T"]
    slots: Int32[Array, "T"]  # Where it was in the last frame, or 0.
    seen_for: Float[Array, "T"]  # Seconds.
    lost_for: Float[Array, "T"]
    at_edge: Bool[Array, "T"]  # When it was last seen.
    classes: Int32[Array, "T"]
    vote_margin: Float[Array, "T"]  # The weight of the votes for its class, less those against.
    motion: motion.Motion
    cues: tuple[appearance.Cue, ...]


def empty(capacity: int, like: Objects) -> Tracks:
    integers, floats = jnp.zeros(capacity, jnp.int32), jnp.zeros(capacity)
    still = motion.Motion(*jnp.zeros((len(motion.Motion._fields), motion.MEASURES, capacity)))
    cues = tuple(appearance.empty(capacity, embeddings) for embeddings in like.embeddings)
    return Tracks(integers, integers, floats, floats, integers != 0, integers, floats, still, cues)


def _beliefs(log_odds: Float[Array, "T S"]) -> Float[Array, "T S"]:
    """The probability of each pair of a track and an object, given that nothing pairs twice.

    This is belief propagation for data association (Williams and Lau): a few passes over the
    matrix, where the Hungarian method would loop over its rows.
    """
    odds = jnp.exp(jnp.minimum(log_odds, 40))

    def rivals(x: Array, axis: int) -> Array:
        """The sum of the others along an axis. The largest is kept apart, for precision."""
        top = x.max(axis, keepdims=True)
        rest = jnp.where(x < top, x, 0).sum(axis, keepdims=True)
        rest += ((x == top).sum(axis, keepdims=True) - 1) * top
        return rest + (top - x)

    def exchange(_: Array, offers: Array) -> Array:
        return odds / (1 + rivals(odds / (1 + rivals(offers, 0)), 1))

    offers = lax.fori_loop(0, _MESSAGE_ROUNDS, exchange, odds)
    return offers / (1 + offers.sum(0))


def _overlap_odds(iou: Float[Array, "L S"], weights: Sequence[ArrayLike]) -> Float[Array, "L S"]:
    is_best = (iou == iou.max(0)) & (iou == iou.max(1, keepdims=True)) & (iou > _LEAST_IOU)
    return iou * weights[0] + is_best * weights[1]


def match_probabilities(
    tracks: Tracks,
    objects: Objects,
    overlap: Overlap,
    seconds: Seconds,
    settings: Settings,
) -> tuple[Tracks, Float[Array, "T S"]]:
    """Moves the tracks on to this frame, and gives the probability that each is each object."""
    odds, noise = settings
    lost = tracks.slots == 0
    by_track = lost * (odds.lost + odds.left_frame * tracks.at_edge)
    by_track += odds.lost_second * tracks.lost_for
    by_object = odds.base + odds.size * objects.measures[2]
    by_track += odds.age * jnp.log(jnp.minimum(tracks.seen_for, _GROWN) / _GROWN + 0.05)
    by_masks = _overlap_odds(overlap.still, odds.still) * jnp.exp(-odds.fading * seconds)
    if overlap.moved is not None:
        by_masks += _overlap_odds(overlap.moved, odds.moved)
    prior = by_track[:, None] + by_object + by_masks[tracks.slots] * ~lost[:, None]
    prior += odds.other_class * (tracks.classes[:, None] != objects.classes)
    for cue, embeddings in zip(tracks.cues, objects.embeddings):
        prior += odds.appearance * appearance.evidence(
            cue, appearance.log_distances(cue, embeddings)
        )
    possible = (tracks.ids != 0)[:, None] & objects.present

    def beliefs(moved: motion.Motion, camera_seconds: Seconds) -> Array:
        place, shape = motion.log_likelihoods(moved, objects.measures, noise, camera_seconds)
        log_odds = prior + odds.place * place + odds.shape * shape
        return _beliefs(jnp.where(possible, log_odds, -jnp.inf))

    moved = motion.predict(tracks.motion, seconds, noise)
    moved = motion.follow_camera(moved, objects.measures, beliefs(moved, seconds), seconds, noise)
    return tracks._replace(motion=moved), beliefs(moved, 0.0)


def match(belief: Float[Array, "T S"]) -> Bool[Array, "T S"]:
    """Greedy and one to one: the likeliest pairs first, of those likelier than a new track."""

    def take_mutual_best(state: tuple[Array, Array]) -> tuple[Array, Array]:
        open_pairs, pairs = state
        rows, columns = jnp.indices(belief.shape, sparse=True)
        best = (open_pairs.argmax(0) == rows) & (open_pairs.argmax(1)[:, None] == columns)
        best &= open_pairs > 0
        return open_pairs * ~(best.any(0) | best.any(1)[:, None]), pairs | best

    start = (jnp.where(belief > 1 - belief.sum(0), belief, 0), jnp.zeros(belief.shape, bool))
    return lax.while_loop(lambda state: (state[0] > 0).any(), take_mutual_best, start)[1]


def _rows_for(
    tracks: Tracks, seen: Bool[Array, "T"], newcomers: Bool[Array, "S"]
) -> Integer[Array, "T"]:
    """The slot of the newcomer that takes each row, or 0: free rows, then the longest lost."""
    worth = jnp.where(seen, jnp.inf, jnp.where(tracks.ids == 0, -jnp.inf, -tracks.lost_for))
    queue = jnp.nonzero(newcomers, size=len(worth))[0]
    return jnp.zeros_like(tracks.slots).at[jnp.argsort(worth)].set(queue) * ~seen


def update(
    tracks: Tracks,
    objects: Objects,
    pairs: Bool[Array, "T S"],
    ids: Integer[Array, "S"],
    seconds: Seconds,
    noise: motion.Noise,
) -> Tracks:
    """The table after a frame whose objects were matched as `pairs`, and given these `ids`."""
    seen = pairs.any(1)
    newcomer = _rows_for(tracks, seen, objects.present & ~pairs.any(0))
    born, slots = newcomer != 0, newcomer + pairs.argmax(1)
    alike = (tracks.classes[:, None] == objects.classes) & seen[:, None]

    def select(if_born: ArrayLike, if_seen: ArrayLike, if_lost: ArrayLike) -> Array:
        return jnp.where(born, if_born, jnp.where(seen, if_seen, if_lost))

    corrected = motion.correct(tracks.motion, objects.measures[:, slots], noise)
    begun = motion.initiate(objects.measures, corrected, alike, noise)
    begun = jax.tree.map(lambda x: x[:, slots], begun)

    # A running majority vote. No single frame overturns it.
    classes, weight = objects.classes[slots], objects.weight[slots]
    vote_margin = tracks.vote_margin + jnp.where(classes == tracks.classes, weight, -weight)
    overturned = vote_margin < -weight

    cues = []
    for cue, embeddings in zip(tracks.cues, objects.embeddings):
        others = alike & objects.present & ~pairs
        cue = appearance.calibrate(cue, appearance.log_distances(cue, embeddings), pairs, others)
        cues.append(appearance.remember(cue, embeddings[slots], seen, born))
    lost_for = select(0, 0, tracks.lost_for + seconds)
    return Tracks(
        ids=select(ids[slots], tracks.ids, tracks.ids * (lost_for <= PATIENCE)),
        slots=slots,
        seen_for=select(0, tracks.seen_for + seconds, tracks.seen_for),
        lost_for=lost_for,
        at_edge=jnp.where(born | seen, objects.at_edge[slots], tracks.at_edge),
        classes=jnp.where(born | seen & overturned, classes, tracks.classes),
        vote_margin=select(
            weight, jnp.where(overturned, -vote_margin, vote_margin), tracks.vote_margin
        ),
        motion=jax.tree.map(select, begun, corrected, tracks.motion),
        cues=tuple(cues),
    )
