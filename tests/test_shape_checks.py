import jax
import numpy as np
import pytest
from jaxtyping import TypeCheckError

from vps_jax.io.scaling import pad_image
from vps_jax.models.deeplab.flow_loss import smoothness_loss
from vps_jax.ops.warp import warp_slots


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (warp_slots, [((4, 6), "u1"), ((4, 6, 2), "f4")]),  # Channels last.
        (warp_slots, [((4, 6), "u1"), ((2, 1, 6), "f4")]),  # It would broadcast.
        (smoothness_loss, [((1, 4, 4, 2), "f4"), ((1, 16, 16, 3), "f4")]),  # Not uint8.
    ],
)
def test_a_wrong_shape_or_type_is_caught_while_tracing(function, shapes):
    with pytest.raises(TypeCheckError, match=function.__name__):
        jax.eval_shape(function, *(np.zeros(*shape) for shape in shapes))


def test_numpy_code_is_checked_too():
    with pytest.raises(TypeCheckError, match="pad_image"):
        pad_image(np.zeros((4, 6), np.uint8), (8, 8))
