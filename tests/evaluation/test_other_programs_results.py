"""Results as other programs write them, through `score` and `track`."""

import json

import numpy as np
import pytest

from tests.formats.exports import block, paletted, rle
from tests.support.helpers import png, rgb_pixels, snapshot, step_pixels, write_tree
from vps_jax.io.images import decode_image, decode_values

PERSON, RUG = 1, 200


@pytest.fixture
def score(cli, tmp_path):
    def run(dataset, truth, predictions, *flags):
        paths = (write_tree(tmp_path / k, x) for k, x in (("truth", truth), ("ours", predictions)))
        words = (f"--{flag}={path}" for flag, path in zip(("truth", "predictions"), paths))
        cli("score", f"--dataset={dataset}", *words, *flags, f"--json={tmp_path}/s.json")
        return json.loads((tmp_path / "s.json").read_text())

    return run


@pytest.fixture
def track(cli, tmp_path):
    def run(files, *flags, dataset="kitti_step", folder=""):
        words = (
            f"--predictions={write_tree(tmp_path / 'in', files) / folder}",
            f"--output={tmp_path}/out",
        )
        cli("track", f"--dataset={dataset}", *words, *flags)
        return {
            str(k.relative_to(tmp_path / "out")): x for k, x in snapshot(tmp_path / "out").items()
        }

    return run


def coco_panoptic(stem, categories, name="1", first_id=1, crowds=(), image="1"):
    ids = first_id + np.arange(len(categories))
    segments = [
        {"id": int(n), "category_id": x, "iscrowd": int(n in crowds)}
        for n, x in zip(ids, categories)
    ]
    content = {
        "annotations": [{"image_id": 1, "file_name": f"{name}.png", "segments_info": segments}],
        "images": [{"id": 1, "file_name": f"{image}.jpg"}],
        "categories": [
            {"id": PERSON, "name": "person", "isthing": 1},
            {"id": RUG, "name": "rug", "isthing": 0},
        ],
    }
    return {
        f"{stem}.json": json.dumps(content),
        f"{stem}/{name}.png": png(rgb_pixels(ids.repeat(2)[None])),
    }


@pytest.mark.parametrize(
    ("categories", "truth", "ours", "pq"),
    [
        ([PERSON, RUG, RUG], {}, {}, 1),
        # panopticapi remembers only a class's last crowd, so the other leaves a false positive.
        ([PERSON, PERSON, PERSON, RUG], {"crowds": (2, 3)}, {}, 5 / 6),
        ([PERSON, RUG], {}, {"first_id": 0}, 1),
        ([PERSON, RUG], {"name": "frame_1", "image": "frame_1"}, {"name": "frame_1"}, 1),
        ([PERSON, RUG], {}, {"name": "1_panoptic"}, 1),
    ],
    ids=["stuff_in_pieces", "two_crowds", "segment_id_zero", "named_files", "by_image_id"],
)
def test_coco_panoptic_as_panopticapi(categories, truth, ours, pq, score):
    files = (
        coco_panoptic("panoptic_val2017", categories, **truth),
        coco_panoptic("p", categories, **ours),
    )
    assert score("coco_panoptic", *files)["pq"] == pytest.approx(pq)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_truth_is_a_perfect_prediction(channels, score):
    mask = png(np.dstack([block(4)] * channels).squeeze())
    classes = json.dumps([{"name": name, "isthing": 0} for name in ("floor", "wall")])
    truth = {"classes.json": classes, "panoptic_maps/val/v/0.png": mask}
    assert score("custom", truth, {"v/0.png": mask})["vpq"] == 1


def line(time, number, mask):
    return f"{time} {number} {number // 1000} 32 48 {rle(mask)['counts']}\n"


@pytest.mark.parametrize("as_pngs", [False, True])
def test_kitti_mots_counts_frames_past_the_last_label_and_spares_ignored_regions(as_pngs, score):
    car, ignored = block(4), block(30)
    truth = {
        "instances_txt/0000.txt": "".join(
            line(t, 1000, car) + line(t, 10000, ignored) for t in range(3)
        )
    }
    if as_pngs:
        truth = {
            f"instances/0000/{t:06}.png": png(np.uint16(1000) * (car + 10 * ignored))
            for t in range(3)
        }
    ours = "".join(line(time, 1005, car) for time in (0, 2, 7)) + line(0, 1006, ignored)
    scores = score("kitti_mots", truth, {"0000.txt": ours})
    # Two matches, one miss and one false positive, all of one track on each side.
    assert [scores[key] for key in ("deta", "assa", "hota", "smotsa")] == pytest.approx(
        [0.5, 0.5, 0.5, 1 / 3]
    )
    assert (
        scores["per_class"]["car"]["hota"] == pytest.approx(0.5)
        and scores["per_class"]["pedestrian"]["hota"] is None
    )


@pytest.mark.parametrize("dataset", ["kitti_step", "kitti_mots"])
@pytest.mark.parametrize("folder", ["instances", "instances_txt", "ytvis"])
def test_track_reads_mots_and_ytvis(folder, dataset, track):
    masks = [block(4), block(5)]
    files = {
        f"instances/0000/{t:06}.png": png(np.uint16(1001 + t) * x) for t, x in enumerate(masks)
    }
    files["instances_txt/0000.txt"] = "".join(line(t, 1001 + t, x) for t, x in enumerate(masks))
    lone = [[rle(masks[0]), None], [None, rle(masks[1])]]
    files["ytvis/results.json"] = json.dumps(
        [{"video_id": 1, "category_id": 1, "score": 0.9, "segmentations": x} for x in lone]
    )
    written = track(files, "--output_format=mots_txt", dataset=dataset, folder=folder)
    (text,) = (content for name, content in written.items() if name.startswith("instances_txt"))
    assert text.decode() == "".join(line(time, 1001, mask) for time, mask in enumerate(masks))


def test_track_reads_a_bare_coco_listing(track):
    listed = [[{"id": 1, "category_id": 0}, {"id": 5 + t, "category_id": 13}] for t in range(2)]
    annotations = [
        {"image_id": t, "file_name": f"{t:06}.png", "segments_info": x}
        for t, x in enumerate(listed)
    ]
    files = {
        f"panoptic/{t:06}.png": png(rgb_pixels(1 + (4 + t) * np.int32(block(4)))) for t in range(2)
    }
    written = track(files | {"panoptic.json": json.dumps({"annotations": annotations})})
    frames = json.loads(written["panoptic.json"])["annotations"]
    assert [[x["track_id"] for x in frame["segments_info"]] for frame in frames] == [[0, 1]] * 2


@pytest.mark.parametrize("tracker", ["memory", "iou"])
def test_a_gap_in_frame_numbers_is_time(tracker, track):
    times = [*range(5), *range(100, 105)]
    written = track(
        {f"0000/{t:06}.png": png(step_pixels(13 * block(4), block(4))) for t in times},
        f"--tracker={tracker}",
    )
    assert [decode_image(written[name])[..., 2].max() for name in sorted(written)] == [1] * 5 + [
        2
    ] * 5


def test_track_keeps_a_palettes_objects(track, tmp_path):
    classes = json.dumps([{"name": "ground", "isthing": 0}, {"name": "object", "isthing": 1}])
    source = write_tree(tmp_path / "classes", {"classes.json": classes})
    written = track({"v/0.png": paletted(2 * block(4))}, f"--source={source}", dataset="custom")
    assert (decode_values(written["v/0.png"]) == block(4)).all()
