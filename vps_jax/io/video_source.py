"""Opens a file, a pipe, a URL or a camera, with only the protocols that each one needs."""

import dataclasses
import os
import pathlib
import re
import ssl
import sys
import urllib.parse
from typing import Literal

import av
from av.container import InputContainer

from vps_jax.errors import UserError
from vps_jax.io.files import PathLike

STALL_SECONDS = 15.0  # Longer than a segment of a live playlist.
PIPE_CURE = "A pipe needs a format that streams, such as MPEG-TS or Matroska."

# A playlist or an SDP file can name any address, and one from the network can name a local file.
_LOCAL = {"protocol_whitelist": "file,fd,crypto,data"}
_OPTIONS = {
    "file": _LOCAL,
    "pipe": _LOCAL,
    "camera": _LOCAL,
    "http": {"protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto,data"},
    "rtsp": {"protocol_whitelist": "rtp,srtp,udp,tcp,tls", "rtsp_flags": "prefer_tcp"},
}


@dataclasses.dataclass(frozen=True)
class VideoSource:
    kind: Literal["file", "pipe", "http", "rtsp", "camera"]  # A folder counts as a file.
    address: str = dataclasses.field(repr=False)  # For FFmpeg alone: it may hold a password.
    path: pathlib.Path | str  # For messages.
    name: str

    def open(self) -> InputContainer:
        driver = None
        if self.kind == "camera":
            driver = "avfoundation" if sys.platform == "darwin" else "v4l2"
        timeout = STALL_SECONDS if self.kind in ("http", "rtsp") else None
        options = _OPTIONS[self.kind]
        if self.address.startswith(("https:", "rtsps:")):
            options = options | _authorities()
        try:
            return av.open(self.address, "r", driver, container_options=options, timeout=timeout)
        except av.ExitError:
            raise UserError(f"no video came in {STALL_SECONDS:g} s. Is it running?") from None
        except av.FFmpegError as error:  # Its own text has the whole address.
            cure = {
                "file": "Is it whole?",
                "pipe": PIPE_CURE,
                "camera": "Is it connected, and free?",
            }.get(self.kind, "Check the address, and any password or certificate.")
            raise UserError(f"not a readable video ({error.strerror}). {cure}") from None

    def is_live(self, container: InputContainer) -> bool:
        """Whether it goes on without waiting for its reader."""
        if self.kind != "http":
            return self.kind in ("rtsp", "camera")
        if container.format.name in ("hls", "dash"):  # The size is only the playlist's.
            return not container.duration or container.duration_estimation_method == "bitrate"
        return (container.size or 0) <= 0 and not container.duration


def find_source(path: PathLike) -> VideoSource:
    text = os.fspath(path)
    if match := re.match(r"([a-zA-Z][\w+.-]*)://(.*)", text, re.DOTALL):
        return _url(match[1].lower(), match[2])
    if text in ("-", "/dev/stdin"):
        if os.isatty(0):
            raise UserError("standard input is a terminal. Pipe a video into the command.")
        return VideoSource("pipe", "fd:", pathlib.Path("/dev/stdin"), "stdin")
    if match := re.fullmatch(r"(?:camera:|/dev/video)(\d+)", text):
        device = match[1] if sys.platform == "darwin" else f"/dev/video{match[1]}"
        return VideoSource("camera", device, pathlib.Path(text), f"camera{match[1]}")
    local = pathlib.Path(text).expanduser()
    if not local.exists():
        raise UserError(f"{local}: no such video or folder.")
    name = _safe(local.resolve().name if local.is_dir() else local.stem)
    is_file = local.is_file() or local.is_dir()
    return VideoSource("file" if is_file else "pipe", str(local.absolute()), local, name)


def video_stream(container: InputContainer) -> av.VideoStream:
    # The first may be cover art. And FFmpeg would draw a text file as a terminal's screen.
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or not stream.cctx or container.format.name == "tty":
        raise UserError("holds no video that can be decoded.")
    return stream


def without_secrets(url: str) -> str:
    """With no user, password or query. Some cameras take a password in the path, too."""
    scheme, _, rest = url.partition("://")
    if re.match(r"(?:[^/?#]*@)?[^:/?#@]*(?::\d+)?[/?]", rest):  # Or else a password has a ? in it.
        rest = rest.partition("?")[0]
    rest = re.split("[?#]", rest.rpartition("@")[2])[0]
    rest = re.sub(r"(?i)[_&;]?(?:user(?:name)?|pass(?:w(?:or)?d)?|pwd|token)=.*", "", rest)
    return f"{scheme}://{rest}"


def _url(scheme: str, rest: str) -> VideoSource:
    address = f"{scheme}://{rest}"
    shown = without_secrets(address)
    if scheme not in ("http", "https", "rtsp", "rtsps"):
        raise UserError(f"{shown}: a URL must start with rtsp://, http:// or https://.")
    host, _, file = shown.partition("://")[2].partition("/")
    stem = pathlib.PurePosixPath(urllib.parse.unquote(file)).stem
    name = _safe(re.sub(r"[^\w.-]+", "_", stem or host)[:100])
    return VideoSource("http" if scheme.startswith("http") else "rtsp", address, shown, name)


def _authorities() -> dict[str, str]:
    """The system's trusted certificates, which PyAV's build seeks only where Red Hat has them."""
    files = ssl.get_default_verify_paths().cafile, "/etc/ssl/certs/ca-certificates.crt"
    return next(({"ca_file": file} for file in files if file and os.path.isfile(file)), {})


def _safe(name: str) -> str:
    return name.lstrip(".") or "video"
