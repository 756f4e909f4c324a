"""Orbax checkpoints: saved in the background, and checked when they are read."""

import contextlib
import json
import pathlib
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from vps_jax import hosts
from vps_jax.errors import UserError
from vps_jax.io.files import is_remote


class Checkpoint(NamedTuple):
    position: dict[str, Any]  # Where in the run it was saved, with `step`.
    arrays: dict[str, dict[str, np.ndarray]]  # Whole, whatever devices saved them.


def _folder(workdir: pathlib.Path) -> pathlib.Path:
    return (workdir if is_remote(workdir) else pathlib.Path(workdir).absolute()) / "checkpoints"


def saved_steps(workdir: pathlib.Path) -> list[int]:
    """Of the checkpoints that were finished, oldest first."""
    folder = _folder(workdir)
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


def _checksum(arrays: Any, xp: Any = np) -> Any:
    """The sum of all 32-bit words, which doesn't depend on how they are split."""
    sums = [x.view(xp.uint32).sum(dtype=xp.uint32) for x in jax.tree.leaves(arrays)]
    return xp.stack(sums).sum(dtype=xp.uint32)


_device_checksum = jax.jit(lambda arrays: _checksum(arrays, jnp))


def _read(folder: Any) -> Checkpoint | None:
    """None if it is damaged."""
    handler, path = ocp.PyTreeCheckpointHandler(), epath.Path(folder) / "arrays"
    try:
        position = json.loads((folder / "position" / "metadata").read_text())
        as_numpy = ocp.RestoreArgs(restore_type=np.ndarray)
        wanted = jax.tree.map(lambda _: as_numpy, handler.metadata(path).tree)
        arrays = handler.restore(path, args=ocp.args.PyTreeRestore(restore_args=wanted))
        whole = position["checksum"] == _checksum(arrays) and str(position["step"]) == folder.name
    except (MemoryError, PermissionError, ConnectionError, TimeoutError):
        raise
    except Exception:  # Orbax and TensorStore report damage under many types, plain ones too.
        return None
    return Checkpoint(position, arrays) if whole else None


def restore(workdir: pathlib.Path) -> Checkpoint | None:
    """The newest whole checkpoint. Damaged newer ones are moved aside. Every process calls it."""
    folder, damaged = _folder(workdir), list[int]()
    steps = hosts.gather(saved_steps(workdir))
    if any(seen != steps[0] for seen in steps):
        raise UserError(f"the hosts see different files in {workdir}. They must share it.")
    for step in reversed(steps[0]):
        checkpoint = _read(folder / str(step))
        if all(hosts.gather(checkpoint is not None)):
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

    def save(self, position: dict[str, Any], arrays: dict[str, dict[str, jax.Array]]) -> None:
        position = position | {"checksum": int(_device_checksum(arrays))}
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
