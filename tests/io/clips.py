"""Tiny videos whose frames show their own numbers, and the ffmpeg program as a judge."""

import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

SIZE = (32, 64)
OPEN_GOP = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1:log-level=none"


def numbered(number):
    """The number in binary as eight bars, over a texture that moves."""
    bits = np.unpackbits(np.uint8(number)).repeat(8)
    frame = np.roll(np.random.default_rng(0).integers(256, size=(*SIZE, 1)), number, 1)
    frame[:16] = 255 * bits[:, None].astype(int)
    return frame.repeat(3, -1).astype(np.uint8)


def numbers(frames):
    return [int(np.packbits(frame[8, 4::8, 1] > 127)[0]) for frame in frames]


def write_clip(path, shown=range(50), rate=25, codec="libx264", offset=0, prepare=None, **options):
    """With B-frames in open groups of 12. Its clock starts at `offset` seconds."""
    with av.open(str(path), "w", options=options) as container:
        key = {"libx264": "x264-params", "libx265": "x265-params"}.get(codec)
        settings = {key: OPEN_GOP} if key else {"g": "12", "bf": "2"} if "mpeg" in codec else {}
        stream = container.add_stream(codec, rate, settings)
        stream.cctx.height, stream.cctx.width = SIZE
        if prepare:
            prepare(stream)
        for index, number in enumerate(shown):
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame.pts, frame.time_base = offset * rate + index, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def ffmpeg(*arguments, content=None):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, input=content or b"", capture_output=True, check=True).stdout


def ffmpeg_frames(path, size=SIZE, *options):
    raw = ffmpeg("-i", path, *options, "-fps_mode", "passthrough", "-pix_fmt", "rgb24",
                 "-f", "rawvideo", "-")  # fmt: skip
    return np.frombuffer(raw, np.uint8).reshape(-1, *size, 3)


def ffmpeg_gaps(path):
    """The seconds between the frames that it shows."""
    lines = ffmpeg("-i", path, "-fps_mode", "passthrough", "-f", "framecrc", "-").decode()
    tick = Fraction(lines.split("#tb 0: ")[1].split()[0])
    stamps = [int(line.split(",")[2]) for line in lines.splitlines() if line[0] != "#"]
    return np.diff(stamps) * float(tick)


def difference(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.abs(np.asarray(ours, int) - theirs).mean()
