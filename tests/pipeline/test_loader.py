import jax
import numpy as np
import pytest

from tests.support.helpers import png
from vps_jax import VOID, Panoptic
from vps_jax.config.loading import load_config
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Frame, FrameSequence, Source
from vps_jax.io.files import File
from vps_jax.ops.warp import warp_slots
from vps_jax.pipeline import loader
from vps_jax.structures import ClipSpec


def coded_sequence(length, labelled):
    """Red is the frame's number. Green is bright exactly on the object."""
    ids = np.zeros((64, 128), int)
    ids[8:40, 16:56] = 7

    def frame(number):
        image = np.dstack([0 * ids + number, (ids > 0) * 255, 0 * ids]).astype(np.uint8)
        label = (lambda: Panoptic.from_maps((ids > 0) * 3, ids)) if number in labelled else None
        return Frame(str(number), File("", lambda: png(image)), label)

    return FrameSequence(f"of {length}", [frame(number) for number in range(length)])


def load(sequences, steps, frames=3, stride=1, **overrides):
    overrides = {f"data.{key}": str(value) for key, value in ({"obstruct": 0} | overrides).items()}
    data = load_config("configs/global_s1.py:smoke", {"data.scale": "(0.5, 2)", **overrides}).data
    return list(loader.batches(sequences, ClipSpec(frames), data, 2, stride, 0, steps))


def frame_numbers(batch):
    return [
        tuple(images[:, valid][:, 0, 0].tolist())
        for images, valid in zip(batch.images, batch.valid)
    ]


def test_a_clip_is_augmented_as_one():
    batches = load([coded_sequence(5, [4])], range(10))
    for batch in batches:
        assert (batch.images[..., 1] == batch.images[:, :1, ..., 1]).all()
        for images, slots, classes, valid in zip(
            batch.images, batch.slots, batch.classes, batch.valid
        ):
            semantic = classes[slots[0]]
            np.testing.assert_array_equal(semantic == VOID, ~valid)
            assert ((semantic == 3) == (images[0, ..., 1] > 127)).mean() > 0.98
    assert len({batch.slots.tobytes() for batch in batches}) == 10


def test_only_the_last_frame_of_a_clip_with_a_past_is_obstructed():
    video, still = coded_sequence(5, [4]), coded_sequence(1, [0])
    for clean, spoiled in zip(*(load([video], range(4), obstruct=x) for x in (0, 1))):
        assert np.array_equal(clean.images[:, :-1], spoiled.images[:, :-1])
        assert np.array_equal(clean.slots, spoiled.slots)
        changed = (clean.images[:, -1] != spoiled.images[:, -1]).any(-1)
        assert changed.any() and not changed[~clean.valid].any()
    assert np.array_equal(*(load([still], range(1), obstruct=x)[0].images for x in (0, 1)))


def test_a_share_of_labelled_pairs_repeat_their_frame():
    data, spec = load_config("configs/mask2former_swin_t.py:smoke").data, ClipSpec(2, 2, 3, 0.25)
    batches = loader.batches([coded_sequence(99, range(99))], spec, data, 8, 1, 0, range(20))
    assert 0.15 < np.mean([~batch.has_past for batch in batches]) < 0.4


def test_focus_puts_an_object_in_every_crop():
    def shares(focus):
        batches = load(
            [coded_sequence(1, [0])], range(10), focus=focus, crop=(32, 32), scale=(2, 2)
        )
        return np.mean(
            [
                (classes[slots] == 3).any()
                for b in batches
                for classes, slots in zip(b.classes, b.slots)
            ]
        )

    assert shares(0) < shares(1) == 1


def test_pasted_objects_have_their_pixels_and_ids_of_their_own():
    data = load_config("configs/mask2former_swin_t.py:smoke", {"data.paste": "4"}).data
    spec, counts = ClipSpec(frames=2, labelled=2), []
    for batch in loader.batches([coded_sequence(2, [0, 1])], spec, data, 2, 1, 0, range(6)):
        for images, slots, classes, ids, valid, _ in zip(*batch):
            assert ((classes[slots] == 3) == (images[..., 1] > 127))[:, valid].mean() > 0.98
            assert (classes[slots] == VOID)[:, ~valid].all()
            assert len(set(ids[classes == 3])) == (classes == 3).sum() and ids[classes == 3].all()
            counts.append(len(set(ids[slots[0]].ravel()) & set(ids[slots[1]].ravel()) - {0}))
    assert np.mean(counts) > 2 and max(counts) <= 5


def test_past_frames_need_no_label_and_a_still_is_its_own_past():
    batches = load([coded_sequence(9, [2, 8]), coded_sequence(1, [0])], range(3), stride=2)
    seen = {clip: bool(past) for b in batches for clip, past in zip(frame_numbers(b), b.has_past)}
    assert seen == {(0, 0, 2): True, (4, 6, 8): True, (0, 0, 0): False}


def test_labelled_pairs_are_in_order_and_share_their_slots():
    data = load_config("configs/mask2former_swin_t.py:smoke").data
    spec = ClipSpec(frames=2, labelled=2, max_gap=2)
    batches = list(
        loader.batches([coded_sequence(9, [1, 3, 5, 8])], spec, data, 2, 1, 0, range(20))
    )
    pairs = {pair for batch in batches for pair in frame_numbers(batch)}
    assert pairs == {(1, 1), (1, 3), (1, 5), (3, 5), (3, 8), (5, 8)}
    assert all((batch.slots[:, 0] == batch.slots[:, 1]).all() for batch in batches)


def test_batches_depend_on_their_number_alone():
    sequences = [coded_sequence(7, range(7))]
    whole, resumed = load(sequences, range(6)), load(sequences, range(4, 6), threads=3)
    jax.tree.map(np.testing.assert_array_equal, whole[4:], resumed)


def test_balance_draws_short_sequences_as_often_as_long_ones():
    sequences = [coded_sequence(9, range(1, 9)), coded_sequence(1, [0])]
    batches = load(sequences, range(8), balance=1)
    assert sum(batch.has_past.sum() for batch in batches) == 8


@pytest.mark.parametrize("lengths", [[100], [6] * 50, [1] * 40, [2]])
def test_held_out_frames_are_not_trained_on(lengths):
    sequences = [coded_sequence(n, range(n))._replace(name=str(i)) for i, n in enumerate(lengths)]
    train, held = loader.hold_out(sequences, 0.1)
    kept, aside = ({id(frame) for s in part for frame in s.frames} for part in (train, held))
    assert kept and not kept & aside and len(kept | aside) == sum(lengths)
    assert len(aside) == pytest.approx(0.1 * sum(lengths), abs=6)


def test_generated_scenes_have_exact_flow_and_objects_that_come_and_go():
    scenes = {"height": 96, "val_scenes": 3, "val_frames": 16}
    changes = 0
    for sequence in get_dataset("synthetic").open(Source(scenes=scenes), "val").sequences:
        first, second, last = (sequence.frames[i].label() for i in (0, 1, -1))
        warped = np.asarray(warp_slots(first.slots, np.moveaxis(sequence.frames[1].flow(), -1, 0)))
        moved, still = (
            first.track_ids[slots] == second.instance for slots in (warped, first.slots)
        )
        things = second.instance > 0
        assert moved[things].mean() > max(0.93, still[things].mean())
        changes += len(set(first.track_ids) ^ set(last.track_ids))
    assert changes
