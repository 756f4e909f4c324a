"""Writes MP4 that plays however its writer ends."""

import io
import pathlib
from fractions import Fraction

import av
import numpy as np
from jaxtyping import UInt8

from vps_jax.io.files import PathLike
from vps_jax.io.scaling import pad_image, resize_image
from vps_jax.structures import DEFAULT_RATE

_TICK = Fraction(1, 90_000)  # Seconds.
_BT601 = 6
# Each frame is a fragment. Closing adds an index, which makes an ordinary MP4 of them.
_MUXING = {"movflags": "hybrid_fragmented+frag_every_frame", "flush_packets": "1"}
_ENCODING = {"preset": "superfast", "crf": "20", "tune": "zerolatency"}  # It holds no frames back.


class _Batches:
    """The muxer's file. What it writes reaches the disk with `commit`, whole or not at all."""

    def __init__(self, path: pathlib.Path) -> None:
        self._path, self._position, self._size = path, 0, 0
        self._waiting: list[tuple[int, bytes]] = []
        self._has_failed = False
        path.write_bytes(b"")

    def write(self, content: bytes) -> int:
        self._waiting.append((self._position, bytes(content)))
        self._position += len(content)
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        end = max([self._size, *(start + len(content) for start, content in self._waiting)])
        self._position = offset + (0, self._position, end)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def commit(self) -> None:
        waiting, self._waiting = self._waiting, []
        if self._has_failed:
            return
        try:
            with self._path.open("r+b") as file:
                # The index must be there before the header that hides the fragments.
                for offset, content in sorted(waiting, key=lambda each: each[0] < self._size):
                    file.seek(offset)
                    file.write(content)
                size = file.seek(0, io.SEEK_END)
        except OSError as error:
            self._has_failed = True
            with self._path.open("r+b") as file:
                file.truncate(self._size)
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        self._size = size


class VideoWriter:
    """H.264 in MP4, at the first frame's size. An odd side gains one pixel, as players need.

    After a kill or a full disk, the file plays up to the frame before the last that was written.
    """

    def __init__(self, path: PathLike, rate: Fraction | float = DEFAULT_RATE) -> None:
        self._file = _Batches(pathlib.Path(path).absolute())
        self._container = av.open(self._file, "w", format="mp4", container_options=_MUXING)
        self._stream = self._container.add_stream(
            "libx264", Fraction(rate).limit_denominator(1001) or Fraction(1, 1001), _ENCODING
        )
        self._stream.cctx.time_base = _TICK
        self._stream.cctx.colorspace = _BT601  # As PyAV converts. Players would guess otherwise.
        self._size: tuple[int, int] | None = None
        self._period, self._time = 1 / float(rate), 0.0

    def write(self, picture: UInt8[np.ndarray, "H W 3"], seconds: float | None = None) -> None:
        """`seconds` is the time since the last picture, where the rate varies."""
        codec = self._stream.cctx
        if self._size is None:
            self._size = (picture.shape[0], picture.shape[1])
            codec.height, codec.width = (side + side % 2 for side in self._size)
        else:
            self._time += max(seconds or self._period, 2 * float(_TICK))
        canvas = (codec.height, codec.width)
        picture = pad_image(resize_image(picture, self._size), canvas)
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts, frame.time_base = round(self._time / _TICK), _TICK
        frame.duration = round(self._period / _TICK)
        self._container.mux(self._stream.encode(frame))
        self._file.commit()

    def close(self) -> None:
        if self._size is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
        self._file.commit()
