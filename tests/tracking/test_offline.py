import tracemalloc

import numpy as np
import pytest

import vps_jax
from tests.support.helpers import png, step_pixels, write_tree
from tests.tracking.test_memory import CAR, PERSON, ids, scene
from vps_jax import Panoptic, UserError
from vps_jax.inference.offline import Hindsight
from vps_jax.io.images import decode_image


def test_a_broken_track_is_joined_where_it_was_heading():
    """The `iou` tracker ends a track at any gap. The two cars cross while both are hidden."""
    frames = [scene((10 + 6 * t, 40, CAR), (160 - 6 * t, 44, CAR)) for t in range(26)]
    frames[9:17] = [scene()] * 8
    assert ids(frames, tracker="iou")[-1] == [3, 4]
    assert {tuple(x) for x in ids(frames, tracker="iou", offline=True)} == {(1, 2), ()}


def test_another_object_in_another_place_is_not_joined():
    frames = [scene((20, 20, CAR))] * 6 + [scene()] * 2 + [scene((150, 70, CAR))] * 6
    assert ids(frames, offline=True)[-1] == [2]


def test_nothing_is_joined_across_a_cut():
    frames = [scene((90, 40, CAR), ground=int(t >= 5)) for t in range(10)]
    assert ids(frames, offline=True) == [[1]] * 5 + [[2]] * 5


def test_a_class_is_settled_from_the_first_frame():
    frames = [scene((90, 40, PERSON if t < 2 else CAR)) for t in range(12)]
    results = vps_jax.track(frames, offline=True)
    assert {(x.semantic[45, 95], x.instance[45, 95]) for x in results} == {(CAR, 1)}


def test_a_flicker_keeps_its_class_and_is_no_object():
    frames = [scene((90, 40, CAR), *[(20, 20, PERSON)] * (t == 9)) for t in range(30)]
    flicker = list(vps_jax.track(frames, offline=True))[9]
    assert (
        flicker.instance[[45, 25], [95, 25]].tolist() == [1, 0]
        and flicker.semantic[25, 25] == PERSON
    )


def test_a_mask_that_falls_in_two_for_a_moment_stays_one_object():
    frames = [scene((90, 40, CAR)) for _ in range(20)]
    instance = frames[0].instance
    instance[:, 98:] *= 2
    frames[8:12] = [Panoptic.from_maps(frames[0].semantic, instance)] * 4
    assert max(x.track_ids.max() for x in vps_jax.track(frames)) == 2
    for result in vps_jax.track(frames, offline=True):
        assert (result.instance == frames[0].instance).all() and (result.track_ids != 0).sum() == 1


def test_one_frame_keeps_its_objects():
    assert ids([scene((20, 20, CAR), (90, 40, CAR))], offline=True) == [[1, 2]]


def test_random_videos_keep_their_pixels_and_give_each_object_one_class():
    rng = np.random.default_rng(0)
    for _ in range(5):
        places = rng.integers([0, 0, CAR], [170, 80, PERSON + 1], (6, 3))
        frames = [scene(*np.add(places, (t, 0, 0))[rng.random(6) < 0.6]) for t in range(10)]
        classes = {}
        for before, after in zip(frames, vps_jax.track(frames, offline=True), strict=True):
            assert ((before.semantic == 0) == (after.semantic == 0)).all()
            numbers = after.track_ids[after.track_ids != 0].tolist()
            assert len(set(numbers)) == len(numbers)
            for number, label in zip(numbers, after.classes[after.track_ids != 0]):
                assert classes.setdefault(number, label) == label


def test_memory_grows_with_the_tracks_alone():
    hindsight, frame, sizes = Hindsight(), scene((20, 20, CAR), (90, 40, CAR)), []
    hindsight.add(frame, None, 0.03)
    tracemalloc.start()
    for count in 100, 500:
        for _ in range(count):
            hindsight.add(frame, None, 0.03)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000


def test_the_command_and_its_refusal(cli, tmp_path):
    for time in range(12):
        frame = scene() if time in (5, 6) else scene((90, 40, 13))
        write_tree(
            tmp_path / "in", {f"a/{time}.png": png(step_pixels(frame.semantic, frame.instance))}
        )
    words = "track", "--dataset=kitti_step", f"--predictions={tmp_path}/in", "--offline"
    cli(*words, "--tracker=iou", f"--output={tmp_path}/out")
    assert decode_image((tmp_path / "out/a/11.png").read_bytes())[45, 95].tolist() == [13, 0, 1]
    with pytest.raises(UserError, match="can't be none"):
        next(vps_jax.track([scene()], tracker="none", offline=True))
