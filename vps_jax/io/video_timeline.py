"""One unbroken clock for a stream, whatever its container's timestamps do."""

import bisect
import collections
import math
import sys
from collections.abc import Iterable, Iterator
from fractions import Fraction
from time import monotonic

import av
from av.format import Flags

_JUMP = 10  # Seconds. Where clocks may jump, FFmpeg too takes a longer gap for one.


def frame_rate(stream: av.VideoStream) -> Fraction | None:
    rates = [stream.average_rate, stream.guessed_rate]
    container = stream.container.format
    # The average is a default for a bare stream, and in AVI it counts empty frames.
    if container.flags & Flags.no_timestamps.value or container.name == "avi":
        rates.reverse()
    return next((Fraction(rate.numerator, rate.denominator) for rate in rates if rate), None)


def has_clock(stream: av.VideoStream) -> bool:
    """False for a run of JPEGs, as web cameras serve, which has neither times nor a rate."""
    return stream.container.format.name not in ("mpjpeg", "mjpeg", "jpeg_pipe")


class Timeline:
    """Times packets and frames in seconds from the start of the source."""

    def __init__(self, stream: av.VideoStream, rate: Fraction, is_live: bool = False) -> None:
        container = stream.container
        assert isinstance(container, av.container.InputContainer)
        self.period = 1 / float(rate)
        self.tick = float(stream.time_base or 1 / rate)
        self.origin = (container.start_time or 0) / av.time_base
        if abs((exact := (stream.start_time or 0) * self.tick) - self.origin) <= 1 / av.time_base:
            self.origin = exact
        self._is_bare = bool(container.format.flags & Flags.no_timestamps.value)
        self._may_jump = is_live or bool(container.format.flags & Flags.ts_discont.value)
        # With these, a packet's time can be told only by reading all the packets before it.
        self.can_seek = has_clock(stream) and not (self._is_bare or self._may_jump)
        # These know only the order of decoding, so each frame takes the oldest unused time.
        self.by_order = self._is_bare or (
            container.format.name == "avi" and stream.cctx.has_b_frames
        )
        self._by_arrival = is_live and not has_clock(stream)
        if self._by_arrival:
            self.tick, self.origin = 1e-6, 0.0
        self._codec = stream.cctx
        self._unused: collections.deque[float] = collections.deque()
        self._joins: list[float] = []  # The last time before each jump.
        self._last = -self.period

    def mend(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Rewrites timestamps so that they run on through a jump."""
        step = max(1, round(self.period / self.tick))
        shift, last, latest, began = 0, None, -sys.maxsize, 0.0
        for number, packet in enumerate(packet for packet in packets if packet.size):
            if self._by_arrival:
                began = began or monotonic()
                packet.pts = packet.dts = round((monotonic() - began) / self.tick)
            elif self._is_bare:
                packet.dts = round((self.origin + number * self.period) / self.tick)
            if self.by_order or packet.pts is None:
                packet.pts = packet.dts
            if packet.pts is not None:
                if packet.dts is not None:  # Unlike times of showing, these only go forward.
                    if last is not None and self._is_jump(packet.dts - last):
                        shift = latest + step - packet.pts
                        self._joins.append(self._seconds(latest))
                    last = packet.dts
                    packet.dts += shift
                packet.pts += shift
                latest = max(latest, packet.pts)
            yield packet

    def packet_time(self, packet: av.Packet) -> float:
        return -math.inf if packet.pts is None else self._seconds(packet.pts)

    def send(self, packet: av.Packet) -> None:
        """Notes a mended packet that goes to the decoder."""
        if self.by_order:
            self._unused.append(self.packet_time(packet))
            while len(self._unused) > self._codec.reorder_depth + 1:  # One gave no frame.
                self._unused.popleft()

    def frame_time(self, frame: av.VideoFrame) -> float:
        """For each frame in turn. A time that is missing or out of order is made up."""
        time = -math.inf
        if self._unused:
            time = self._unused.popleft()
        elif frame.pts is not None and not self.by_order:
            time = self._seconds(frame.pts)
        self._last = time if time > self._last else self._last + self.period
        return self._last

    def scene(self, time: float) -> int:
        """How many jumps come before this time."""
        return bisect.bisect_left(self._joins, time)

    def _seconds(self, stamp: int) -> float:
        return stamp * self.tick - self.origin

    def _is_jump(self, ticks: int) -> bool:
        seconds = ticks * self.tick
        return seconds < -1 or (self._may_jump and seconds > max(_JUMP, 4 * self.period))
