"""Ordered, bounded use of threads. Decoding, resizing and XLA all release the GIL."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np


def thread_map[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int = 0
) -> Iterator[R]:
    """`map` on `threads` threads, one a core by default, a few items ahead of the consumer."""
    threads = threads or min(os.cpu_count() or 1, 32)
    # glibc hands frame-sized blocks back to the system, to be faulted in again for the next
    # frame, until it has once seen a larger block freed.
    np.empty(30 << 20, np.uint8)
    pending: collections.deque[Future[R]] = collections.deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead[T](items: Iterable[T], depth: int = 2) -> Iterator[T]:
    """Advances `items` on another thread. An error arrives in its place in the order."""
    iterator, end = iter(items), object()
    with ThreadPoolExecutor(1) as pool:
        pending = collections.deque(pool.submit(next, iterator, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, iterator, end))
            yield item  # type: ignore[misc]
