"""Lets a command close its files when it is told to stop, or its terminal closes."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt. One that is ignored, as by nohup, stays so."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    earlier = {x: signal.getsignal(x) for x in numbers if signal.getsignal(x) != signal.SIG_IGN}
    for number in earlier:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
