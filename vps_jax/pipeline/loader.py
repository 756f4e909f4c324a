"""Batches of augmented clips through Grain. A batch depends only on the seed and its number."""

import itertools
from collections.abc import Iterable, Iterator

import grain
import numpy as np

from vps_jax.config.run_settings import DataSettings
from vps_jax.datasets.base import Frame, FrameSequence, by_scene
from vps_jax.datasets.synthetic.obstructions import obstruct
from vps_jax.pipeline.augment import Augmentation
from vps_jax.pipeline.paste import Cutout, cut_out, paste
from vps_jax.structures import VOID, Clip, ClipSpec, Panoptic

# The most segments in a training clip, void included. Past that, its smallest ones become void.
NUM_SLOTS = 256
_PASTE_ATTEMPTS = 5  # How many random frames are searched for objects to paste.
_HELD_CLIP_FRAMES = 6  # Labelled frames in a held-out clip, where there are enough.


def count_labelled(sequences: list[FrameSequence]) -> int:
    return sum(frame.label is not None for sequence in sequences for frame in sequence.frames)


def hold_out(
    sequences: list[FrameSequence], share: float
) -> tuple[list[FrameSequence], list[FrameSequence]]:
    """Splits off about `share` of the labelled frames, as the ends of evenly spread scenes."""
    train: list[FrameSequence] = []
    held: list[FrameSequence] = []
    scenes = by_scene(sequences)
    owed = 1e-6  # Labelled frames still to be held out. Starting above 0 absorbs rounding errors.
    moments = count_labelled([cameras[0] for cameras in scenes])
    clip_length = min(_HELD_CLIP_FRAMES, max(1, int(share * moments)))
    for cameras in scenes:
        sequence = cameras[0]
        labelled = [index for index, frame in enumerate(sequence.frames) if frame.label]
        owed += share * len(labelled)
        count = min(int(owed), len(labelled))
        cut = len(sequence.frames)
        if labelled and count >= min(clip_length, len(labelled)):
            owed -= count
            cut = labelled[-count - 1] + 1 if count < len(labelled) else 0
            held += [camera._replace(frames=camera.frames[cut:]) for camera in cameras]
        if cut:
            train += [camera._replace(frames=camera.frames[:cut]) for camera in cameras]
    return train, held


def _anchors(sequences: list[FrameSequence], balance: float) -> list[tuple[int, int]]:
    """The last frame of each clip in an epoch, as (sequence number, frame number).

    A `balance` above 0 repeats those of short sequences; at 1, all sequences weigh about the same.
    """
    labelled = [[i for i, frame in enumerate(s.frames) if frame.label] for s in sequences]
    longest = max(map(len, labelled))
    return [
        (number, index)
        for number, indices in enumerate(labelled)
        for index in indices
        for _ in range(round((longest / len(indices)) ** balance))
    ]


def _labelled_frames(
    frames: list[Frame], last: int, spec: ClipSpec, rng: np.random.Generator
) -> list[Frame]:
    """Labelled frames at random gaps, up to `last`. With none before it, a frame repeats."""
    if spec.repeat_share and rng.random() < spec.repeat_share:
        return [frames[last]] * spec.frames
    chosen = [last]
    while len(chosen) < spec.frames:
        before = (index for index in reversed(range(chosen[0])) if frames[index].label)
        candidates = list(itertools.islice(before, spec.max_gap)) or chosen[:1]
        chosen.insert(0, int(rng.choice(candidates)))
    return [frames[index] for index in chosen]


def make_clip(
    frames: list[Frame],
    labelled: int,
    data: DataSettings,
    rng: np.random.Generator,
    cutouts: list[Cutout],
) -> Clip:
    """One clip without a batch axis. Its last `labelled` frames bring their labels."""
    sources = {frame.name: frame.read_image() for frame in {f.name: f for f in frames}.values()}
    labels = [frame.label() for frame in frames[-labelled:] if frame.label]
    augmentation = Augmentation.draw(rng, labels[-1], data)
    augmented = {name: augmentation.image(image) for name, image in sources.items()}
    images = np.stack([augmented[frame.name] for frame in frames])
    labels = [label._replace(slots=augmentation.slots(label.slots)) for label in labels]
    valid = augmentation.place(np.ones(augmentation.size, bool))
    if cutouts:
        images, labels = paste(cutouts, images, labels, valid, rng)
    if data.obstruct and len(sources) > 1 and rng.random() < data.obstruct:
        images[-1] = np.where(valid[..., None], obstruct(images[-1], rng)[0], images[-1])
    return Clip(images, *_share_slots(labels), valid=valid, has_past=np.array(len(sources) > 1))


def _draw_cutouts(frames: Iterable[Frame], most: int, rng: np.random.Generator) -> list[Cutout]:
    """Up to `most` random objects, cut out of the first of `frames` that has any."""
    for frame in frames:
        if frame.label and (label := frame.label()).track_ids.any():
            slots = rng.choice(np.flatnonzero(label.track_ids), rng.integers(most) + 1)
            return cut_out(frame.read_image(), label, slots)
    return []


def _share_slots(labels: list[Panoptic]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumbers the frames' segments so that an object has one slot throughout the clip.

    Gives the [L, H, W] slots, and the class and track id of each of the NUM_SLOTS slots.
    """
    classes = np.concatenate([label.classes for label in labels]).astype(np.int64)
    ids = np.concatenate([label.track_ids for label in labels])
    keys, segment = np.unique(classes << 32 | ids, return_inverse=True)
    kept = np.flatnonzero(keys >> 32 != VOID)
    if len(kept) >= NUM_SLOTS:
        areas = [np.bincount(label.slots.ravel(), minlength=len(label.classes)) for label in labels]
        area = np.bincount(segment, np.concatenate(areas))
        kept = kept[np.argsort(-area[kept], kind="stable")[: NUM_SLOTS - 1]]
    slot = np.zeros(len(keys), np.uint8)
    slot[kept] = 1 + np.arange(len(kept))
    table = np.full(NUM_SLOTS, VOID << 32)
    table[slot[kept]] = keys[kept]
    lookups = np.split(slot[segment], np.cumsum([len(label.classes) for label in labels])[:-1])
    slots = np.stack([lookup.take(label.slots) for lookup, label in zip(lookups, labels)])
    return slots, (table >> 32).astype(np.int32), table.astype(np.int32)


def batches(
    sequences: list[FrameSequence],
    spec: ClipSpec,
    data: DataSettings,
    batch_size: int,
    stride: int,
    seed: int,
    steps: range,
    share: np.ndarray | None = None,
) -> Iterator[Clip]:
    """The batches numbered `steps`, or only the clips of each that `share` numbers.

    Frames of a clip are `stride` apart in their sequence.
    """

    anchors = _anchors(sequences, data.balance)
    attempts = _PASTE_ATTEMPTS if data.paste else 0

    def load(anchor: tuple[int, int], rng: np.random.Generator) -> Clip:
        frames, last = sequences[anchor[0]].frames, anchor[1]
        if spec.labelled > 1:
            frames = _labelled_frames(frames, last, spec, rng)
        else:  # A sequence's first frame stands in for the ones before it, as it does in a stream.
            ages = np.minimum(np.arange(spec.frames)[::-1], last // stride)
            frames = [frames[last - age * stride] for age in ages]
        drawn = (anchors[rng.integers(len(anchors))] for _ in range(attempts))
        cutouts = _draw_cutouts((sequences[s].frames[i] for s, i in drawn), data.paste, rng)
        return make_clip(frames, spec.labelled, data, rng, cutouts)

    dataset = grain.MapDataset.source(anchors).seed(seed)
    dataset = dataset.shuffle().repeat().random_map(load)
    rows = range(batch_size) if share is None else share.tolist()
    numbers = grain.MapDataset.range(steps.start * len(rows), steps.stop * len(rows))
    ours = numbers.map(lambda i: dataset[i // len(rows) * batch_size + rows[i % len(rows)]])
    options = grain.ReadOptions(data.threads, prefetch_buffer_size=max(2 * len(rows), data.threads))
    return iter(ours.to_iter_dataset(options).batch(len(rows)))
