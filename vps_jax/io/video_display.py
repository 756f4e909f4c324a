"""Turns a decoded frame into the picture that a player shows, with FFmpeg's filters."""

import math
from fractions import Fraction

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorTrc
from jaxtyping import UInt8

from vps_jax.io.images import check_frame_size

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG.
_TO_BT709 = "out_transfer=bt709:out_primaries=bt709"

type _Filters = list[tuple[str, str | None]]


class Display:
    """Keeps its filters from frame to frame, since a table of colours is slow to make."""

    def __init__(self) -> None:
        self._made_for: object = None
        self._graph = Graph()

    def show(self, frame: av.VideoFrame, aspect: Fraction) -> UInt8[np.ndarray, "H W 3"]:
        """`aspect` is the width of a stored pixel over its height."""
        width = max(1, round(frame.width * aspect))
        check_frame_size(frame.height, width)
        turns, is_hdr = _turns(frame), frame.color_trc in _HDR
        if turns or is_hdr or width != frame.width:
            source = (
                f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
                f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
            )
            scale = f"{width}:{frame.height}" + (f":{_TO_BT709}" if is_hdr else "")
            filters: _Filters = [("buffer", source), ("scale", scale), ("format", "rgb24"), *turns]
            frame = self._filter(frame, [*filters, ("buffersink", None)])
        return np.ascontiguousarray(frame.to_ndarray(format="rgb24"))

    def _filter(self, frame: av.VideoFrame, filters: _Filters) -> av.VideoFrame:
        if filters != self._made_for:
            self._made_for, self._graph = filters, Graph()
            self._graph.link_nodes(*(self._graph.add(*each) for each in filters)).configure()
        self._graph.vpush(frame)
        return self._graph.vpull()


def _turns(frame: av.VideoFrame) -> _Filters:
    """The filters for its display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    degrees = round(math.degrees(math.atan2(b, a)))
    if degrees % 90:
        return [("rotate", f"{degrees}*PI/180")]
    filters: _Filters = []
    if degrees % 180:
        filters, a, d = [("transpose", "cclock_flip")], c, b
    return filters + [(name, None) for name, sign in (("hflip", a), ("vflip", d)) if sign < 0]
