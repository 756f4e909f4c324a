"""Streams frames from a video file or a folder."""

import contextlib
import math
import pathlib
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from jaxtyping import UInt8

from vps_jax.errors import UserError, about
from vps_jax.io.clock import Timed, with_seconds
from vps_jax.io.files import File, PathLike, is_stray, local_path, natural_key
from vps_jax.io.images import IMAGE_SUFFIX, check_frame_size, decode_image
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import DEFAULT_RATE


class Video(Timed):
    """[H, W, 3] uint8 RGB frames, upright, decoded as they are iterated."""

    def __init__(self, path: PathLike) -> None:
        self.path = local_path(path)
        self.rate = Fraction(DEFAULT_RATE)
        self.files: list[pathlib.Path] = []  # Empty for a video file.
        self.length: int | None = None  # The number of frames, where it is stated.
        if not self.path.exists():
            raise UserError(f"{self.path}: no such video or folder.")
        if self.path.is_dir() or _is_image(self.path):
            files = filter(_is_image, self.path.iterdir()) if self.path.is_dir() else [self.path]
            self.files = sorted(files, key=lambda file: natural_key(file.name))
            self.length = len(self.files)
            if not self.files:
                raise UserError(f"{self.path}: no images in this folder.")
        else:
            with about(self.path), self._open() as stream:
                if rate := stream.average_rate or stream.guessed_rate:
                    self.rate = Fraction(rate.numerator, rate.denominator)
                self.length = stream.frames or None

    def timed(self) -> Iterator[tuple[UInt8[np.ndarray, "H W 3"], float]]:
        if self.files:
            images = thread_map(lambda path: File.at(path).decode(decode_image), self.files)
            yield from with_seconds(images, None)
        else:
            with about(self.path), self._open() as stream:
                yield from _decode(stream, self.rate)

    def count_frames(self) -> int:
        """Of a video file, without decoding it."""
        with about(self.path), self._open() as stream:
            try:
                packets = cast(av.container.InputContainer, stream.container).demux(stream)
                return sum(bool(packet.size) and not packet.is_discard for packet in packets)
            except av.FFmpegError as error:
                raise UserError(f"damaged ({error.strerror}).") from None

    @contextlib.contextmanager
    def _open(self) -> Iterator[av.VideoStream]:
        try:
            container = av.open(str(self.path.absolute()), "r")
        except av.FFmpegError as error:
            raise UserError(f"not a readable video ({error.strerror}). Is it whole?") from None
        with container:
            # The first may be cover art. And FFmpeg would draw a text file as a terminal's screen.
            stream = container.streams.best("video")
            if (
                not isinstance(stream, av.VideoStream)
                or not stream.cctx
                or container.format.name == "tty"
            ):
                raise UserError("holds no video that can be decoded.")
            yield stream


def read_video(path: PathLike) -> Video:
    """The frames of a video file, or of a folder of images in numeric order."""
    return Video(path)


def _is_image(path: pathlib.Path) -> bool:
    return bool(re.fullmatch(IMAGE_SUFFIX, path.suffix.lower())) and not is_stray(path.name)


def _decode(
    stream: av.VideoStream, rate: Fraction
) -> Iterator[tuple[UInt8[np.ndarray, "H W 3"], float]]:
    check_frame_size(stream.cctx.height, stream.cctx.width)
    # Otherwise the decoder hides damage by repeating or smearing parts of other frames.
    stream.cctx.options = {"err_detect": "explode"}
    count, last, end = 0, math.inf, 0.0
    try:
        for frame in cast(av.container.InputContainer, stream.container).decode(stream):
            if frame.is_corrupt:
                raise ValueError("a corrupt frame")
            pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            time = frame.time or 0.0  # A bare stream has no times, and a joined one starts again.
            yield np.ascontiguousarray(pixels), time - last if time > last else 1 / float(rate)
            count, last = count + 1, time
            end = time + (frame.duration * float(frame.time_base or 0) or 1 / rate)
    except (av.FFmpegError, ValueError) as error:
        raise UserError(
            f"damaged at frame {count} ({getattr(error, 'strerror', error)})."
        ) from None
    if not count:
        raise UserError("holds no frames.")
    stated = _stated_seconds(stream)
    # A trimmed file may list frames that it doesn't show, and a last frame may be held.
    if count != stream.frames and end + 2 / rate < stated:
        raise UserError(f"cut short: it ends at {end:.1f} s of {stated:.1f} s.")


def _stated_seconds(stream: av.VideoStream) -> float:
    """The length that the file's header gives, or 0. Matroska keeps it in a tag."""
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    return (stream.duration or 0) * float(stream.time_base or 0) if stream.frames else 0
