import jax.numpy as jnp
import numpy as np
from scipy import ndimage

from tests.support.helpers import LABELS
from vps_jax import VOID, Panoptic
from vps_jax.models.deeplab.targets import make_targets


def enlarge(x):
    return ndimage.zoom(x, (4, 4, 1), order=1, mode="nearest", grid_mode=True)


def scene():
    semantic, instance = np.zeros((2, 32, 48), int)
    semantic[2:9, 3:14], instance[2:9, 3:14] = 3, 1
    semantic[6:30, 10:25], instance[6:30, 10:25] = 4, 1
    semantic[20:, 40:] = 3  # A crowd.
    semantic[:4, 40:] = VOID
    return Panoptic.from_maps(semantic, instance)


def targets_of(panoptic):
    return make_targets(
        *map(jnp.asarray, panoptic[:3]), LABELS.thing_table, sigma=2, small_area=100
    )
