"""ResNets with torchvision's and timm's arithmetic, or with DeepLab2's stems; Wide ResNet-41."""

import flax.linen as nn
from jaxtyping import Array, Float

from vps_jax.nn.layers import ConvBN
from vps_jax.nn.remat import Unit
from vps_jax.ops.pooling import max_pool
from vps_jax.ops.residual import add_residual

_WIDE_STAGES = ((3, 128), (3, 256), (6, 512), (3, 1024), (3, 512))  # Blocks, and their width.
_WIDE_DROP_PATH = 0.2  # In the last stage.


class Block(Unit):
    width: int
    stride: int
    bottleneck: bool
    dilation: int = 1
    widening: int = 1  # Of a bottleneck's 3×3 convolution.
    drop_path: float = 0

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w D"]:
        if self.bottleneck:
            y = ConvBN(self.width, name="conv1")(x)
            y = ConvBN(self.widening * self.width, 3, self.stride, self.dilation, name="conv2")(y)
            y = ConvBN(4 * self.width, relu=False, name="conv3")(y)
        else:
            y = ConvBN(self.width, 3, self.stride, self.dilation, name="conv1")(x)
            y = ConvBN(self.width, 3, dilation=self.dilation, relu=False, name="conv2")(y)
        if self.drop_path and self.has_rng("dropout"):
            y = nn.Dropout(self.drop_path, (1, 2, 3), deterministic=False)(y)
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


class WideResNet41(nn.Module):
    """DeepLab2's: a stage at stride 2, three more of basic blocks, and one of wide bottlenecks."""

    output_stride: int = 32  # At 16, the last stage is dilated instead of strided.

    @nn.compact
    def __call__(self, x: Float[Array, "B H W 3"]) -> list[Float[Array, "B _ _ _"]]:
        x, features = ConvBN(64, 3, stride=2, name="conv1")(x), []
        for level, (depth, width) in enumerate(_WIDE_STAGES):
            dilated = 2 << level > self.output_stride
            for index in range(depth):
                is_first = index == 0
                x = Block(
                    width,
                    stride=2 if is_first and level and not dilated else 1,
                    bottleneck=level == 4,
                    dilation=2 if dilated and not is_first else 1,
                    widening=2,
                    # It grows with the stride of the block's input.
                    drop_path=_WIDE_DROP_PATH * max(level - is_first, 0) / 4,
                    name=f"layer{level}_{index}",
                )(x)
            features.append(x)
        return features[1:]
