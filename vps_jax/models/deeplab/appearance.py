"""How each segment looks, for trackers that match by appearance."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Float32

from vps_jax.structures import Panoptic


def slot_embeddings(
    features: Float[Array, "h w D"], stride: int, panoptic: Panoptic[Array]
) -> Float32[Array, "S D"]:
    """The mean of the features under each slot.

    A cell belongs to the slot at its middle. A slot too small to own one gets zeros.
    """
    slots = panoptic.slots[stride // 2 :: stride, stride // 2 :: stride].astype(jnp.int32)
    cells = features[: slots.shape[0], : slots.shape[1]].reshape(slots.size, -1)
    count = len(panoptic.classes)
    sums = jax.ops.segment_sum(cells.astype(jnp.float32), slots.ravel(), count)
    return sums / jnp.maximum(jnp.bincount(slots.ravel(), length=count), 1)[:, None]
