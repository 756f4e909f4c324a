import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vps_jax.config.model_settings import ViewSettings
from vps_jax.models.deeplab.heads import Heads
from vps_jax.models.deeplab.views import merge, show, views_of


def ideal_heads(image, aligned):
    """Of a network that reads red as a logit, and points at the middle of the green square."""
    pixels = jnp.pad(image / 255, ((0, aligned), (0, aligned), (0, 0)), "edge")
    places = jnp.moveaxis(jnp.indices(pixels.shape[:2]), 0, -1) * 1.0
    center = (places * pixels[..., 1:2]).sum((0, 1)) / pixels[..., 1].sum()
    maps = (pixels[..., :1] * jnp.array([1, -1]), pixels[..., :1], center - places)
    cells = [x[::4, ::4] if aligned else (x[1::4, 1::4] + x[2::4, 2::4]) / 2 for x in maps]
    return Heads(*(x[None] for x in cells), cells[0][None], next_offsets=cells[2][None])


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("scales", "pixels"), [((), 0.01), ((0.7, 1.5), 0.6)])
def test_the_views_of_an_ideal_network_agree(aligned, scales, pixels):
    image = np.zeros((64, 128, 3), np.uint8)
    image[..., 0], image[10:30, 20:40, 1] = 2 * np.arange(128), 255
    views = views_of(image.shape[:2], ViewSettings(flip=True, scales=scales))
    assert len(views) == 2 + 2 * len(scales)

    @jax.jit
    def both(image):
        shown = [show(view, image, jnp.ones((64, 128), bool), aligned)[0] for view in views]
        heads = [ideal_heads(x, aligned) for x in shown]
        return heads[0], merge(views, heads)

    plain, merged = jax.tree.map(lambda x: x[0, 2:-2, 2:-2], both(image))
    np.testing.assert_allclose(merged.offsets, plain.offsets, atol=pixels)
    np.testing.assert_allclose(merged.next_offsets, plain.offsets, atol=pixels)
    np.testing.assert_allclose(merged.heatmap, plain.heatmap, atol=0.01)
    np.testing.assert_allclose(np.exp(merged.logits), jax.nn.softmax(plain.logits), atol=0.01)


def test_evaluate_averages_views_and_says_so(model, cli, tmp_path):
    printed = cli("evaluate", f"--model={model}", "--flip", f"--json={tmp_path}/scores.json")
    assert "each also mirrored" in printed
    assert json.loads((tmp_path / "scores.json").read_text())["views"]["flip"]


@pytest.mark.parametrize(("scales", "message"), [("big", "numbers"), ("0.5,9", "from 0.25 to 4")])
def test_bad_scales_are_refused(scales, message, model, cli):
    assert message in cli("evaluate", f"--model={model}", f"--scales={scales}", fails=True)


def test_other_families_refuse_views(toy_run, cli):
    assert "DeepLab family" in cli("evaluate", f"--model={toy_run}", "--flip", fails=True)
