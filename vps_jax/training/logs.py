"""What a run logs: means over recent steps, for TensorBoard and history.jsonl."""

import json
import pathlib
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from absl import logging

from vps_jax.errors import UserError
from vps_jax.io.files import write_atomically
from vps_jax.runtime import hosts
from vps_jax.runtime.progress import notify
from vps_jax.training.tensorboard import TensorBoard

_MAX_SKIPPED_IN_A_ROW = 20


class Meter:
    """Follows a stage's steps: their losses, their speed, and the wait for input."""

    def __init__(self, frames_a_step: int) -> None:
        self._frames_a_step = frames_a_step
        self._skipped_in_a_row = 0
        self.restart()

    def restart(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._since, self._waited = time.monotonic(), 0.0

    def timed[T](self, batches: Iterable[T]) -> Iterator[T]:
        asked = time.monotonic()
        for batch in batches:
            self._waited += time.monotonic() - asked
            yield batch
            asked = time.monotonic()

    def add(self, terms: dict[str, Any]) -> None:
        """Waits for the step before, so as to stay one step ahead of the device and no more."""
        self._settle()
        self._steps.append(terms)

    def _settle(self) -> None:
        if self._steps and isinstance(self._steps[-1]["skipped"], jax.Array):
            terms = self._steps[-1] = jax.device_get(self._steps[-1])
            self._skipped_in_a_row = (self._skipped_in_a_row + 1) * bool(terms["skipped"])
            if self._skipped_in_a_row == _MAX_SKIPPED_IN_A_ROW:
                raise UserError(
                    f"{_MAX_SKIPPED_IN_A_ROW} steps in a row had no finite loss."
                    " The last checkpoint is kept. Try a lower learning rate."
                )

    def summary(self) -> dict[str, float]:
        """Since `restart`: means over the steps that counted, and the number that were skipped."""
        self._settle()
        good = [terms for terms in self._steps if not terms["skipped"]]
        means = {key: float(np.mean([terms[key] for terms in good])) for key in (good or [{}])[0]}
        seconds = time.monotonic() - self._since
        return means | {
            "skipped": len(self._steps) - len(good),
            "frames_per_second": len(self._steps) * self._frames_a_step / seconds,
            "input_wait": self._waited / seconds,
        }


def _read_history(path: pathlib.Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            entry = json.loads(line)
            yield entry | {"step": int(entry["step"])}
        except KeyError, TypeError, ValueError:
            notify(f"Line {number} of {path} is damaged, and is left out.")


class Log:
    """Every process keeps the history, and the lead writes it."""

    def __init__(self, folder: pathlib.Path, resumed_step: int) -> None:
        self._path = folder / "history.jsonl"
        # What was logged after the checkpoint is about to be done again.
        self.history = [
            entry for entry in _read_history(self._path) if entry["step"] <= resumed_step
        ]
        self._board = None
        if hosts.is_lead():
            self._board = TensorBoard(folder / "tensorboard", first_step=resumed_step + 1)

    def scalars(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        self.history.append({"stage": stage, "step": step, **values})
        logging.info("%s, step %d: %s", stage, step, values)
        if self._board:
            for name, value in values.items():
                self._board.scalar(name, step, value)

    def pictures(self, step: int, pictures: Mapping[str, np.ndarray]) -> None:
        if self._board:
            for number, picture in enumerate(pictures.values()):
                self._board.picture(f"frame_truth_prediction/{number}", step, picture)

    def save(self) -> None:
        """Writes the whole history, so a later call makes up for one that failed."""
        try:
            write_atomically(self._path, "".join(f"{json.dumps(x)}\n" for x in self.history))
        except Exception as error:  # A bucket's client has error types of its own.
            notify(f"\nCan't write {self._path} for now: {error}")

    def close(self) -> None:
        if self._board:
            self._board.close()
