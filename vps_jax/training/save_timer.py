"""Says when a checkpoint is due by the clock, at the same step on every host."""

import time

from vps_jax.runtime import hosts

_LOOKS = 20  # At the clock, in each interval.


class SaveTimer:
    """Hosts must agree, which costs a round trip. So it looks at the clock only now and then."""

    def __init__(self, minutes: float) -> None:
        self._interval = 60 * minutes
        self._saved = self._looked = time.monotonic()
        self._steps_between_looks = self._steps_to_go = 1

    def restart(self) -> None:
        """After a checkpoint. The steps to come may be another stage's, and much slower."""
        self._saved = time.monotonic()
        self._steps_between_looks = self._steps_to_go = 1

    def is_due(self) -> bool:
        """Every host calls it after every step."""
        self._steps_to_go -= 1
        if self._steps_to_go > 0:
            return False
        now = time.monotonic()
        since_save, since_look = hosts.gather((now - self._saved, now - self._looked))[0]
        steps = self._steps_between_looks
        fitting = int(steps * self._interval / _LOOKS / max(since_look, 1e-6))
        self._steps_between_looks = self._steps_to_go = max(1, min(fitting, 2 * steps))
        self._looked = now
        return since_save >= self._interval
