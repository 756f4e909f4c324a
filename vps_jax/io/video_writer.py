"""Writes MP4."""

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


class VideoWriter:
    """H.264 in MP4, at the first frame's size. An odd side gains one pixel, as players need."""

    def __init__(self, path: PathLike, rate: Fraction | float = DEFAULT_RATE) -> None:
        self._container = av.open(str(pathlib.Path(path).absolute()), "w", format="mp4")
        options = {"preset": "superfast", "crf": "20"}
        self._stream = self._container.add_stream(
            "libx264", Fraction(rate).limit_denominator(1001), options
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

    def close(self) -> None:
        if self._size is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
