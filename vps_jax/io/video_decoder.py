"""Decodes a span of a stream, and finds damage."""

import itertools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer

from vps_jax.errors import UserError
from vps_jax.io import video_source
from vps_jax.io.clock import Span
from vps_jax.io.images import check_frame_size
from vps_jax.io.video_timeline import Timeline, frame_rate

_REORDERED = 16  # The most frames by which decoding can run ahead of showing.


class Shot(NamedTuple):
    frame: av.VideoFrame
    aspect: Fraction  # Of a pixel.
    time: float  # Seconds from the start of the source.
    scene: int  # Goes up at each cut.


class Decoder:
    """One pass over a container. Damage is an error, except in a live source, which goes on."""

    def __init__(
        self, container: InputContainer, rate: Fraction, span: Span, is_live: bool, can_seek: bool
    ) -> None:
        self._container, self._span, self._is_live = container, span, is_live
        self._stream = video_source.video_stream(container)
        self._timeline = Timeline(self._stream, rate, is_live)
        self._is_seekable = can_seek
        self._count = 0  # Of the frames decoded.
        self._end = 0.0  # Of the packets read, in seconds.
        self._position: int | None = None  # Of the last packet, in bytes.

    def shots(self) -> Iterator[Shot]:
        codec, timeline, found = self._stream.cctx, self._timeline, False
        check_frame_size(codec.height, codec.width)
        try:
            for frame in self._frames():
                time = timeline.frame_time(frame)
                self._count += 1
                if self._span.is_late(time):
                    break
                if not self._span.is_early(time):
                    found, aspect = True, self._stream.sample_aspect_ratio or Fraction(1)
                    aspect = Fraction(aspect.numerator, aspect.denominator)
                    yield Shot(frame, aspect, time, timeline.scene(time))
            else:
                self._check_whole()
        except av.ExitError:
            raise stalled() from None
        except av.FFmpegError as error:
            raise self._damaged(error.strerror) from None
        if not found and self._span != Span():
            cause = f": it ends at {self._end:.1f} s" if self._end <= self._span.start else ""
            raise UserError(f"no frame lies between --start and --end{cause}.")
        if not found:
            raise UserError("holds no frames.")

    def count(self) -> int:
        """Of the frames in the span, without decoding."""
        count, first = 0, None
        try:
            for packet in self._packets():
                time = self._timeline.packet_time(packet)
                if first is None and packet.is_keyframe:
                    first = time
                if self._span.is_late(time - _REORDERED * self._timeline.period):
                    break
                outside = self._span.is_early(time) or self._span.is_late(time)
                count += first is not None and time >= first and not (outside or packet.is_discard)
        except av.FFmpegError as error:
            raise UserError(f"damaged ({error.strerror}).") from None
        return count

    def _frames(self) -> Iterator[av.VideoFrame]:
        codec = self._stream.cctx
        # Otherwise a decoder hides damage by repeating or smearing parts of other frames. That of
        # H.264 flags such frames, and would explode on a sound stream that starts in an open GOP.
        if not self._is_live and codec.name != "h264":
            codec.options = {"err_detect": "explode"}
        first = None  # The time of the first key frame. Earlier frames refer to what isn't there.
        for packet in itertools.chain(self._packets(), [None]):
            is_leading = False
            if packet is not None:
                time = self._timeline.packet_time(packet)
                first = time if first is None and packet.is_keyframe else first
                is_leading = first is None or time < first
                self._timeline.send(packet)
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                if is_leading or self._is_live:
                    continue
                raise
            for frame in frames:
                if (frame.is_corrupt or frame.decode_error_flags) and not self._is_live:
                    raise self._damaged("a corrupt frame")
                yield frame

    def _packets(self) -> Iterator[av.Packet]:
        if not self._span.start:
            return self._demux()
        can_seek = self._is_seekable and self._timeline.can_seek
        return self._skim(self._seek() if can_seek else self._demux())

    def _demux(self) -> Iterator[av.Packet]:
        timeline = self._timeline
        for packet in timeline.mend(self._container.demux(self._stream)):
            lasts = (packet.duration or 0) * timeline.tick or timeline.period
            self._end = max(self._end, timeline.packet_time(packet) + lasts)
            self._position = packet.pos
            yield packet

    def _seek(self) -> Iterator[av.Packet]:
        """From a key frame before the span. A container may land late, so this checks."""
        timeline, margin = self._timeline, 0.0
        while True:
            target = max(0.0, self._span.start - margin)
            try:
                stamp = math.floor((timeline.origin + target) / timeline.tick)
                self._container.seek(stamp, stream=self._stream)
            except av.FFmpegError:
                return self._demux()
            packets = self._demux()
            key = next((packet for packet in packets if packet.is_keyframe), None)
            if not target or (key is not None and self._is_entry(key)):
                return itertools.chain([] if key is None else [key], packets)
            margin = 2 * margin + 1

    def _skim(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Passes over whole groups of pictures before the span, without decoding them."""
        group: list[av.Packet] = []
        for packet in packets:
            if packet.is_keyframe and self._is_entry(packet):
                group.clear()
            group.append(packet)
            if not self._span.is_early(self._timeline.packet_time(packet)):
                break
        yield from group
        yield from packets

    def _is_entry(self, key: av.Packet) -> bool:
        """Whether decoding from this key frame gives every frame of the span."""
        doubt = _REORDERED * self._timeline.period if self._timeline.by_order else 0
        return self._timeline.packet_time(key) + doubt <= self._span.start

    def _check_whole(self) -> None:
        stream, end = self._stream, self._end + self._timeline.origin
        stated, index = _stated_seconds(stream), stream.index_entries
        # A trimmed file may list frames that it doesn't show, and a last frame may be held.
        if stream.frames and (
            self._count == stream.frames
            or (len(index) == stream.frames and index[len(index) - 1].pos == self._position)
        ):
            return
        if not self._is_live and end + 2 * self._timeline.period < stated:
            raise UserError(f"cut short: it ends at {end:.1f} s of {stated:.1f} s.")

    def _damaged(self, cause: str | None) -> UserError:
        if self._is_live:
            return UserError(f"the stream broke off ({cause}).")
        if not (self._count or self._is_seekable) and "mp4" in self._container.format.name:
            return UserError(f"this MP4 can't be read in one pass. {video_source.PIPE_CURE}")
        place = f"about {self._end:.1f} s" if self._span.start else f"frame {self._count}"
        return UserError(f"damaged at {place} ({cause}).")


def stalled() -> UserError:
    return UserError(f"stalled: no frame came for {video_source.STALL_SECONDS:g} s.")


def stated_frames(stream: av.VideoStream) -> int:
    """The number of frames that the header gives, less those that an edit hides; or 0."""
    container = stream.container.format.name
    if stream.frames and "mp4" in container:
        return sum(not entry.is_discard for entry in stream.index_entries)
    if container == "avi":  # It counts ticks, and a frame may last several.
        return round(stream.frames * float(stream.time_base or 0) * (frame_rate(stream) or 0))
    return stream.frames


def _stated_seconds(stream: av.VideoStream) -> float:
    """The length that the file's header gives, or 0. Matroska keeps it in a tag."""
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    return (stream.duration or 0) * float(stream.time_base or 0) if stream.frames else 0
