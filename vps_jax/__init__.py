"""Video panoptic segmentation in JAX: a class for every pixel, a lasting id for every object."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vps_jax.cameras.rig_files import read_rig
    from vps_jax.display.overlays import overlay
    from vps_jax.errors import UserError
    from vps_jax.inference.export import make_step
    from vps_jax.inference.predictor import Predictor, load
    from vps_jax.inference.track import track
    from vps_jax.io.video import read_video
    from vps_jax.structures import VOID, LabelSpace, Panoptic

__all__ = [
    "VOID",
    "LabelSpace",
    "Panoptic",
    "Predictor",
    "UserError",
    "load",
    "make_step",
    "overlay",
    "read_rig",
    "read_video",
    "track",
]

# Imported on first use, so that `--help` doesn't wait for JAX.
_HOMES = {
    "VOID": "structures",
    "LabelSpace": "structures",
    "Panoptic": "structures",
    "Predictor": "inference.predictor",
    "UserError": "errors",
    "load": "inference.predictor",
    "make_step": "inference.export",
    "overlay": "display.overlays",
    "read_rig": "cameras.rig_files",
    "read_video": "io.video",
    "track": "inference.track",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vps_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"vps_jax.{_HOMES[name]}"), name)
