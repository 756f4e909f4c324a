import itertools

import av
import numpy as np
import pytest

from tests.io.clips import ffmpeg, ffmpeg_frames, ffmpeg_gaps, numbered, numbers, write_clip
from tests.io.test_video import write_timed_video
from vps_jax import UserError, read_video
from vps_jax.io.clock import Cut, parse_time
from vps_jax.io.images import encode_image
from vps_jax.io.video_timeline import Timeline

KINDS = [
    *(("libx264", suffix) for suffix in ("mp4", "mkv", "ts", "avi", "flv", "h264")),
    ("libx265", "mp4"),
    ("libx265", "hevc"),
    ("mpeg4", "avi"),
    ("mpeg2video", "mpg"),
]


def read(video):
    frames, gaps = zip(*video.timed())
    return numbers(frames), list(gaps)


@pytest.mark.parametrize(("codec", "suffix"), KINDS)
def test_an_even_clock_and_any_span(codec, suffix, tmp_path, monkeypatch):
    path = write_clip(tmp_path / f"a.{suffix}", range(120), 30, codec)
    shown, gaps = read(video := read_video(path))
    assert shown == list(range(120)) and gaps == pytest.approx([1 / 30] * 120, abs=1e-3)
    assert float(video.rate) == pytest.approx(30, abs=0.01) and video.count_frames() == 120
    assert video.start_time == pytest.approx(0) and not any(isinstance(x, Cut) for x in gaps)

    decoded, frame_time = [], Timeline.frame_time
    monkeypatch.setattr(Timeline, "frame_time", lambda *x: decoded.append(1) or frame_time(*x))
    for first in 3, 81, 84, 87, 93:  # On, just before and just after a key frame.
        decoded.clear()
        video = read_video(path, first / 30, first / 30 + 0.4, stride=3)
        shown, gaps = read(video)
        assert shown == list(range(first, first + 12, 3)) and len(decoded) < 50
        assert gaps == pytest.approx([0.1] * 4, abs=1e-3)
        assert video.start_time == pytest.approx(first / 30)
        assert video.count_frames() == 4 and video.length in (None, 4)
    assert numbers(read_video(path, 3.9)) == [117, 118, 119]
    with pytest.raises(UserError, match=r"--start.*ends at 4\.0 s"):
        list(read_video(path, "1:00:00"))


@pytest.mark.parametrize("suffix", ["avi", "h264"])
def test_ffmpeg_agrees_where_packets_have_no_time_of_showing(suffix, tmp_path):
    path = write_clip(tmp_path / f"a.{suffix}", rate=30)
    shown, gaps = read(read_video(path))
    assert shown == numbers(ffmpeg_frames(path)) and gaps[1:] == pytest.approx(ffmpeg_gaps(path))


def test_a_span_of_a_run_of_jpegs(tmp_path):
    (tmp_path / "a.mjpeg").write_bytes(
        b"".join(encode_image(numbered(n), ".jpg") for n in range(30))
    )
    assert numbers(read_video(tmp_path / "a.mjpeg", start=1)) == list(range(25, 30))


def test_an_avi_with_empty_frames_between(tmp_path):
    ffmpeg("-i", write_clip(tmp_path / "a.mp4"), "-c", "copy", tmp_path / "a.avi")
    video = read_video(tmp_path / "a.avi")
    assert read(video) == (list(range(50)), pytest.approx([0.04] * 50))
    assert (video.rate, video.length) == (25, 50)


@pytest.mark.parametrize("offsets", [(1, 30_000), (30_000, 1), (1, 1)])
def test_a_jump_of_the_clock_is_a_cut(offsets, tmp_path):
    parts = [
        write_clip(tmp_path / f"{n}.ts", range(50 * n, 50 * n + 50), offset=offset).read_bytes()
        for n, offset in enumerate(offsets)
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    shown, gaps = read(read_video(path))
    assert shown == list(range(100)) and gaps == pytest.approx([0.04] * 100)
    assert [n for n, gap in enumerate(gaps) if isinstance(gap, Cut)] == [50]
    assert numbers(read_video(path, start=3)) == list(range(75, 100))
    strided = read(read_video(path, stride=3))[1]
    assert [n for n, gap in enumerate(strided) if isinstance(gap, Cut)] == [17]
    assert gaps[1:] == pytest.approx(ffmpeg_gaps(path), abs=0.041)


@pytest.mark.parametrize(("name", "pause"), [("a.mp4", 600), ("a.mkv", 600), ("a.ts", 5)])
def test_a_pause_is_no_cut(name, pause, tmp_path):
    times = [40 * n + 1000 * pause * (n >= 10) for n in range(20)]
    path = write_timed_video(tmp_path / name, [*map(numbered, range(20))], times)
    gaps = read(read_video(path))[1]
    assert gaps[1:] == pytest.approx(np.diff(times) / 1000) and {*map(type, gaps)} == {float}
    assert numbers(video := read_video(path, start=2)) == list(range(10, 20))
    assert video.start_time == pytest.approx(pause + 0.4)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_cut_in_an_open_group_of_pictures(codec, suffix, tmp_path):
    whole, path = write_clip(tmp_path / "whole.mp4", codec=codec), tmp_path / f"cut.{suffix}"
    with av.open(str(whole)) as source, av.open(str(path), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        packets = (packet for packet in source.demux() if packet.size)
        for packet in itertools.dropwhile(lambda x: not (x.is_keyframe and x.pts), packets):
            packet.stream = stream
            cut.mux(packet)
    assert numbers(video := read_video(path)) == list(range(12, 50))
    assert video.count_frames() == 38
    assert numbers(video) == numbers(ffmpeg_frames(path))


def test_a_file_trimmed_by_ffmpeg(tmp_path):
    ffmpeg("-ss", 0.6, "-i", write_clip(tmp_path / "a.mp4"), "-c", "copy", tmp_path / "b.mp4")
    video = read_video(tmp_path / "b.mp4")
    assert numbers(video) == numbers(ffmpeg_frames(video.path)) == list(range(15, 50))
    assert video.length == video.count_frames() == 35


def test_a_recording_that_starts_between_key_frames(tmp_path):
    content = write_clip(tmp_path / "a.ts").read_bytes()
    (tmp_path / "a.ts").write_bytes(content[len(content) // 188 // 3 * 188 :])
    shown = numbers(read_video(tmp_path / "a.ts"))
    assert shown == list(range(shown[0], 50)) and shown[0] in (12, 24)


def test_times_and_selections_are_checked(tmp_path):
    assert [*map(parse_time, [2, "2.5", "1:30", "90:00", "1:02:03.5"])] == [
        2,
        2.5,
        90,
        5400,
        3723.5,
    ]
    for time in "soon", "1:75", "1:2:3:4", "-1", -1, "", float("nan"), float("inf"):
        with pytest.raises(UserError, match="H:MM:SS"):
            parse_time(time)
    for name, value in ("end", 0), ("stride", 0), ("stride", 1.5), ("bit_depth", 7):
        with pytest.raises(UserError, match=f"--{name}"):
            read_video(tmp_path, **{name: value})
