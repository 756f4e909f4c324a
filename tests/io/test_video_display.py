import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.io.clips import SIZE, difference, ffmpeg, ffmpeg_frames, numbered, write_clip
from vps_jax import UserError, read_video

MATRICES = {
    (1, 0, 0, 1): lambda x: x,
    (-1, 0, 0, 1): np.fliplr,
    (1, 0, 0, -1): np.flipud,
    (-1, 0, 0, -1): lambda x: np.rot90(x, 2),
    (0, 1, -1, 0): lambda x: np.rot90(x, -1),
    (0, -1, 1, 0): np.rot90,
    (0, 1, 1, 0): lambda x: x.swapaxes(0, 1),
    (0, -1, -1, 0): lambda x: np.rot90(x, 2).swapaxes(0, 1),
}


def set_matrix(path, a, b, c, d):
    content = bytearray(path.read_bytes())
    values = [round(x * 65536) for x in (a, b, 0, c, d)]
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *values)
    path.write_bytes(content)


def write_anamorphic(path, aspect):
    return write_clip(path, [5], prepare=lambda x: setattr(x.cctx, "sample_aspect_ratio", aspect))


@pytest.mark.parametrize("matrix", MATRICES, ids=str)
def test_display_matrices(matrix, tmp_path):
    (stored,) = read_video(path := write_clip(tmp_path / "a.mp4", [5]))
    set_matrix(path, *matrix)
    (shown,) = read_video(path)
    assert difference(shown, MATRICES[matrix](stored)) < 2 and shown.flags.c_contiguous
    assert difference([shown], ffmpeg_frames(path, shown.shape[:2])) < 2


def test_a_slanted_matrix(tmp_path):
    set_matrix(path := write_clip(tmp_path / "a.mp4", [5]), 0.866, 0.5, -0.5, 0.866)
    assert difference(list(read_video(path)), ffmpeg_frames(path)) < 3


@pytest.mark.parametrize(("name", "aspect"), [("a.mp4", "3/2"), ("a.mkv", "3/4"), ("a.ts", "2")])
def test_pixels_that_are_not_square(name, aspect, tmp_path):
    size = (32, int(64 * Fraction(aspect)))
    frames = list(read_video(path := write_anamorphic(tmp_path / name, Fraction(aspect))))
    assert frames[0].shape[:2] == size
    assert difference(frames, ffmpeg_frames(path, size, "-vf", "scale=iw*sar:ih")) < 2


def test_aspect_applies_before_a_turn_and_within_the_size_limit(tmp_path, monkeypatch):
    set_matrix(path := write_anamorphic(tmp_path / "a.mp4", Fraction(2)), 0, 1, -1, 0)
    assert [frame.shape for frame in read_video(path)] == [(128, 32, 3)]
    monkeypatch.setattr("vps_jax.io.images.MAX_SIDE", 100)
    with pytest.raises(UserError, match="the limit is 100"):
        list(read_video(path))


def test_the_aspect_of_the_container_wins(tmp_path):
    ffmpeg(
        "-i", write_clip(tmp_path / "a.mp4", [5]), "-c", "copy", "-aspect", 3, tmp_path / "b.mkv"
    )
    assert [frame.shape for frame in read_video(tmp_path / "b.mkv")] == [(32, 96, 3)]


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["pq", "hlg"])
def test_hdr_reference_white_is_white(transfer, white, tmp_path):
    """BT.2408 gives the signal levels of white, and 38% for an 18% grey card in both."""
    planes = np.full((3, *SIZE), 512, np.uint16)
    planes[0] = np.repeat(64 + 876 * np.array([0, 0.38, white, white]), 16)
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=64, height=32, pix_fmt="yuv444p10le")
        frame = av.VideoFrame(64, 32, "yuv444p10le")
        for plane, values in zip(frame.planes, planes):
            plane.update(values)
        for each in frame, stream.cctx:
            each.color_trc, each.color_primaries, each.colorspace = transfer, 9, 9
        container.mux(stream.encode(frame) + stream.encode())
    (shown,) = read_video(tmp_path / "a.mkv")
    grey = 255 * (26 / 203) ** (1 / 2.4)
    assert shown[0, 8:48:16].mean(-1) == pytest.approx([0, grey, 255], abs=4)


@pytest.mark.slow
@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_colours_come_back_from_hdr(transfer, tmp_path):
    if b"zscale" not in ffmpeg("-filters"):
        pytest.skip("needs an ffmpeg with zscale")
    picture = (numbered(5) * [0.7, 0.4, 0.1] + 50).astype(np.uint8)
    ffmpeg(
        *"-f rawvideo -pix_fmt rgb24 -s 64x32 -i - -c:v ffv1 -color_primaries bt2020".split(),  # noqa: SIM905
        *("-color_trc", transfer, "-colorspace", "bt2020nc", "-vf"),
        f"format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:rin=full:t={transfer}:p=bt2020"
        ":m=bt2020nc:r=limited:npl=203,format=yuv444p10le",
        tmp_path / "a.mkv",
        content=picture.tobytes(),
    )
    assert difference(list(read_video(tmp_path / "a.mkv")), [picture]) < 4
