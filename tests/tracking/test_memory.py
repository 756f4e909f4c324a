import json
import tracemalloc

import numpy as np
import pytest

import vps_jax
from tests.evaluation.test_score import npy, write_truth_as_submission
from tests.support.helpers import png, step_pixels, write_tree
from vps_jax import Panoptic, UserError
from vps_jax.datasets import get_dataset
from vps_jax.datasets.base import Source
from vps_jax.io.clock import Cut, Pairs
from vps_jax.io.images import decode_colors
from vps_jax.structures import Detection
from vps_jax.tracking import memory
from vps_jax.tracking.base import TrackerState

CAR, PERSON = 3, 4


def scene(*boxes, ground=0):
    """Boxes are (left, top, class), 12 pixels a side."""
    semantic, instance = np.full((96, 192), ground), np.zeros((96, 192), int)
    for number, (left, top, label) in enumerate(boxes, 1):
        semantic[top : top + 12, left : left + 12] = label
        instance[top : top + 12, left : left + 12] = number
    return Panoptic.from_maps(semantic, instance)


def ids(frames, images=None, **options):
    """For each frame, the track id of each box in the order given."""
    return [
        [int(after.instance[before.instance == n][0]) for n in range(1, before.instance.max() + 1)]
        for before, after in zip(frames, vps_jax.track(frames, images, **options), strict=True)
    ]


def test_a_hidden_object_comes_back_where_it_was_heading():
    frames = [scene((10 + 5 * t, 40, CAR)) if not 8 <= t < 14 else scene() for t in range(18)]
    assert {*np.concatenate(ids(frames))} == {1}
    assert {*np.concatenate(ids(frames, tracker="iou"))} == {1, 2}


def test_objects_that_pass_each_other_keep_their_ids():
    frames = [scene((20 + 6 * t, 40, CAR), (150 - 6 * t, 44, CAR)) for t in range(22)]
    assert ids(frames) == [[1, 2]] * 22


def test_specks_far_from_an_object_dont_end_its_track():
    frames = []
    for t in range(12):
        semantic, instance = (frame := scene((10 + 8 * t, 40, CAR))).semantic, frame.instance
        speck = np.s_[90:92, 186:188] if t % 2 else np.s_[2:4, 2:4]
        semantic[speck], instance[speck] = CAR, 1
        frames.append(Panoptic.from_maps(semantic, instance) if t % 3 else frame)
    assert ids(frames) == [[1]] * 12


def test_patience_is_in_seconds():
    frames = [scene((90, 40, CAR))] * 5 + [scene()] * 20 + [scene((90, 40, CAR))]
    assert ids(frames, rate=30)[-1] == [1] and ids(frames, rate=2)[-1] == [2]


def test_a_flickering_class_stays_one_track_of_one_class():
    frames = [scene((90, 40, PERSON if t in (3, 6) else CAR)) for t in range(9)]
    assert {(x.semantic[45, 95], x.instance[45, 95]) for x in vps_jax.track(frames)} == {(CAR, 1)}


def test_no_id_crosses_a_cut():
    frames = [scene((90, 40, CAR), ground=int(t >= 4)) for t in range(8)]
    assert ids(frames) == [[1]] * 4 + [[2]] * 4
    streets = get_dataset("synthetic").open(Source(), "val").sequences[:6]
    images = [frame.read_image() for street in streets for frame in street.frames[:6]]
    found = ids([scene((90, 40, CAR))] * 36, images)
    assert found == [[1 + t // 6] for t in range(36)]


def test_a_passing_pole_is_no_cut():
    street = get_dataset("synthetic").open(Source(), "val").sequences[0]
    images = [frame.read_image().copy() for frame in street.frames[:6]]
    images[4][:, 20:90] = 0
    assert ids([scene((90, 40, CAR))] * 6, images) == [[1]] * 6


def test_a_full_table_drops_the_longest_lost_and_merges_nothing():
    places = [(10 + 30 * i, 20 + 40 * (i % 2), CAR) for i in range(6)]

    def run(*frames):
        found = [Detection(scene(*(places[i] for i in f)).with_round_table()) for f in frames]
        state = TrackerState(np.int32(1), memory.empty(found[0], capacity=3))
        for detection in found:
            state, tracked = memory.step(state, detection)
        return [int(tracked.instance[places[i][1], places[i][0]]) for i in frames[-1]]

    assert run([0, 1, 2], [0, 1, 2], [1, 2], [2], [2, 5], [0, 1, 2]) == [5, 2, 3]
    assert len(set(run(range(6), range(6)))) == 6


@pytest.mark.slow
def test_a_long_stream_has_flat_memory_and_repeats_no_id():
    frames = [scene((30, 20, CAR)), scene(), scene((150, 70, PERSON)), scene()]
    stream = vps_jax.track((frames[t % 4] for t in range(2400)), rate=0.2)
    sizes, last = [], 0
    tracemalloc.start()
    for time, result in enumerate(stream):
        if time % 2 == 0:
            assert result.track_ids.max() == (last := last + 1)
        if time in (400, 2399):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 200_000


def test_frames_must_match_the_results():
    for count, message in (1, "fewer"), (3, "more"):
        with pytest.raises(UserError, match=message):
            list(vps_jax.track([scene()] * 2, [np.zeros((96, 192, 3), "u1")] * count))


@pytest.mark.parametrize("name", ["cityscapes_vps", "vipseg", "kitti_step"])
def test_track_keeps_the_layout(name, cli, tmp_path):
    truth, ours = write_truth_as_submission(name, tmp_path)
    (ours / "submission.zip").unlink(missing_ok=True)
    source = (f"--dataset={name}", f"--predictions={ours}", f"--source={truth}")
    cli("track", *source, f"--output={tmp_path}/new")
    listed = [{p.relative_to(x) for p in x.rglob("*")} for x in (ours, tmp_path / "new")]
    assert listed[0] == listed[1]
    scored = (f"--truth={truth}", f"--predictions={tmp_path}/new", f"--json={tmp_path}/s.json")
    cli("score", source[0], *scored)
    scores = json.loads((tmp_path / "s.json").read_text())
    # Cityscapes-VPS's labelled frames are five apart, and these objects are a few pixels wide.
    assert scores["pq"] == 1 and (scores["stq"] == 1 or name == "cityscapes_vps")


@pytest.mark.parametrize("form", ["step", "two_channel_png", "two_channel_numpy_array"])
def test_track_links_shuffled_ids_in_each_form(form, cli, tmp_path):
    for t in range(11):
        frame = scene(*[(20 + 3 * t, 10, 13), (150 - 3 * t, 60, 13)][:: 1 if t % 2 else -1])
        two = np.dstack([frame.semantic, frame.instance, 0 * frame.instance]).astype("u1")
        pixels = step_pixels(frame.semantic, frame.instance) if form == "step" else two
        files = {f"{t}.npy": npy(two)} if "numpy" in form else {f"{t}.png": png(pixels)}
        write_tree(tmp_path / "in/raw_panoptic/0001", files)
        write_tree(tmp_path / "images/0001", {f"{t}.png": png(two)})
    words = ("track", "--dataset=kitti_step", f"--predictions={tmp_path}/in", f"--format={form}")
    cli(*words, f"--output={tmp_path}/out", f"--input={tmp_path}/images")
    files = list((tmp_path / "out/raw_panoptic/0001").iterdir())
    if "numpy" in form:
        assert {tuple(np.load(file)[15, 20 + 3 * int(file.stem)]) for file in files} == {(13, 2, 0)}
    else:
        codes = {decode_colors(file.read_bytes())[15, 20 + 3 * int(file.stem)] for file in files}
        assert codes == {13 + (2 << (16 if form == "step" else 8))}
    assert len(files) == 11
    (tmp_path / "images/0001/4.png").unlink()
    more = (f"--output={tmp_path}/other", f"--input={tmp_path}/images/0001")
    assert "10 frames, for 11" in cli(*words, *more, fails=True)
    assert "needs a model's flow" in cli(*words, more[0], "--tracker=flow", fails=True)


def crowd(count, seed=0, side=6):
    """Motionless objects on a grid, in a random order."""
    numbers = np.random.default_rng(seed).permutation(count) + 1
    cells = np.pad(numbers, (0, 400 - count)).reshape(20, 20)
    instance = np.kron(cells, np.pad(np.ones((side, side), int), 2))
    return Panoptic.from_maps(CAR * (instance > 0), instance)


def test_the_table_grows_with_a_crowd_and_keeps_its_tracks():
    first, *later = vps_jax.track([crowd(20), *(crowd(300, seed) for seed in range(3))])
    assert later[-1].track_ids.max() == 300 and (later[0].instance == later[-1].instance).all()
    assert (later[-1].instance == first.instance)[first.instance > 0].all()


def test_a_tiny_object_between_the_points_of_the_grid_keeps_its_id():
    instance = np.zeros((1080, 1920), np.uint8)
    instance[501:504, 901:904] = 1
    results = vps_jax.track([Panoptic.from_maps(CAR * instance, instance)] * 4)
    assert [result.instance[502, 902] for result in results] == [1] * 4


def test_a_jump_of_the_clock_is_a_cut():
    images = Pairs((None, Cut(0.1) if time == 2 else 0.1) for time in range(4))
    assert ids([scene((90, 40, CAR))] * 4, images) == [[1], [1], [2], [2]]
