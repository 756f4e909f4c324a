from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.support.helpers import png, row, write_tree
from vps_jax import UserError, read_video, track


def write_video(path, frames, codec="libx264", pixels="yuv420p", rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frames[0].shape[:2], pixels
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def bright_corner(height, width):
    frame = np.zeros((height, width, 3), np.uint8)
    frame[: height // 2, : width // 2] = 240
    return frame


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size", "count"),
    [
        ("grey.mkv", "ffv1", "gray", (32, 48), 3),
        ("ten bit.mkv", "ffv1", "yuv420p10le", (32, 48), 3),
        ("odd é.mp4", "libx264", "yuv444p", (37, 53), 3),
        ("a:b.mp4", "libx264", "yuv420p", (32, 48), 1),
    ],
)
def test_kinds_of_video(name, codec, pixels, size, count, tmp_path):
    frame = bright_corner(*size)
    frames = list(read_video(write_video(tmp_path / name, [frame] * count, codec, pixels)))
    assert len(frames) == count and frames[0].dtype == np.uint8
    assert np.abs(frames[0].astype(int) - frame).mean() < 4


def test_a_phone_video_comes_upright(tmp_path):
    frame = bright_corner(32, 48)
    # FFmpeg's angle is counter-clockwise; phones held upright write −90.
    (upright,) = read_video(write_video(tmp_path / "phone.mp4", [frame], rotation=-90))
    assert upright.shape == (48, 32, 3) and upright[:20, -12:].min() > 200


def test_a_folder_reads_in_numeric_order_without_strays(tmp_path):
    files = {
        f"{n}.{'PNG' if n == 10 else 'png'}": png(np.full((2, 2), n, np.uint8))
        for n in range(1, 11)
    }
    write_tree(tmp_path, files | {".DS_Store": "", "Thumbs.db": "", "._1.png": ""})
    assert [frame[0, 0, 0] for frame in read_video(tmp_path)] == list(range(1, 11))


@pytest.mark.parametrize("kind", ["no index", "cut", "holed", "cut mkv", "text", "empty"])
def test_damage_is_an_error(kind, tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(30, 48, 64, 3), dtype=np.uint8)
    path = tmp_path / ("video.mkv" if "mkv" in kind else "video.mp4")
    content = write_video(
        path, frames, **{"movflags": "faststart"} if kind == "cut" else {}
    ).read_bytes()
    half = len(content) // 2
    holed = content[:half] + bytes(5000) + content[half + 5000 :]
    path.write_bytes({"holed": holed, "text": b"hello", "empty": b""}.get(kind, content[:half]))
    with pytest.raises(UserError, match=path.name):
        list(read_video(path))


def write_timed_video(path, frames, milliseconds):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.time_base = Fraction(1, 1000)
        for pixels, time in zip(frames, milliseconds):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", ["screen.mp4", "screen.mkv"])
def test_a_variable_rate_gives_each_frame_once_with_its_time(name, tmp_path):
    times = [0, 33, 66, 5066, 5100, 5110]
    video = read_video(write_timed_video(tmp_path / name, [bright_corner(32, 48)] * 6, times))
    assert [seconds for _, seconds in video.timed()][1:] == pytest.approx(np.diff(times) / 1000)
    # A pause of five seconds outlasts the tracker's patience with a hidden object.
    results = [row("c1 c1 R R" if index != 3 else "R R R R") for index in range(6)]
    for rate, tracks in (None, 2), (30, 1):
        assert max(x.track_ids.max() for x in track(results, video, rate=rate)) == tracks


def test_metadata_in_another_encoding(tmp_path):
    path = write_video(tmp_path / "old.mkv", [bright_corner(32, 48)], "ffv1", write_crc32="0")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert len(list(read_video(path))) == 1


def test_cover_art_is_not_the_video(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        cover, film = container.add_stream("mjpeg"), container.add_stream("libx264")
        cover.cctx.pix_fmt = "yuvj420p"
        for stream, side in (cover, 64), (film, 320):
            stream.cctx.height = stream.cctx.width = side
        for stream in cover, *[film] * 9:
            pixels = bright_corner(stream.cctx.height, stream.cctx.width)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(cover.encode() + film.encode())
    assert [len(frame) for frame in read_video(tmp_path / "a.mkv")] == [320] * 9


def test_files_that_only_pass_for_frames(tmp_path):
    page = Image.new("RGB", (8, 8))
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    Image.new("F", (8, 8), 0.5).save(tmp_path / "float.tif")
    (tmp_path / "notes.txt").write_text("A line of text.\n" * 500)
    for name, cause in ("stack.tif", "several"), ("float.tif", "32-bit"), ("notes.txt", "no video"):
        with pytest.raises(UserError, match=cause):
            list(read_video(tmp_path / name))
