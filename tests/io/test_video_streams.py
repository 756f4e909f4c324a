"""Pipes, and servers that these tests start on loopback."""

import contextlib
import http.server
import itertools
import os
import pathlib
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback

import av
import pytest

from tests.io.clips import numbered, numbers, write_clip
from vps_jax import UserError, read_video
from vps_jax.io import video_source
from vps_jax.io.images import encode_image
from vps_jax.io.live import keep_up


@contextlib.contextmanager
def serving(answer, tls=None):
    """Yields the URL of a server that calls `answer` for each request, and the paths asked for."""
    asked, done = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                answer(self, done)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", asked
        finally:
            done.set()
            server.shutdown()


def sending(content, length=None, hang=False):
    def answer(request, done):
        request.send_response(200)
        if length:
            request.send_header("Content-Length", length)
        request.end_headers()
        request.wfile.write(content)
        if hang:
            done.wait()

    return answer


def playlist(segment):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{segment}\n#EXT-X-ENDLIST\n".encode()


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("It never happened.")


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.ts", range(200)).read_bytes()


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input_gives_every_frame(name, clip):
    code = f"import vps_jax; v = vps_jax.read_video({name!r}); print(len([*v]), v.name)"
    result = subprocess.run([sys.executable, "-c", code], input=clip, capture_output=True)
    assert result.stdout.split() == [b"200", b"stdin"], result.stderr


@pytest.mark.parametrize("start", [0, 5])
def test_a_pipe_is_read_once(start, clip, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[clip], daemon=True).start()
    video = read_video(pipe, start)
    assert not video.can_repeat and not video.is_live
    with pytest.raises(UserError, match="only once"):
        video.count_frames()
    assert numbers(video) == list(range(25 * start, 200))
    with pytest.raises(UserError, match="only once"):
        list(video)


def test_an_mp4_with_its_index_last_cannot_be_piped(tmp_path):
    content = write_clip(tmp_path / "a.mp4", [*range(250)] * 12).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    with pytest.raises(UserError, match="MPEG-TS"):
        list(read_video(pipe))


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_an_http_file_is_not_live(name, tmp_path):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    content = write_clip(tmp_path / name, range(200), **options).read_bytes()
    with serving(sending(content, len(content))) as (url, _):
        video = read_video(f"{url}/my%20films/{name}")
        assert (video.name, video.is_live, video.can_repeat) == ("a", False, True)
        assert numbers(video) == numbers(video) == list(range(200)) and not video.dropped
        assert numbers(read_video(f"{url}/{name}", start=7)) == list(range(175, 200))
    half = sending(content[: len(content) // 2], len(content))
    with serving(half) as (url, _), pytest.raises(UserError, match=name):
        list(read_video(f"{url}/{name}"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl program")
def test_https_needs_a_trusted_certificate(clip, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    command = [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        tmp_path / "cert", tmp_path / "key"
    )

    with serving(sending(clip, len(clip)), tls) as (url, _):
        with pytest.raises(UserError, match="certificate"):
            read_video(f"{url}/clip.ts")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert numbers(read_video(f"{url}/clip.ts")) == list(range(200))


def test_a_live_source_drops_frames_and_keeps_time(clip):
    with serving(sending(clip)) as (url, asked):
        video = read_video(url, end=3)
        assert video.is_live and not video.can_repeat
        stream = video.timed()
        pairs = [next(stream)]
        wait_until(lambda: video.dropped >= 5)
        frames, gaps = zip(*pairs, *stream)
    shown = numbers(frames)
    assert len(shown) + video.dropped == 75 and shown[-1] == 74 and len(asked) == 1
    assert gaps[1:] == pytest.approx([(b - a) / 25 for a, b in itertools.pairwise(shown)])


def test_a_burst_that_comes_early_is_not_dropped():
    items = keep_up((n for n in range(100)), lambda n: 3600 * n, pytest.fail, patience=60)
    assert list(items) == list(range(100))


@pytest.mark.parametrize("kind", ["live", "file", "silent"])
def test_a_stall_ends_with_a_message(kind, clip, monkeypatch):
    monkeypatch.setattr(video_source, "STALL_SECONDS", 1.0)
    answer = sending(b"" if kind == "silent" else clip, (kind == "file") * 2 * len(clip), True)
    with serving(answer) as (url, _), pytest.raises(UserError, match=r"127.*no (frame|video) came"):
        list(read_video(url))


def test_a_run_of_jpegs_is_timed_by_arrival(monkeypatch):
    monkeypatch.setattr("vps_jax.io.video_timeline.monotonic", itertools.count(1, 0.5).__next__)
    jpeg, pairs = encode_image(numbered(5), ".jpg"), []
    head = b"--a\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
    with serving(sending((head + jpeg + b"\r\n") * 5)) as (url, _):
        video = read_video(url)
        with pytest.raises(UserError, match="broke off"):
            pairs.extend(video.timed())
    frames, gaps = zip(*pairs)
    assert numbers(frames) == [5] * 5 and gaps[1:] == pytest.approx([0.5] * 4)


def test_playlists(clip, tmp_path):
    def answer(request, done):
        files = {"/a.m3u8": playlist("clip.ts"), "/b.m3u8": playlist(f"file:{tmp_path}/clip.ts")}
        content = files.get(request.path, clip)
        sending(content, len(content))(request, done)

    with serving(answer) as (url, asked):
        assert not (video := read_video(f"{url}/a.m3u8")).is_live
        assert numbers(video) == list(range(200))
        with pytest.raises(UserError):
            list(read_video(f"{url}/b.m3u8"))
        asked.clear()
        (tmp_path / "near.m3u8").write_bytes(playlist("clip.ts"))
        assert numbers(read_video(tmp_path / "near.m3u8")) == list(range(200))
        (tmp_path / "far.m3u8").write_bytes(playlist(f"{url}/clip.ts"))
        (tmp_path / "far.ffconcat").write_text(f"ffconcat version 1.0\nfile {url}/clip.ts\n")
        for name in "far.m3u8", "far.ffconcat":
            with pytest.raises(UserError, match=name):
                list(read_video(tmp_path / name))
        assert not asked


def test_a_local_sdp_file_opens_no_socket(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 0))
        (tmp_path / "a.sdp").write_text(
            f"v=0\nc=IN IP4 127.0.0.1\nm=video {ours.getsockname()[1]} RTP/AVP 96\n"
            "a=rtpmap:96 H264/90000\n"
        )
        av.logging.set_level(av.logging.ERROR)
        try:
            with av.logging.Capture() as log, pytest.raises(UserError, match=r"a\.sdp"):
                read_video(tmp_path / "a.sdp")
        finally:
            av.logging.set_level(None)
    assert "'rtp' not on whitelist" in str(log)


@pytest.mark.parametrize(
    "form",
    [
        "http://me:{0}@{1}/door.ts",
        "http://me:{0}@{0}@{1}/door.ts",
        "http://{1}/door.ts?key=a@{0}",
        "http://{1}/door.ts?user=me@home&password={0}",
        "http://{1}/door_user=me_password={0}_channel=1",
    ],
)
def test_passwords_stay_out_of_names_and_messages(form, clip):
    secret = "sesame"
    with serving(sending(clip, len(clip))) as (url, _):
        video = read_video(form.format(secret, url.removeprefix("http://")))
        assert secret not in f"{video.name} {video.path} {vars(video)}" and len([*video]) == 200
    with serving(lambda request, _: request.send_error(401)) as (url, _):
        address = form.format(secret, url.removeprefix("http://"))
        for each in address, address.replace("http", "other"):
            with pytest.raises(UserError) as caught:
                read_video(each)
            assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", ["camera:2", "/dev/video2"])
def test_a_camera_with_a_file_in_place_of_its_driver(name, clip, tmp_path, monkeypatch):
    calls, real_open = set(), av.open

    def fake_open(address, mode, driver, **_):
        calls.add((address, driver))
        return real_open(str(tmp_path / "clip.ts"))

    monkeypatch.setattr(av, "open", fake_open)
    monkeypatch.setattr(sys, "platform", "linux")
    video = read_video(name, end=0.2)
    assert numbers(video) == list(range(5)) and calls == {("/dev/video2", "v4l2")}
    assert video.is_live and video.name == "camera2"


@pytest.mark.slow
def test_rtsp(monkeypatch):
    python, script = "/usr/bin/python3", pathlib.Path(__file__).with_name("rtsp_server.py")
    if not os.path.exists(python):
        pytest.skip("needs the system's Python")
    with subprocess.Popen([python, script], stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (port := server.stdout.readline().strip()):
                pytest.skip("needs python3-gi and gir1.2-gst-rtsp-server-1.0")
            monkeypatch.setattr(video_source, "STALL_SECONDS", 5.0)
            video = read_video(f"rtsp://me:sesame@127.0.0.1:{port}/door")
            assert video.is_live and video.name == "door" and "sesame" not in video.path
            stream = video.timed()
            assert next(stream)[0].shape == (32, 64, 3)
            wait_until(lambda: video.dropped >= 10)
            server.send_signal(signal.SIGSTOP)
            gaps = []
            with pytest.raises(UserError, match="stalled"):
                gaps.extend(seconds for _, seconds in stream)
            assert sum(gaps) == pytest.approx((len(gaps) + video.dropped) / 25, abs=0.1)
        finally:
            server.kill()
