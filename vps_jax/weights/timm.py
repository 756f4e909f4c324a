"""ImageNet backbones from timm's safetensors checkpoints."""

import re

import numpy as np
import safetensors.numpy

from vps_jax.errors import UserError, name_some
from vps_jax.io.files import local_path
from vps_jax.models.variables import Weights

_BATCH_NORM = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
_UNUSED = re.compile(r"fc\..*|.*\.num_batches_tracked")


def read_safetensors(source: str) -> dict[str, np.ndarray]:
    """From a file, a folder with model.safetensors, or a name on the Hugging Face hub."""
    path = local_path(source)
    if not path.exists():
        import huggingface_hub

        try:
            path = local_path(huggingface_hub.hf_hub_download(source, "model.safetensors"))
        except Exception as error:  # The client passes on those of its HTTP library too.
            raise UserError(
                f"{source} is no local path, and the Hugging Face hub didn't give its "
                f"model.safetensors ({type(error).__name__}). Download it, and give its path."
            ) from None
    try:
        return safetensors.numpy.load_file(path / "model.safetensors" if path.is_dir() else path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: not a whole safetensors file ({error}).") from None


def _our_path(name: str) -> str:
    """'layer1.0.bn2.weight' is 'layer1_0/conv2/bn/scale'."""
    module, _, leaf = re.sub(r"^(layer\d)\.(\d+)\.", r"\1_\2/", name).rpartition(".")
    if norm := re.fullmatch(r"(.*)(?:bn(\d)|(downsample)\.1)", module):
        return f"{norm[1]}{norm[3] or 'conv' + norm[2]}/bn/{_BATCH_NORM.get(leaf, leaf)}"
    return f"{module.removesuffix('.0')}/{'kernel' if leaf == 'weight' else leaf}"


def load_backbone(source: str, expected: Weights) -> Weights:
    """The checkpoint's values for exactly the `backbone/` paths of `expected`."""
    weights = {
        f"backbone/{_our_path(name)}": value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
        for name, value in read_safetensors(source).items()
        if not _UNUSED.fullmatch(name)
    }
    shapes = {path: value.shape for path, value in expected.items() if path.startswith("backbone/")}
    problems = {
        "lacks": sorted(shapes.keys() - weights.keys()),
        "has the unknown": sorted(weights.keys() - shapes.keys()),
        "has another shape for": [p for p in weights if weights[p].shape != shapes.get(p)],
    }
    for problem, paths in problems.items():
        if paths:
            raise UserError(
                f"{source} {problem} {name_some(paths, 3)}. "
                "Do config.pretrained and config.model.backbone name the same network?"
            )
    return {path: value.astype(np.float32) for path, value in weights.items()}
