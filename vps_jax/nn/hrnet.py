"""HRNet with timm's arithmetic. Layers are named after timm's, with _ before each number."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from vps_jax.nn.layers import ConvBN
from vps_jax.nn.resnet import Block


class Exchange(nn.Module):
    """Residual blocks on each branch. Then each branch becomes the sum of all, at its own size."""

    blocks: int

    def _convert(
        self, x: Float[Array, "B _ _ _"], like: Float[Array, "B H W C"], halvings: int, name: str
    ) -> Float[Array, "B H W C"]:
        """Brings the branch `x` to the size and channels of the branch `like`."""
        _, height, width, channels = like.shape
        if halvings < 0:
            x = ConvBN(channels, relu=False, name=name)(x)
            factor = 1 << -halvings
            return jnp.repeat(jnp.repeat(x, factor, 1), factor, 2)[:, :height, :width]
        for index in range(halvings):
            last = index == halvings - 1
            features = channels if last else x.shape[-1]
            x = ConvBN(features, 3, stride=2, relu=not last, name=f"{name}_{index}")(x)
        return x

    @nn.compact
    def __call__(self, inputs: list[Float[Array, "B _ _ _"]]) -> list[Float[Array, "B _ _ _"]]:
        branches = []
        for level, x in enumerate(inputs):
            for index in range(self.blocks):
                x = Block(x.shape[-1], 1, bottleneck=False, name=f"branches_{level}_{index}")(x)
            branches.append(x)
        outputs = []
        for i, like in enumerate(branches):
            parts = [
                self._convert(x, like, i - j, f"fuse_layers_{i}_{j}")
                for j, x in enumerate(branches)
            ]
            outputs.append(nn.relu(sum(parts)))
        return outputs


class HRNet(nn.Module):
    """Images to features at strides 4, 8, 16 and 32. Each level has twice the last's channels."""

    width: int
    stem_width: int = 64
    exchanges: tuple[int, ...] = (1, 4, 3)  # With two, three and four branches.
    blocks: int = 4

    @nn.compact
    def __call__(self, x: Float[Array, "B H W 3"]) -> list[Float[Array, "B _ _ _"]]:
        for name in "conv1", "conv2":
            x = ConvBN(self.stem_width, 3, stride=2, name=name)(x)
        for index in range(self.blocks):
            x = Block(self.stem_width, 1, bottleneck=True, name=f"layer1_{index}")(x)
        branches = [ConvBN(self.width, 3, name="transition1_0")(x)]
        for level, count in enumerate(self.exchanges, 1):
            name = f"transition{level}_{level}_0"
            branches.append(ConvBN(self.width << level, 3, stride=2, name=name)(x))
            for index in range(count):
                branches = Exchange(self.blocks, name=f"stage{level + 1}_{index}")(branches)
            x = branches[-1]
        return branches
