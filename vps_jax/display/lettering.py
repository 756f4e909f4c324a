"""Short texts as small pictures, in any script that an installed font has."""

import functools
import itertools
import os
from collections.abc import Iterator

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

Color = tuple[int, int, int]


def _system_fonts() -> Iterator[str]:
    from matplotlib import font_manager

    yield from sorted(font_manager.findSystemFonts())


@functools.lru_cache(maxsize=1024)
def font_for(text: str) -> str | None:
    """A font file with all these letters: matplotlib's DejaVu, or else one of the system's."""
    import matplotlib
    from matplotlib.ft2font import FT2Font

    usual = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf")
    if text.isascii():
        return usual
    for path in itertools.chain([usual], _system_fonts()):
        try:
            font = FT2Font(path)
        except OSError, RuntimeError:
            continue
        is_real = font.scalable and "lastresort" not in font.family_name.lower().replace(" ", "")
        if is_real and all(font.get_char_index(ord(letter)) for letter in text):
            return path
    return None


@functools.lru_cache(maxsize=16)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def tag_height(size: int) -> int:
    return round(1.25 * size)


@functools.lru_cache(maxsize=1024)
def tag(text: str, color: Color, size: int) -> UInt8[np.ndarray, "h w 3"]:
    """Black or white letters of `size` pixels on `color`. `font_for` must have a font for them."""
    # Digits are left out of the search, which each new id would otherwise repeat.
    font = _font(font_for(text.rstrip("0123456789")) or "", size)
    margin = size // 5
    picture = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, tag_height(size)), color)
    is_light = np.dot(color, (0.299, 0.587, 0.114)) > 120
    start = margin, round(0.96 * size)
    ImageDraw.Draw(picture).text(start, text, "black" if is_light else "white", font, "ls")
    return np.asarray(picture)
