"""ImageNet backbones from timm's safetensors checkpoints."""

import re

from vps_jax.models.variables import Weights
from vps_jax.weights.sources import fitted, from_torch_layout, read_safetensors

_BATCH_NORM = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
_UNUSED = re.compile(  # The classification heads of ResNet and HRNet.
    r"(fc|incre_modules|downsamp_modules|final_layer|classifier)\..*|.*\.num_batches_tracked"
)


def _our_path(name: str) -> str:
    """'layer1.0.bn2.weight' is 'layer1_0/conv2/bn/scale'."""
    module, _, leaf = name.rpartition(".")
    # A convolution and its BatchNorm are convN and bnN, or items 0 and 1 of a sequence.
    if module.endswith(".1") or re.search(r"bn\d$", module):
        module = re.sub(r"bn(\d)$", r"conv\1", module.removesuffix(".1"))
        leaf = f"bn/{_BATCH_NORM.get(leaf, leaf)}"
    else:
        module, leaf = module.removesuffix(".0"), "kernel" if leaf == "weight" else leaf
    return re.sub(r"\.(\d+)", r"_\1", module).replace(".", "/") + f"/{leaf}"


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
