import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.helpers import LABELS, png, row, same_maps, step_pixels
from vps_jax import Panoptic, UserError
from vps_jax.datasets.label_spaces import KITTI_STEP
from vps_jax.formats import segment_ids, step
from vps_jax.io.images import decode_image, decode_values

TRAIN_IDS = {index: index for index in range(len(LABELS))}


@pytest.mark.parametrize("track_id", [256, 1000, 70_000])
def test_large_ids_round_trip_or_are_refused(track_id):
    frame = row(f"R v c{track_id} p1")
    segments = segment_ids.describe_segments(frame, range(len(LABELS)))
    read = segment_ids.decode_rgb_ids(segment_ids.encode_rgb_ids(frame), segments, TRAIN_IDS)
    assert same_maps(read, frame)
    if track_id > 65535:
        with pytest.raises(UserError, match="65535"):
            step.encode_step(frame)
    else:
        assert same_maps(step.decode_step(step.encode_step(frame), LABELS), frame)


def test_ids_that_coco_cannot_hold_are_refused():
    with pytest.raises(UserError, match="limit"):
        segment_ids.encode_rgb_ids(row("c20000000"))
    with pytest.raises(UserError, match="two classes"):
        segment_ids.encode_rgb_ids(row("c1 p1"))


def test_boxes_and_areas():
    ids = np.random.default_rng(0).integers(1, 30, (9, 7))
    frame = Panoptic.from_maps(np.full_like(ids, 3), ids)
    for segment in segment_ids.describe_segments(frame, range(5)):
        y, x = np.nonzero(ids == segment["track_id"])
        assert segment["bbox"] == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]
        assert segment["area"] == len(x)


def _sixteen_bit(pixels, factor):
    return cv2.imencode(".png", pixels[..., ::-1].astype(np.uint16) * factor)[1].tobytes()


@pytest.mark.parametrize(
    "save",
    [
        png,
        lambda x: png(Image.fromarray(x).convert("RGBA")),
        lambda x: png(Image.fromarray(x).quantize()),
        lambda x: _sixteen_bit(x, 1),
        lambda x: _sixteen_bit(x, 257),
    ],
)
def test_step_labels_however_they_are_saved(save):
    sky, bicycle, car = 10, 18, 13
    pixels = step_pixels(np.array([[sky, sky, bicycle, car, 255]]), np.array([[0, 3, 2, 300, 0]]))
    frame = step.decode_step(save(pixels), KITTI_STEP)
    assert frame.semantic.tolist() == [[sky, sky, bicycle, car, 255]]
    assert frame.instance.tolist() == [[0, 0, 0, 300, 0]] and frame.slots[0, 0] == frame.slots[0, 1]


def test_one_channel_labels_however_they_are_saved():
    values = np.array([[0, 7, 200]], np.uint8)
    paletted = Image.fromarray(values, "P")
    paletted.putpalette(list(range(256))[::-1] * 3)
    for image in (
        values,
        values.astype(np.uint16),
        paletted,
        Image.fromarray(values).convert("RGBA"),
    ):
        assert decode_values(png(image)).tolist() == values.tolist()


def test_a_16_bit_grey_frame_is_scaled():
    assert decode_image(png(np.array([[0, 32896]], np.uint16))).tolist() == [[[0] * 3, [128] * 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (png(np.full((1, 1, 3), 40, np.uint8)), "unknown class 40"),
        (png(np.full((1, 1), 3, np.uint8)), "grey"),
        (png(np.zeros((40, 40, 3), np.uint8))[:-20], "damaged"),
        (png(np.zeros((1, 9000, 3), np.uint8)), "limit"),
        (png(step_pixels(np.full((1, 5000), 3), np.arange(5000)[None])), "4095"),
        (b"not a picture", "not a PNG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_label_files(content, message):
    with pytest.raises(UserError, match=message):
        step.decode_step(content, LABELS)


def test_png_and_json_must_agree():
    content = segment_ids.encode_rgb_ids(row("R S"))
    listed = [{"id": number, "category_id": number - 1} for number in (1, 2, 3)]
    for segments, message in (listed[:1], "not in the JSON"), (listed, "not in the PNG"):
        with pytest.raises(UserError, match=message):
            segment_ids.decode_rgb_ids(content, segments, TRAIN_IDS)
