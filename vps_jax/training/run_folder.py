"""A run's folder: what it is a run of, and which job may write there."""

import json
import pathlib
import uuid

import filelock
from ml_collections import ConfigDict

from vps_jax import config_files
from vps_jax.errors import UserError, name_some
from vps_jax.io.files import File, check_empty, is_remote, write_atomically
from vps_jax.io.json_files import json_fields
from vps_jax.model_files import MODEL_FILE

FORMAT_VERSION = 1
# Settings that don't change what is learned, and so may differ when a run resumes.
_FREE = (
    "data.source",
    "data.dir",
    "data.threads",
    "log_every",
    "checkpoint_every",
    "validate_every",
    "keep_checkpoints",
    "remat",
    "mesh.height",
    "mesh.shard_weights",
)


def check_folder(folder: pathlib.Path, config: ConfigDict, data_digest: str | None = None) -> None:
    """Refuses a folder that holds anything but a run of this config on this data."""
    if not (path := folder / "config.json").exists():
        check_empty(folder)
        return
    cure = "Choose another --workdir; nothing was changed."
    with json_fields(File(str(path), path.read_bytes)) as saved:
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
    if (folder / MODEL_FILE).exists() and not first_save:
        raise UserError(
            f"{folder} holds a trained model, and no checkpoint to resume from. Choose another "
            f"--workdir, with --config.init_from={folder} to go on from that model."
        )


class Claim:
    """Makes this job the folder's only writer, until `close`.

    A lock refuses a second job. A bucket has no locks, so there the later job takes over, and
    `check` stops the earlier one before it writes again.
    """

    def __init__(self, folder: pathlib.Path, config: ConfigDict, data_digest: str) -> None:
        self._folder, self._token = folder, uuid.uuid4().hex
        self._lock = None if is_remote(folder) else filelock.FileLock(folder / ".lock", timeout=0)
        try:
            if self._lock:
                self._lock.acquire()
        except filelock.Timeout:
            raise UserError(f"another job is training in {folder}. Nothing was changed.") from None
        check_folder(folder, config, data_digest)
        write_atomically(folder / ".owner", self._token)
        header = {"format_version": FORMAT_VERSION, "data_digest": data_digest}
        settings = json.dumps(header | json.loads(config.to_json()), indent=2)
        write_atomically(folder / "config.json", settings)

    def check(self) -> None:
        if (self._folder / ".owner").read_text() != self._token:
            raise UserError(f"another job has taken over {self._folder}, so this one stops.")

    def close(self) -> None:
        if self._lock:
            self._lock.release()
