"""ImageNet backbones from timm's safetensors checkpoints."""

import re

from vps_jax.models.variables import Weights
from vps_jax.weights.sources import fitted, from_torch_layout, read_safetensors

_BATCH_NORM = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
_UNUSED = re.compile(r"fc\..*|.*\.num_batches_tracked")


def _our_path(name: str) -> str:
    """'layer1.0.bn2.weight' is 'layer1_0/conv2/bn/scale'."""
    module, _, leaf = re.sub(r"^(layer\d)\.(\d+)\.", r"\1_\2/", name).rpartition(".")
    if norm := re.fullmatch(r"(.*)(?:bn(\d)|(downsample)\.1)", module):
        return f"{norm[1]}{norm[3] or 'conv' + norm[2]}/bn/{_BATCH_NORM.get(leaf, leaf)}"
    return f"{module.removesuffix('.0')}/{'kernel' if leaf == 'weight' else leaf}"


def load_backbone(source: str, expected: Weights) -> Weights:
    """The checkpoint's values for exactly the `backbone/` paths of `expected`."""
    weights = {
        f"backbone/{_our_path(name)}": from_torch_layout(value) if value.ndim == 4 else value
        for name, value in read_safetensors(source).items()
        if not _UNUSED.fullmatch(name)
    }
    backbone = {path: value for path, value in expected.items() if path.startswith("backbone/")}
    advice = "Do config.pretrained and config.model.backbone name the same network?"
    return fitted(source, weights, backbone, advice)
