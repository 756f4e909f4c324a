"""The optical flow decoder. Flow is (dy, dx) in input pixels, from t to t − 1."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from vps_jax.models.deeplab.decoder import Decoder
from vps_jax.nn.layers import ConvBN
from vps_jax.ops.correlation import correlation
from vps_jax.ops.resize import resize, shrink
from vps_jax.ops.warp import warp_features
from vps_jax.ops.windows import local_mean
from vps_jax.structures import OUTPUT_STRIDE

type Levels = Sequence[Float[Array, "B _ _ _"]]  # At STRIDES.

STRIDES = (4, 8, 16, 32)
# These turn cosine similarities into the logits of a match: one cell's, and a neighbourhood's.
_SHARPNESS = 10.0
_POOLED_SHARPNESS = 30.0


def match_coarse_to_fine(
    current: Levels, previous: Levels, radii: Sequence[int]
) -> tuple[list[Array | None], Float32[Array, "B h w 2"]]:
    """Each level's match probabilities, and the flow at stride 4 that they lead to.

    A level searches around where the coarser ones point, and adds its expected displacement.
    """
    matches: list[Array | None] = []
    flow = jnp.zeros((*current[-1].shape[:3], 2))
    for now, before, radius, stride in reversed(list(zip(current, previous, radii, STRIDES))):
        flow, match = resize(flow, now.shape[1:3]), None
        if radius:
            if any(x is not None for x in matches):
                cells = jnp.moveaxis(jax.lax.stop_gradient(flow), -1, 1) / stride
                before = jax.vmap(warp_features)(before, cells)
            costs = correlation(now, before, radius).astype(jnp.float32)
            costs = local_mean(jnp.pad(costs, ((0, 0), (1, 1), (1, 1), (0, 0))), (1, 2))
            match = nn.softmax(costs * _POOLED_SHARPNESS)
            steps = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
            flow += jnp.matmul(match, jnp.float32(stride * steps), precision="highest")
        matches.insert(0, match)
    return matches, flow


class FlowDecoder(nn.Module):
    """Correlates two frames' features, and decodes the result as the instance decoder would."""

    decoder: Decoder
    width: int
    radii: tuple[int, ...]  # Of the correlation at each of STRIDES; 0 is none.
    coarse_to_fine: bool  # Whether the decoder only corrects `match_coarse_to_fine`.

    def setup(self) -> None:
        self.embeddings = [ConvBN(self.width, relu=False) for _ in self.radii]

    def embed(self, features: Levels) -> list[Float[Array, "B _ _ D"]]:
        """Backbone features to the vectors of unit mean square that are matched and remembered."""
        vectors = [embed(level) for embed, level in zip(self.embeddings, features)]
        return [x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6) for x in vectors]

    def __call__(self, current: Levels, previous: Levels) -> Float32[Array, "B h w 2"]:
        """Flow at stride 4, from two frames' embeddings."""
        if self.coarse_to_fine:
            matches, estimate = match_coarse_to_fine(current, previous, self.radii)
            cues = [jax.lax.stop_gradient(estimate) / STRIDES[-1]]
        else:
            estimate, cues = jnp.zeros(()), []
            matches = [
                nn.softmax(correlation(now, before, radius) * _SHARPNESS) if radius else None
                for now, before, radius in zip(current, previous, self.radii)
            ]
        levels = []
        for now, match, radius in zip(current, matches, self.radii):
            # Coarse levels see the finer cues too, pooled: their wide view removes noise.
            cues = [shrink(finer, finer.shape[1] // now.shape[1], (1, 2)) for finer in cues]
            if match is not None:
                cues.append(match * (2 * radius + 1))
            levels.append(jnp.concatenate([*cues, now], -1, dtype=now.dtype))
        (correction,), _ = self.decoder(levels)
        return estimate + correction * OUTPUT_STRIDE
