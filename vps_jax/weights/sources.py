"""Finds other frameworks' weight files, and checks that their tensors fit a model exactly."""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from jaxtyping import Shaped

from vps_jax.errors import UserError, name_some
from vps_jax.io.files import local_path


def locate(source: str, name: str) -> pathlib.Path | None:
    """A file of a local folder or of a model on the Hugging Face hub; None if it has no such."""
    folder = local_path(source)
    if folder.exists():
        return folder / name if (folder / name).is_file() else None
    import huggingface_hub

    try:
        return pathlib.Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # The client passes on those of its HTTP library too.
        if getattr(getattr(error, "response", None), "status_code", None) == 404:
            return None
        raise UserError(
            f"{source} is no local path, and the Hugging Face hub didn't give its {name} "
            f"({type(error).__name__}). Download the model, and give its folder."
        ) from None


def read_safetensors(source: str) -> dict[str, np.ndarray]:
    """From a file, or from the model.safetensors of a folder or a model on the hub."""
    path = (
        local_path(source) if local_path(source).is_file() else locate(source, "model.safetensors")
    )
    if path is None:
        raise UserError(
            f"{source} has no model.safetensors. A .bin, .pth or .pkl file is a pickle, which can "
            "run code, so it is never opened. If you trust one, save "
            "it again: from_pretrained(NAME).save_pretrained(FOLDER) in transformers."
        )
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: not a whole safetensors file ({error}).") from None


def from_torch_layout(
    kernel: Shaped[np.ndarray, "outputs inputs *window"],
) -> Shaped[np.ndarray, "*window inputs outputs"]:
    """A kernel of a convolution or a linear layer, from PyTorch's order of axes to Flax's."""
    return kernel.transpose(*range(2, kernel.ndim), 1, 0)


def fitted(
    source: str, weights: Mapping[str, np.ndarray], expected: Mapping[str, Any], advice: str
) -> dict[str, np.ndarray]:
    """`weights` as float32, if they have exactly the paths and shapes of `expected`."""
    problems = {
        "lacks": sorted(expected.keys() - weights.keys()),
        "has the unknown": sorted(weights.keys() - expected.keys()),
        "has another shape for": [
            p for p in expected if p in weights and weights[p].shape != expected[p].shape
        ],
    }
    for problem, paths in problems.items():
        if paths:
            raise UserError(f"{source} {problem} {name_some(paths, 3)}. {advice}")
    return {path: value.astype(np.float32) for path, value in weights.items()}
