"""A run's folder: what it is a run of, and which job may write there."""

import json
import pathlib
import uuid
from typing import NamedTuple

import filelock

from vps_jax.config.run_settings import RunSettings
from vps_jax.errors import UserError
from vps_jax.io.files import File, check_empty, is_remote, write_atomically
from vps_jax.io.json_files import json_fields
from vps_jax.io.versions import Format, Header
from vps_jax.weights.model_files import MODEL_FILE

CONFIG_FILE = "config.json"


class Run(NamedTuple):
    """What config.json holds."""

    settings: RunSettings
    recipe: str | None  # Such as configs/global_s1.py:demo. Format 1 doesn't say.
    overrides: frozenset[str]  # The fields that --config.FIELD flags have set.
    data_digest: str | None = None  # Known once the data has been opened.


def _from_format_1(header: Header) -> Header:
    """Its stages ran in alphabetical order, and a field of a user's own was ignored."""
    known = {"data_digest", *RunSettings.__annotations__}
    header = {key: value for key, value in header.items() if key in known}
    return header | {"recipe": None, "overrides": [], "stage_order": sorted(header["stages"])}


FORMAT = Format([_from_format_1])


def read_run(path: pathlib.Path) -> Run:
    with json_fields(File(str(path), path.read_bytes)) as stored:
        if "format_version" not in stored:
            raise UserError("this isn't the config of a vps_jax run. Nothing was changed.")
        fields = FORMAT.migrated(stored)
        recipe, overrides, digest = map(fields.pop, ("recipe", "overrides", "data_digest"))
        order = fields.pop("stage_order")
        if sorted(order) != sorted(fields["stages"]):
            raise UserError("stage_order must name each of the stages once.")
        fields["stages"] = {name: fields["stages"][name] for name in order}
        return Run(RunSettings.from_dict(fields), recipe, frozenset(overrides), digest)


def _write_run(path: pathlib.Path, run: Run) -> None:
    header = {
        "recipe": run.recipe,
        "overrides": sorted(run.overrides),
        "data_digest": run.data_digest,
        "stage_order": list(run.settings.stages),
    }
    write_atomically(path, json.dumps(FORMAT.stamped(header | run.settings.to_dict()), indent=2))


def _has_saved(folder: pathlib.Path) -> bool:
    checkpoints = folder / "checkpoints"
    has_checkpoint = checkpoints.exists() and any(x.name.isdecimal() for x in checkpoints.iterdir())
    return has_checkpoint or (folder / MODEL_FILE).exists()


def is_run(folder: pathlib.Path) -> bool:
    """Whether a job has trained here. A copy of a run's config.json doesn't make a folder a run."""
    return (folder / CONFIG_FILE).exists() and ((folder / ".owner").exists() or _has_saved(folder))


def stored_run(folder: pathlib.Path) -> Run | None:
    """The run that has saved something in `folder`, if any. Refuses a folder of other things."""
    if not is_run(folder):
        check_empty(folder)
        return None
    return read_run(folder / CONFIG_FILE) if _has_saved(folder) else None


def check_untrained(folder: pathlib.Path) -> None:
    """For a run without a checkpoint: refuses to start over on top of a trained model."""
    if (folder / MODEL_FILE).exists():  # It is first written after the first checkpoint.
        raise UserError(
            f"{folder} holds a trained model, and no checkpoint to resume from. Choose another "
            f"--workdir, with --config.init_from={folder} to go on from that model."
        )


class Claim:
    """Makes this job the folder's only writer, until `close`.

    A lock refuses a second job. A bucket has no locks, so there the later job takes over, and
    `check` stops the earlier one before it writes again.
    """

    def __init__(self, folder: pathlib.Path, run: Run, stored: Run | None) -> None:
        """`stored` is what this job found in the folder when it started."""
        self._folder, self._token = folder, uuid.uuid4().hex
        self._lock = None if is_remote(folder) else filelock.FileLock(folder / ".lock", timeout=0)
        try:
            if self._lock:
                self._lock.acquire()
        except filelock.Timeout:
            raise UserError(f"another job is training in {folder}. Nothing was changed.") from None
        if stored_run(folder) != stored:
            self.close()
            raise UserError(f"another job has just written to {folder}. Nothing was changed.")
        write_atomically(folder / ".owner", self._token)
        _write_run(folder / CONFIG_FILE, run)

    def check(self) -> None:
        if (self._folder / ".owner").read_text() != self._token:
            raise UserError(f"another job has taken over {self._folder}, so this one stops.")

    def close(self) -> None:
        if self._lock:
            self._lock.release()
