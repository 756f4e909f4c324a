"""ResNets with torchvision's and timm's arithmetic."""

import flax.linen as nn
import jax.numpy as jnp
from jax import lax

from vps_jax.nn.layers import ConvBN
from vps_jax.structures import Array


def _max_pool(x: Array) -> Array:
    """3×3 at stride 2, of even sizes. XLA's own pooling has a slow gradient on the CPU."""
    for axis in (1, 2):
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = jnp.unstack(pairs, axis=axis + 1)
        first, earlier = (
            lax.slice_in_dim(even, 0, 1, axis=axis),
            lax.slice_in_dim(odd, 0, -1, axis=axis),
        )
        x = jnp.maximum(jnp.maximum(even, odd), jnp.concatenate([first, earlier], axis))
    return x


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.bottleneck:
            y = ConvBN(self.width, name="conv1")(x)
            y = ConvBN(self.width, 3, self.stride, name="conv2")(y)
            y = ConvBN(4 * self.width, relu=False, name="conv3")(y)
        else:
            y = ConvBN(self.width, 3, self.stride, name="conv1")(x)
            y = ConvBN(self.width, 3, relu=False, name="conv2")(y)
        if y.shape != x.shape:
            x = ConvBN(y.shape[-1], stride=self.stride, relu=False, name="downsample")(x)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """[B, H, W, 3] to features at strides 4, 8, 16 and 32."""

    depths: tuple[int, ...]
    bottleneck: bool
    width: int = 64

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        x = ConvBN(self.width, 7, stride=2, name="conv1")(x)
        x = _max_pool(x)
        features = []
        for level, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if level > 0 and index == 0 else 1
                name = f"layer{level + 1}_{index}"
                x = Block(self.width << level, stride, self.bottleneck, name=name)(x)
            features.append(x)
        return features
