import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from tests.models.deeplab.helpers import enlarge, scene, targets_of
from tests.support.helpers import LABELS
from vps_jax import VOID, Panoptic
from vps_jax.models.deeplab import loss


def test_semantic_loss_averages_the_hardest_fifth():
    targets = targets_of(scene())
    logits = np.random.default_rng(0).normal(size=(8, 12, 5)).astype(np.float32)
    labels = np.minimum(targets.semantic, 4)[..., None]
    entropy = -np.take_along_axis(special.log_softmax(enlarge(logits), -1), labels, -1)[..., 0]
    hardest = np.sort((entropy * targets.semantic_weight).ravel())[-int(0.2 * entropy.size) :]
    ours = loss.semantic_loss(logits[None], jax.tree.map(lambda x: x[None], targets), 0.2)
    assert ours == pytest.approx(hardest.mean(), rel=1e-5)


def test_background_loss_is_the_entropy_of_any_stuff_class():
    logits = jnp.broadcast_to(jnp.log(jnp.array([0.1, 0.2, 0.3, 0.25, 0.15])), (1, 2, 2, 5))
    background = (np.arange(64) < 16).reshape(1, 8, 8)
    value = loss.background_loss(logits, background, jnp.array(LABELS.is_thing))
    assert value == pytest.approx(-np.log(0.6) / 4)


def test_an_all_void_crop_has_no_loss():
    void = Panoptic.from_maps(np.full((32, 48), VOID), np.zeros((32, 48), int))
    targets = jax.tree.map(lambda x: x[None], targets_of(void))

    def total(x):
        regression = loss.center_loss(x[..., :1], targets) + loss.offset_loss(x[..., :2], targets)
        return loss.semantic_loss(x, targets, 0.2) + regression

    value, gradient = jax.jit(jax.value_and_grad(total))(jnp.ones((1, 8, 12, 5)))
    assert value == 0 and not gradient.any()
