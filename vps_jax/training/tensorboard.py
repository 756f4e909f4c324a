"""TensorBoard's event files, written so that no failure or delay reaches the training loop."""

import collections
import contextlib
import itertools
import pathlib
import threading
import time
from typing import Any

import numpy as np
from tensorboardX import event_file_writer, record_writer, summary
from tensorboardX.proto.event_pb2 import Event, SessionLog

from vps_jax.runtime.progress import notify

_FLUSH_SECONDS = 10.0  # A bucket takes the whole file again at each flush.
_CLOSE_SECONDS = 30.0  # A write that hangs for longer is left behind.
_MAX_WAITING = 20_000  # Events. Past that, the oldest are dropped.


class TensorBoard:
    """Writes on a thread of its own. After a failure, it tries again in a new file.

    tensorboardX's SummaryWriter won't do: one failure ends its thread, and then its queue blocks.
    """

    def __init__(self, folder: pathlib.Path, first_step: int) -> None:
        self._folder = str(folder)
        self._waiting: collections.deque[Any] = collections.deque(maxlen=_MAX_WAITING)
        # This hides what an earlier job logged after its last checkpoint.
        self._add(first_step, session_log=SessionLog(status=SessionLog.START))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def scalar(self, name: str, step: int, value: float) -> None:
        self._add(step, summary=summary.scalar(name, value))

    def picture(self, name: str, step: int, pixels: np.ndarray) -> None:
        self._add(step, summary=summary.image(name, pixels, dataformats="HWC"))

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_SECONDS)

    def _add(self, step: int, **content: Any) -> None:
        self._waiting.append(Event(wall_time=time.time(), step=step, **content))

    def _keep_writing(self) -> None:
        file, numbers, failing, closing = None, itertools.count(), False, False
        events: collections.deque[Any] = collections.deque(maxlen=_MAX_WAITING)
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            events.extend(self._waiting.popleft() for _ in range(len(self._waiting)))
            try:
                if file is None:
                    record_writer.directory_check(self._folder)
                    prefix = f"{self._folder}/events"
                    file = event_file_writer.EventsWriter(prefix, f".{next(numbers):06}")
                for event in events:
                    file.write_event(event)
                if closing:
                    file.close()
                elif events:
                    file.flush()
                events.clear()
                failing = False
            except Exception as error:  # A bucket's client has error types of its own.
                if not failing:
                    notify(f"\nCan't write to {self._folder} for now: {error}")
                if file:
                    with contextlib.suppress(Exception):
                        file.close()
                file, failing = None, True
