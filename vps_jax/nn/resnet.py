"""ResNets with torchvision's and timm's arithmetic, or with DeepLab2's stems."""

import flax.linen as nn
from jaxtyping import Array, Float

from vps_jax.nn.layers import ConvBN
from vps_jax.nn.remat import Unit
from vps_jax.ops.pooling import max_pool
from vps_jax.ops.residual import add_residual


class Block(Unit):
    width: int
    stride: int
    bottleneck: bool
    dilation: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w D"]:
        if self.bottleneck:
            y = ConvBN(self.width, name="conv1")(x)
            y = ConvBN(self.width, 3, self.stride, self.dilation, name="conv2")(y)
            y = ConvBN(4 * self.width, relu=False, name="conv3")(y)
        else:
            y = ConvBN(self.width, 3, self.stride, self.dilation, name="conv1")(x)
            y = ConvBN(self.width, 3, dilation=self.dilation, relu=False, name="conv2")(y)
        if y.shape != x.shape:
            x = ConvBN(y.shape[-1], stride=self.stride, relu=False, name="downsample")(x)
        return add_residual(x, y, relu=True)


class ResNet(nn.Module):
    """Images to features at strides 4, 8, 16 and `output_stride`."""

    depths: tuple[int, ...]
    bottleneck: bool
    width: int = 64
    deep_stem: bool = False  # Three 3×3 convolutions, or one 7×7.
    max_pool: bool = True  # Without it, the first stage strides too.
    output_stride: int = 32  # At 16, the last stage is dilated instead of strided.

    @nn.compact
    def __call__(self, x: Float[Array, "B H W 3"]) -> list[Float[Array, "B _ _ _"]]:
        x = ConvBN(self.width, 3 if self.deep_stem else 7, stride=2, name="conv1")(x)
        if self.deep_stem:
            x = ConvBN(self.width, 3, name="conv2")(x)
            x = ConvBN(2 * self.width, 3, name="conv3")(x)
        if self.max_pool:
            x = max_pool(x)
        features = []
        for level, depth in enumerate(self.depths):
            dilated = 4 << level > self.output_stride
            strided = not dilated and (level > 0 or not self.max_pool)
            for index in range(depth):
                stride = 2 if strided and index == 0 else 1
                dilation = 2 if dilated and index > 0 else 1
                name = f"layer{level + 1}_{index}"
                x = Block(self.width << level, stride, self.bottleneck, dilation, name=name)(x)
            features.append(x)
        return features
