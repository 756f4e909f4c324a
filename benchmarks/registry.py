"""Every benchmark by name."""

import importlib
import os
from typing import Any

import jax

from benchmarks.timing import PeerMissing

# The module that holds each benchmark, as a function of the same name.
BENCHMARKS = {
    **dict.fromkeys(("vps_transformer", "vip_deeplab", "train_deeplab"), "deeplab"),
    **dict.fromkeys(("predict_cli", "commands"), "commands"),
    **dict.fromkeys(("mask2former", "mask2former_video", "train_mask2former"), "mask2former"),
    **dict.fromkeys(("vpq_arrays", "vpq_files", "stq_arrays"), "scoring"),
    **dict.fromkeys(("hota_files", "label_files"), "labels"),
    "tracking": "tracking",
    "loader": "training",
}


def run(name: str) -> dict[str, Any]:
    try:
        result = getattr(importlib.import_module(f"benchmarks.{BENCHMARKS[name]}"), name)()
    except (PeerMissing, ModuleNotFoundError) as reason:
        result = {"ours": None, "peer": None, "skipped": str(reason)}
    machine = f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores"
    return result | {"ratio": result["peer"] and result["peer"] / result["ours"], "on": machine}
