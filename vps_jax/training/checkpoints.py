"""Orbax checkpoints: saved in the background, and checked when they are read."""

import contextlib
import json
import pathlib
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath

from vps_jax.errors import UserError
from vps_jax.io.files import is_remote
from vps_jax.runtime import hosts

type Arrays = dict[str, dict[str, jax.Array]]
type Shardings = Callable[[Any], Any]  # From a tree of shapes to a tree of shardings.

# TensorStore's words for a failure that says nothing about the files.
_PASSING = re.compile(
    "UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|PERMISSION_DENIED|UNAUTHENTICATED|ABORTED"
    "|Input/output error|Stale file handle"
)


class Checkpoint(NamedTuple):
    position: dict[str, Any]  # Where in the run it was saved, with `step`.
    arrays: Arrays


def _folder(workdir: pathlib.Path) -> pathlib.Path:
    return (workdir if is_remote(workdir) else pathlib.Path(workdir).absolute()) / "checkpoints"


def saved_steps(workdir: pathlib.Path) -> list[int]:
    """Of the checkpoints that were finished, oldest first."""
    folder = _folder(workdir)
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


@jax.jit
def _checksum(array: jax.Array) -> jax.Array:
    """The sum of its 32-bit words, each hashed with its place. Sharding doesn't change it."""
    places = jnp.arange(array.size, dtype=jnp.uint32).reshape(array.shape)
    words = array.view(jnp.uint32) ^ places * jnp.uint32(0x9E3779B9)
    words = (words ^ words >> 16) * jnp.uint32(0x85EBCA6B)
    return (words ^ words >> 13).sum(dtype=jnp.uint32)


def _checksums(arrays: Arrays) -> dict[str, dict[str, int]]:
    """One at a time: arrays have few shapes, and one program for all would compile for long."""
    return jax.tree.map(lambda array: int(_checksum(array)), arrays)


@jax.jit
def _word_sum(array: jax.Array) -> jax.Array:
    return array.view(jnp.uint32).sum(dtype=jnp.uint32)


def _format_1_checksum(arrays: Arrays) -> int:
    return sum(int(_word_sum(array)) for array in jax.tree.leaves(arrays)) % 2**32


def _load(folder: pathlib.Path, shardings: Shardings) -> Checkpoint | None:
    """This process's shards, unchecked. None if the files make no sense."""
    handler, path = ocp.PyTreeCheckpointHandler(), epath.Path(folder) / "arrays"
    try:
        position = json.loads((folder / "position" / "metadata").read_text())
        placed = shardings(handler.metadata(path).tree)
        wanted = jax.tree.map(lambda sharding: ocp.ArrayRestoreArgs(sharding=sharding), placed)
        arrays = handler.restore(path, args=ocp.args.PyTreeRestore(restore_args=wanted))
        return Checkpoint(position, arrays)
    except Exception as error:  # Orbax and TensorStore report damage under many types.
        _hush_abandoned_reads()
        cause: BaseException | None = error
        while cause:
            is_system_error = isinstance(cause, OSError | MemoryError)
            if _PASSING.search(str(cause)) or (
                is_system_error and not isinstance(cause, FileNotFoundError)
            ):
                raise _unreadable(folder, cause) from None
            cause = cause.__cause__
        return None


def _hush_abandoned_reads() -> None:
    """When one read fails, Orbax closes its event loop, and each other read prints a traceback."""
    report = sys.unraisablehook

    def hook(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":
            report(event)

    sys.unraisablehook = hook


def _unreadable(folder: pathlib.Path, error: BaseException) -> UserError:
    cause = str(error).partition(" [source")[0] or type(error).__name__
    return UserError(
        f"couldn't read {folder}: {cause}. Nothing was changed, and the same command tries again. "
        "If the fault stays, move that folder away to resume from the checkpoint before it."
    )


def _read_every_file(folder: pathlib.Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            _read_every_file(path)
        else:
            path.read_bytes()


def _read_checked(folder: pathlib.Path, shardings: Shardings) -> Checkpoint | None:
    checkpoint = _load(folder, shardings)
    if not all(hosts.gather(checkpoint is not None)) or checkpoint is None:
        return None
    position, arrays = checkpoint
    if "checksum" in position:
        intact = position["checksum"] == _format_1_checksum(arrays)
    else:
        intact = position.get("checksums") == _checksums(arrays)
    return checkpoint if intact and str(position.get("step")) == folder.name else None


def _read(folder: pathlib.Path, shardings: Shardings) -> Checkpoint | None:
    """None if it is proven damaged: it fails twice, though each of its files can be read.

    One failure proves nothing, as Orbax reports a file that it can't reach as missing.
    """
    if checkpoint := _read_checked(folder, shardings):
        return checkpoint
    try:
        if hosts.is_lead():
            _read_every_file(folder)
    except OSError as error:
        raise _unreadable(folder, error) from None
    return _read_checked(folder, shardings)


def restore(workdir: pathlib.Path, shardings: Shardings) -> Checkpoint | None:
    """The newest whole checkpoint. Damaged newer ones are moved aside.

    Every process calls it, and reads only the shards that `shardings` puts on its own devices.
    """
    folder, damaged = _folder(workdir), list[int]()
    steps = hosts.gather(saved_steps(workdir))
    if any(seen != steps[0] for seen in steps):
        raise UserError(f"the hosts see different files in {workdir}. They must share it.")
    for step in reversed(steps[0]):
        if checkpoint := _read(folder / str(step), shardings):
            break
        damaged.append(step)
    else:
        if damaged:
            raise UserError(
                f"no checkpoint in {folder} can be read. To go on from the run's model, choose "
                f"another --workdir and add --config.init_from={workdir}."
            )
        return None
    with hosts.lead_first():
        for step in damaged if hosts.is_lead() else ():
            aside = folder.parent / f"damaged-{step}-{uuid.uuid4().hex[:6]}"
            (folder / str(step)).rename(aside)
            print(f"The checkpoint of step {step} is damaged, and was moved to {aside}.")
    return checkpoint


class Checkpoints:
    """A checkpoint appears only once it is whole, and only then does the oldest go."""

    def __init__(self, workdir: pathlib.Path, keep: int) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(_folder(workdir), options=options)

    def save(self, position: dict[str, Any], arrays: Arrays) -> None:
        position = position | {"checksums": _checksums(arrays)}
        items = {"position": ocp.args.JsonSave(position), "arrays": ocp.args.PyTreeSave(arrays)}
        with self._writing():
            self._manager.save(position["step"], args=ocp.args.Composite(**items), force=True)

    def wait(self) -> None:
        with self._writing():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = str(error).partition(" [")[0]
            raise UserError(
                f"couldn't save in {self._manager.directory}: {cause}. Earlier checkpoints are "
                "kept. Is the disk full? The same command resumes."
            ) from None
