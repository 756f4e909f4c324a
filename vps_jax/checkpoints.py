"""Orbax checkpoints. The step count alone gives the stage, the rate and the data position."""

import pathlib
from typing import Any

import jax
import orbax.checkpoint as ocp


def latest_step(workdir: pathlib.Path) -> int:
    """The step of the run's newest whole checkpoint, or 0."""
    folder = workdir.absolute() / "checkpoints"
    return max(ocp.utils.checkpoint_steps(folder), default=0) if folder.exists() else 0


class Checkpoints:
    """Saves in the background. A checkpoint appears only once it is whole."""

    def __init__(self, workdir: pathlib.Path, keep: int = 2) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(workdir.absolute() / "checkpoints", options=options)

    def save(self, step: int, **items: Any) -> None:
        saves = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        self._manager.save(step, args=ocp.args.Composite(**saves))

    def restore(self, name: str, like: Any, sharding: jax.sharding.Sharding) -> Any:
        """One item of the latest checkpoint, shaped as `like`."""
        target = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like
        )
        args = ocp.args.Composite(**{name: ocp.args.StandardRestore(target)})
        return self._manager.restore(None, args=args)[name]

    def close(self) -> None:
        self._manager.close()
