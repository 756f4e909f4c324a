"""Every backbone by name. Each maps [B, H, W, 3] to features at strides 4, 8, 16 and 32."""

import functools
from collections.abc import Callable

import flax.linen as nn

from vps_jax.nn.resnet import ResNet
from vps_jax.nn.swin import Swin

BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "resnet10_thin": functools.partial(ResNet, (1, 1, 1, 1), bottleneck=False, width=16),
    "resnet18": functools.partial(ResNet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": functools.partial(ResNet, (3, 4, 6, 3), bottleneck=True),
    "swin_tiny": functools.partial(Swin, width=96, depths=(2, 2, 6, 2), window=7),
    "swin_small": functools.partial(Swin, width=96, depths=(2, 2, 18, 2), window=7),
    "swin_base": functools.partial(Swin, width=128, depths=(2, 2, 18, 2), window=12),
    "swin_large": functools.partial(Swin, width=192, depths=(2, 2, 18, 2), window=12),
}
