"""Keeps up with a source that doesn't wait, by dropping what its reader is too slow for."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Generator, Iterator

_DEPTH = 8  # Items that wait for the reader, so that jitter alone drops none.


def keep_up[T](
    items: Generator[T],
    seconds: Callable[[T], float],
    on_drop: Callable[[], None],
    patience: float,
) -> Iterator[T]:
    """Reads `items` on a thread, and drops the oldest when too many wait.

    `seconds` gives an item's time. One that arrives early, as most of a playlist's segment does,
    pushes none out before it is due. Raises TimeoutError after `patience` seconds with no item.
    """
    waiting: collections.deque[T] = collections.deque()
    changed, ended = threading.Condition(), threading.Event()
    errors: list[Exception] = []

    def pump() -> None:
        zero = None
        try:
            with contextlib.closing(items):
                for item in items:
                    zero = time.monotonic() - seconds(item) if zero is None else zero
                    with changed:
                        early = zero + seconds(item) - time.monotonic()
                        changed.wait_for(lambda: len(waiting) < _DEPTH or ended.is_set(), early)
                        if ended.is_set():
                            return
                        if len(waiting) == _DEPTH:
                            waiting.popleft()
                            on_drop()
                        waiting.append(item)
                        changed.notify_all()
        except Exception as error:
            errors.append(error)
        finally:
            end()

    def end() -> None:
        with changed:
            ended.set()
            changed.notify_all()

    thread = threading.Thread(target=pump, daemon=True)  # A dead camera blocks it for good.
    thread.start()
    try:
        while True:
            with changed:
                if not changed.wait_for(lambda: waiting or ended.is_set(), patience):
                    raise TimeoutError
                if not waiting:
                    break
                item = waiting.popleft()
                changed.notify_all()
            yield item
    finally:
        end()
        thread.join(1)
    if errors:
        raise errors[0]
