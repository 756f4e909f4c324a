"""A run's folder: what it is a run of, and its logs."""

import json
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from vps_jax import config_files
from vps_jax.errors import UserError, name_some
from vps_jax.io.files import File, check_unused, json_fields, write_atomically

FORMAT_VERSION = 1
# Settings that don't change what is learned, and so may differ when a run resumes.
_FREE = (
    "data.source",
    "data.dir",
    "data.threads",
    "log_every",
    "checkpoint_every",
    "validate_every",
)


def check_folder(folder: pathlib.Path, config: ConfigDict, data_digest: str | None = None) -> None:
    """Refuses a folder that holds anything but a run of this config on this data."""
    if not (folder / "config.json").is_file():
        check_unused(folder)
        return
    cure = "Choose another --workdir; nothing was changed."
    with json_fields(File.at(folder / "config.json")) as saved:
        if "format_version" not in saved:
            raise UserError(f"this isn't the config of a vps_jax run. {cure}")
        if saved.pop("format_version") > FORMAT_VERSION:
            raise UserError("written by a newer vps_jax. Upgrade to resume this run.")
        saved_digest = saved.pop("data_digest")
    old, new = (dict(config_files.flatten(c)) for c in (saved, json.loads(config.to_json())))
    changes = [
        f"{key} is {old.get(key)!r} there and {new.get(key)!r} here"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key) and key not in _FREE
    ]
    if changes:
        raise UserError(f"{folder} holds a run of another config: {name_some(changes, 3)}. {cure}")
    if data_digest not in (None, saved_digest):
        raise UserError(f"{folder} holds a run on other frames, labels or classes. {cure}")


def check_untrained(folder: pathlib.Path) -> None:
    """For a run without a checkpoint: refuses to start over on top of a trained model."""
    # A run that died within its first save leaves an empty or half-written checkpoints/ behind.
    first_save = (folder / "checkpoints").exists() and not (folder / "metrics.json").exists()
    if any(folder.glob("*.safetensors")) and not first_save:
        raise UserError(
            f"{folder} holds a trained model, and no checkpoint to resume from. Choose another "
            f"--workdir, with --config.init_from={folder} to go on from that model."
        )


def claim_folder(folder: pathlib.Path, config: ConfigDict, data_digest: str) -> None:
    check_folder(folder, config, data_digest)
    header = {"format_version": FORMAT_VERSION, "data_digest": data_digest}
    write_atomically(
        folder / "config.json", json.dumps(header | json.loads(config.to_json()), indent=2)
    )


class Log:
    """Scalars and pictures for TensorBoard, and the scalars again as history.jsonl."""

    def __init__(self, folder: pathlib.Path, resumed_step: int) -> None:
        import tensorboardX

        self._path = folder / "history.jsonl"
        # What was logged after the checkpoint is about to be done again.
        lines = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        lines = [line for line in lines if json.loads(line)["step"] <= resumed_step]
        write_atomically(self._path, "".join(f"{line}\n" for line in lines))
        self.history: list[dict[str, Any]] = [json.loads(line) for line in lines]
        self._events = tensorboardX.SummaryWriter(
            str(folder / "tensorboard"), purge_step=resumed_step + 1
        )

    def scalars(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        self.history.append({"stage": stage, "step": step, **values})
        with self._path.open("a") as file:
            file.write(json.dumps(self.history[-1]) + "\n")
        for name, value in values.items():
            self._events.add_scalar(name, value, step)

    def pictures(self, step: int, pictures: Mapping[str, np.ndarray]) -> None:
        for number, picture in enumerate(pictures.values()):
            self._events.add_image(
                f"frame_truth_prediction/{number}", picture, step, dataformats="HWC"
            )

    def close(self) -> None:
        self._events.close()
