"""A saved model: one safetensors file, whose header carries all that inference needs."""

import dataclasses
import json
import pathlib
import tempfile
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from vps_jax.config.model_settings import ModelSettings, model_settings
from vps_jax.errors import UserError
from vps_jax.io.files import File, PathLike, any_path, is_remote, write_atomically
from vps_jax.io.json_files import json_fields
from vps_jax.io.versions import Format
from vps_jax.models.variables import Weights
from vps_jax.structures import LabelSpace

FORMAT = Format()
MODEL_FILE = "model.safetensors"


class SavedModel(NamedTuple):
    weights: Weights
    labels: LabelSpace
    settings: ModelSettings  # A config's `model` section.
    size: int  # The short side that frames are scaled to.
    frame_step: int  # Video frames between the frames that it was trained on.
    fill_void: bool
    tracker: str
    dataset: str  # What `evaluate` scores it on by default,
    scenes: dict[str, Any]  # and the generator's settings for that.
    data_checksum: str | None  # Of that data set's train split.
    trained_on: list[str]  # Every data set whose train split it has seen.
    stretch: bool = False  # Whether frames become squares of `size`.


def save_model(folder: pathlib.Path, model: SavedModel) -> None:
    header = model._asdict() | {
        "labels": dataclasses.asdict(model.labels),
        "settings": model.settings.to_dict(),
    }
    tensors = {path: np.ascontiguousarray(value) for path, value in model.weights.items()}
    del header["weights"]
    content = safetensors.numpy.save(tensors, {"vps_jax": json.dumps(FORMAT.stamped(header))})
    write_atomically(folder / MODEL_FILE, content)


def load_model(folder: PathLike) -> SavedModel:
    """From a run folder, one of its stage folders, or the model file itself."""
    path = any_path(folder)
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.exists():
        raise UserError(
            f"{folder}: no {MODEL_FILE} here. Give a run folder that has reached a checkpoint."
        )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            local = path
            if is_remote(path):
                (local := pathlib.Path(scratch, MODEL_FILE)).write_bytes(path.read_bytes())
            with safetensors.safe_open(local, "numpy") as file:
                header = (file.metadata() or {}).get("vps_jax")
                if header is None:
                    raise UserError(f"{path}: these weights weren't saved by vps_jax.")
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: not a whole safetensors file ({error}).") from None
    with json_fields(File(str(path), header.encode)) as stored:
        fields = FORMAT.migrated(stored)
        fields["labels"] = LabelSpace.from_json(fields["labels"])
        fields["settings"] = model_settings(fields["settings"], "settings")
        return SavedModel(weights=weights, **fields)
