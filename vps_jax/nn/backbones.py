"""Every backbone by name. Each maps [B, H, W, 3] to features at strides 4, 8, 16 and 32."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn

from vps_jax.errors import UserError, choose
from vps_jax.nn.hrnet import HRNet
from vps_jax.nn.resnet import ResNet, WideResNet41
from vps_jax.nn.swin import Swin
from vps_jax.registry import Registry

_thin = functools.partial(ResNet, (1, 1, 1, 1), bottleneck=False, width=16)
_resnet50 = functools.partial(ResNet, (3, 4, 6, 3), bottleneck=True)

SWIN_SIZES: dict[str, dict[str, Any]] = {
    "swin_tiny": {"width": 96, "depths": (2, 2, 6, 2), "window": 7},
    "swin_small": {"width": 96, "depths": (2, 2, 18, 2), "window": 7},
    "swin_base": {"width": 128, "depths": (2, 2, 18, 2), "window": 12},
    "swin_large": {"width": 192, "depths": (2, 2, 18, 2), "window": 12},
}
_BUILT_IN: dict[str, Callable[..., nn.Module]] = {
    "resnet10_thin": _thin,
    "resnet10_thin_beta": functools.partial(_thin, deep_stem=True, max_pool=False),
    "resnet18": functools.partial(ResNet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": _resnet50,
    "resnet50_deeplab2": functools.partial(_resnet50, max_pool=False),
    "resnet50_beta": functools.partial(_resnet50, deep_stem=True, max_pool=False),
    "wide_resnet41": WideResNet41,
    "hrnet_thin": functools.partial(HRNet, 12, stem_width=12, exchanges=(1, 1, 1), blocks=1),
    "hrnet_w48": functools.partial(HRNet, 48),
    **{name: functools.partial(Swin, **sizes) for name, sizes in SWIN_SIZES.items()},
}
BACKBONES = Registry("backbones", _BUILT_IN)


def build_backbone(name: str, output_stride: int) -> nn.Module:
    """`output_stride` is that of the last level."""
    backbone = choose("backbone", name, BACKBONES)
    if output_stride == 32:
        return backbone()
    if output_stride != 16 or "output_stride" not in inspect.signature(backbone).parameters:
        raise UserError(f"{name} can't have output stride {output_stride}: 32, or 16 for a ResNet.")
    return backbone(output_stride=output_stride)
