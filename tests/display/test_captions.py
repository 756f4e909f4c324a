import numpy as np
import pytest

from tests.support.helpers import LABELS
from vps_jax import LabelSpace, Panoptic, overlay
from vps_jax.display import lettering
from vps_jax.display.captions import Captions
from vps_jax.display.lettering import tag
from vps_jax.display.overlays import track_color


def captioned(height, width, labels=LABELS):
    instance = np.zeros((height, width), int)
    instance[height // 3 : height // 2 + 1, width // 2 : width * 3 // 4 + 1] = 12
    panoptic = Panoptic.from_maps(3 * (instance > 0), instance)
    picture = overlay(np.zeros((height, width, 3), np.uint8), panoptic, labels)
    Captions(labels).draw(picture, panoptic)
    return picture


def shows(picture, patch):
    height, width = patch.shape[:2]
    is_color = (picture == patch[0, 0]).all(-1)
    is_corner = is_color & ~np.roll(is_color, 1, 0) & ~np.roll(is_color, 1, 1)
    corners = np.argwhere(is_corner)
    return any(np.array_equal(picture[y : y + height, x : x + width], patch) for y, x in corners)


@pytest.mark.parametrize(("height", "width", "size"), [(64, 128, 10), (1080, 1920, 22)])
def test_tags_and_the_legend_grow_with_the_frame(height, width, size):
    picture = captioned(height, width)
    assert shows(picture, tag("car 12", track_color(12), size))
    assert shows(picture, tag("car: 1", (32, 32, 32), size))
    assert shows(picture, tag("road", LABELS.colors[0], size))
    assert not shows(picture, tag("sky", LABELS.colors[1], size))


def test_a_narrow_frame_has_ids_alone_and_a_tiny_one_nothing():
    assert shows(captioned(60, 24), tag("12", track_color(12), 10))
    assert captioned(1, 1).shape == (1, 1, 3)


@pytest.mark.parametrize(("name", "shown"), [("машина\né", "машина é"), ("汽车", "[3]")])
def test_a_name_that_no_font_has_becomes_its_number(name, shown, monkeypatch):
    monkeypatch.setattr(lettering, "_system_fonts", lambda: iter([__file__]))
    lettering.font_for.cache_clear()
    labels = LabelSpace(("road", "sky", "wall", name, "person"), LABELS.is_thing, LABELS.colors)
    assert shows(captioned(64, 128, labels), tag(f"{shown} 12", track_color(12), 10))
