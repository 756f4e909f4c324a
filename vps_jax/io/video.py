"""Streams frames from a video file, a folder, a pipe, a URL or a camera."""

import contextlib
import math
import pathlib
from collections.abc import Generator, Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import UInt8

from vps_jax.errors import UserError, about
from vps_jax.io import frame_folders, video_source
from vps_jax.io.clock import Cut, Span, Timed, parse_time
from vps_jax.io.files import PathLike
from vps_jax.io.frame_folders import videos_in
from vps_jax.io.live import keep_up
from vps_jax.io.video_decoder import Decoder, Shot, stalled, stated_frames
from vps_jax.io.video_display import Display
from vps_jax.io.video_timeline import frame_rate, has_clock
from vps_jax.structures import DEFAULT_RATE

__all__ = ["Video", "read_video", "videos_in"]


class Video(Timed):
    """[H, W, 3] uint8 RGB frames as a player shows them, decoded as they are iterated."""

    def __init__(
        self,
        path: PathLike,
        start: float | str | None = None,
        end: float | str | None = None,
        stride: int = 1,
        bit_depth: int | None = None,
    ) -> None:
        self._span = Span(parse_time(start or 0), math.inf if end is None else parse_time(end))
        if self._span.end <= self._span.start:
            raise UserError(f"--end ({end}) must come after --start ({start or 0}).")
        if not isinstance(stride, int | np.integer) or stride < 1:
            raise UserError(f"--stride must be a whole number from 1 up, not {stride}.")
        if bit_depth not in (None, *range(8, 17)):
            raise UserError(f"--bit_depth must be from 8 to 16, not {bit_depth}.")
        self._source = video_source.find_source(path)
        self._stride, self._bit_depth = int(stride), bit_depth
        self._source_rate = Fraction(DEFAULT_RATE)
        self._held: InputContainer | None = None  # Where opening again would lose frames.
        self._is_spent = False

        self.path = self._source.path  # For a URL, its text without any password.
        self.name = self._source.name  # A safe stem for outputs.
        self.files: list[pathlib.Path] = []  # The selected pictures. Empty for a video.
        self.length: int | None = None  # The number of selected frames, where it is stated.
        self.is_live = False
        self.dropped = 0  # The frames of a live source that were read too late.
        self.start_time = self._span.start  # The first frame's, once it has been yielded.

        self._pictures = self._find_pictures()
        if self._pictures:
            self._select_pictures()
        else:
            with about(self.path):
                self._probe()
        self.rate = self._source_rate / self._stride
        self.can_repeat = not self.is_live and self._source.kind != "pipe"

    def timed(self) -> Iterator[tuple[UInt8[np.ndarray, "H W 3"], float]]:
        period = 1 / float(self.rate)
        if self.files:
            for pixels in frame_folders.read_pictures(self.files, self._pictures, self._bit_depth):
                yield pixels, period
            return
        display, last = Display(), None
        with about(self.path):
            for shot in self._live_shots() if self.is_live else self._shots():
                if last is None:
                    self.start_time, seconds = shot.time, period
                else:
                    seconds = (float if shot.scene == last.scene else Cut)(shot.time - last.time)
                last = shot
                try:
                    pixels = display.show(shot.frame, shot.aspect)
                except av.FFmpegError as error:
                    raise UserError(f"its frames can't be shown ({error.strerror}).") from None
                yield pixels, seconds

    def count_frames(self) -> int:
        """Of those selected, without decoding them."""
        if self.files:
            return len(self.files)
        with about(self.path):
            if not self.can_repeat:
                raise UserError("can be read only once, so its frames can't be counted first.")
            with self._decoder() as decoder:
                return math.ceil(decoder.count() / self._stride)

    def _find_pictures(self) -> list[pathlib.Path]:
        if self._source.kind != "file":
            return []
        path = pathlib.Path(self.path)
        if not path.is_dir():
            return [path] if frame_folders.is_still(path) else []
        if pictures := frame_folders.frame_files(path):
            return pictures
        if videos := frame_folders.video_files(path):
            raise UserError(f"{path} holds videos, not frames. Name one, such as {videos[0].name}.")
        raise UserError(f"{path}: no images in this folder.")

    def _select_pictures(self) -> None:
        numbers = self._span.numbers(len(self._pictures), DEFAULT_RATE)[:: self._stride]
        if not numbers:
            raise UserError(
                f"{self.path}: no frame lies between --start and --end: at {DEFAULT_RATE} frames "
                f"a second it ends at {len(self._pictures) / DEFAULT_RATE:.1f} s."
            )
        self.files = [self._pictures[number] for number in numbers]
        self.length, self.start_time = len(numbers), numbers[0] / DEFAULT_RATE
        frame_folders.check_rare_pictures(self.files)

    def _probe(self) -> None:
        with contextlib.ExitStack() as stack:
            container = stack.enter_context(self._source.open())
            stream = video_source.video_stream(container)
            self._source_rate = frame_rate(stream) or self._source_rate
            self.is_live = self._source.is_live(container)
            # Where the rate varies, the number of frames in a part can't be worked out.
            if self._span == Span() or stream.average_rate == stream.base_rate:
                numbers = self._span.numbers(stated_frames(stream), float(self._source_rate))
                self.length = len(numbers[:: self._stride]) or None
            is_served_once = self.is_live and self._source.kind == "http"
            if self._source.kind == "pipe" or (is_served_once and has_clock(stream)):
                self._held = container
                stack.pop_all()

    @contextlib.contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        if self._is_spent:
            raise UserError("can be read only once. Save it to a file first.")
        self._is_spent = not self.can_repeat
        held, self._held = self._held, None
        with held or self._source.open() as container:
            yield Decoder(container, self._source_rate, self._span, self.is_live, self.can_repeat)

    def _shots(self) -> Generator[Shot]:
        with self._decoder() as decoder:
            for number, shot in enumerate(decoder.shots()):
                if number % self._stride == 0:
                    yield shot

    def _live_shots(self) -> Iterator[Shot]:
        def count_drop() -> None:
            self.dropped += 1

        # Frames that are passed over take their time too.
        patience = video_source.STALL_SECONDS + self._span.start + 2 / float(self.rate)
        try:
            yield from keep_up(self._shots(), lambda shot: shot.time, count_drop, patience)
        except TimeoutError:
            raise stalled() from None


def read_video(
    path: PathLike,
    start: float | str | None = None,
    end: float | str | None = None,
    stride: int = 1,
    bit_depth: int | None = None,
) -> Video:
    """The frames of a video file, a folder of frames, a picture, `-`, a pipe, a URL or a camera.

    Takes every `stride`-th frame from `start` up to `end`, which are seconds or H:MM:SS.
    `bit_depth` says how many bits 16-bit pictures use; by default their values tell.
    """
    return Video(path, start, end, stride, bit_depth)
