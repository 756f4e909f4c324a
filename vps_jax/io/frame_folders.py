"""Tells frames from videos in a folder, puts them in order, and reads the frames."""

import contextlib
import functools
import pathlib
import re
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import UInt, UInt8
from PIL import Image

from vps_jax.errors import UserError, name_some
from vps_jax.io.files import File, PathLike, is_stray, natural_key
from vps_jax.io.images import (
    IMAGE_SUFFIX,
    check_picture,
    decode_picture,
    picture_formats,
    to_bytes,
)
from vps_jax.runtime.threads import thread_map

_VIDEO_SUFFIX = (
    r"\.(?:mp4|m[4k]v|mov|qt|avi|webm|mpe?g|m2v|vob|wmv|asf|flv|ogv|3g[p2]|m2?ts|ts|mxf|dv|dav"
    r"|h?26[45]|hevc|ivf|y4m|mjpe?g|nut)"
)
# Pictures that Pillow can't decode. They are refused, since skipping them would lose frames.
_UNREAD_SUFFIX = r"\.(?:jxl|jxr|exr|hdr|dpx|svg|e?ps|[ew]mf|dng|cr[23w]|nef|arw|raf|orf|rw2|dcm)"
_POSTER = r"(?:poster|thumb(?:nail)?|cover|preview|folder|fanart)"
_NUMBER = re.compile(r"(?<!\d)(?<!\d\.)(\d+)(?:\.(\d+))?(?!\.?\d)")  # 7 or 7.25, not 1.2.3.
_SAMPLES = 64  # So many pictures of a sequence tell how many of 16 bits it uses.


def videos_in(path: PathLike) -> list[pathlib.Path]:
    """The files of a folder of videos in natural order, or none if `path` is anything else."""
    folder = pathlib.Path(path).expanduser()
    if not folder.is_dir() or not (videos := video_files(folder)):
        return []
    if frames := frame_files(folder):
        raise UserError(
            f"{folder} holds both videos ({name_some([x.name for x in videos], 2)}) and frames "
            f"({name_some([x.name for x in frames], 2)}). Name one video, or move one kind out."
        )
    return videos


def video_files(folder: pathlib.Path) -> list[pathlib.Path]:
    videos = (file for file in _files(folder) if re.fullmatch(_VIDEO_SUFFIX, file.suffix.lower()))
    return sorted(videos, key=lambda file: (natural_key(file.stem), file.name))


def frame_files(folder: pathlib.Path) -> list[pathlib.Path]:
    """A folder's pictures in order, or none if all are posters of the videos beside them."""
    pictures = [x for x in _files(folder) if _has_picture_suffix(x) or _is_bare_picture(x)]
    names = {name.lower() for video in video_files(folder) for name in (video.name, video.stem)}
    if names and all(_is_poster(picture.stem.lower(), names) for picture in pictures):
        return []
    return _in_order(pictures)


def is_still(path: pathlib.Path) -> bool:
    """Whether a file is one picture. An animation is a video."""
    if not _has_picture_suffix(path):
        return False
    with (
        contextlib.suppress(Exception),  # Decoding will say what is wrong with it.
        Image.open(path, formats=("GIF", "PNG", "FLI")) as image,
    ):
        return not getattr(image, "is_animated", False)
    return True


def check_rare_pictures(files: Sequence[pathlib.Path]) -> None:
    """Refuses an unreadable kind of picture now, and not in the middle of a run."""
    for file in files:
        suffix = file.suffix.lower()
        try:
            if re.fullmatch(_UNREAD_SUFFIX, suffix):  # Pillow would take a raw photo's thumbnail.
                raise UserError(f"{file}: {suffix} pictures can't be read.")
            if not re.fullmatch(IMAGE_SUFFIX, suffix):
                File.at(file).decode(check_picture)
        except UserError as error:
            raise UserError(f"{error} Save it as PNG or JPEG, or move it away.") from None


def read_pictures(
    files: Sequence[pathlib.Path], sequence: Sequence[pathlib.Path], bit_depth: int | None
) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
    """Decodes `files`. Those of 16 bits get one scale, found from the whole `sequence`."""
    found = None
    for file, pixels in zip(files, thread_map(_decode, files)):
        if pixels.dtype != np.uint8 and not bit_depth:
            found = found or max(_bits(pixels), _sampled_bits(sequence))
            if (bits := _bits(pixels)) > found:
                raise UserError(
                    f"{file} uses {bits} bits, where the others seemed to use {found}. "
                    f"Give --bit_depth={bits}."
                )
        yield to_bytes(pixels, bit_depth or found or 8)


def _decode(file: pathlib.Path) -> UInt[np.ndarray, "H W 3"]:
    return File.at(file).decode(decode_picture)


def _bits(pixels: UInt[np.ndarray, "H W 3"]) -> int:
    """The least of 8, 10, 12, 14 and 16 that holds every value."""
    bits = int(pixels.max()).bit_length()
    return max(8, bits + bits % 2)


def _sampled_bits(files: Sequence[pathlib.Path]) -> int:
    bits = 8
    for index in np.linspace(0, len(files) - 1, min(len(files), _SAMPLES), dtype=int):
        with contextlib.suppress(UserError):  # A damaged one is refused when its turn comes.
            bits = max(bits, _bits(_decode(files[index])))
        if bits == 16:
            break
    return bits


def _files(folder: pathlib.Path) -> list[pathlib.Path]:
    return [file for file in folder.iterdir() if not is_stray(file.name) and not file.info.is_dir()]


@functools.cache
def _readable_suffixes() -> set[str]:
    formats = {*picture_formats(), "MPO"}
    return {suffix for suffix, name in Image.registered_extensions().items() if name in formats}


def _has_picture_suffix(file: pathlib.Path) -> bool:
    suffix = file.suffix.lower()
    known = re.fullmatch(f"{IMAGE_SUFFIX}|{_UNREAD_SUFFIX}", suffix)
    return bool(known) or suffix in _readable_suffixes()


def _is_bare_picture(file: pathlib.Path) -> bool:
    """Whether a file such as `frame7` or `frame.0007`, with no suffix, is a picture."""
    if re.search("[a-z]", file.suffix.lower()) or not file.is_file():
        return False
    with contextlib.suppress(Exception), Image.open(file, formats=picture_formats()):
        return True
    return False


def _is_poster(stem: str, videos: set[str]) -> bool:
    """Whether a picture is named as `clip`, `clip.mp4`, `clip-thumb` or `poster` is."""
    return stem in videos or re.sub(rf"[-_. ]*{_POSTER}$", "", stem) in ("", *videos)


def _in_order(files: Sequence[pathlib.Path]) -> list[pathlib.Path]:
    """By the numbers in their names, with 7.05 and 7.25 as decimals.

    They are counters, with 1.10 after 1.9, if some end in a needless zero and none starts with one.
    """
    fractions = [x for file in files for _, x in _NUMBER.findall(file.name) if x]
    long = [x for x in fractions if len(x) > 1]
    counters = any(x[-1] == "0" for x in long) and not any(x[0] == "0" for x in long)
    width = 0 if counters else max(map(len, fractions), default=0)

    def pad(number: re.Match[str]) -> str:
        return f"{number[1]}.{(number[2] or '').ljust(width, '0')}" if width else number[0]

    return sorted(files, key=lambda file: (natural_key(_NUMBER.sub(pad, file.name)), file.name))
