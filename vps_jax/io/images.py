"""Decodes and encodes frames and label images."""

import contextlib
import functools
import io
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Integer, UInt, UInt8
from PIL import ExifTags, Image, ImageOps

from vps_jax.errors import UserError
from vps_jax.structures import Size

IMAGE_SUFFIX = r"\.(?:png|jpe?g|bmp|webp|tiff?)"
MAX_SIDE = 8192  # Pixels.
_BIT_DEPTH = 24  # The byte of a PNG that holds it.
_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF")
# Pillow only recognises most of these. It gives EPS to Ghostscript, and IPTC can wrap an EPS.
_NOT_DECODED = ("EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG")
_ONE_PICTURE = ("MPO", "HEIF", "PSD")  # Their further frames are previews or layers.
_DAMAGE = (
    *(OSError, SyntaxError, IndexError, ValueError, EOFError, RuntimeError),
    Image.DecompressionBombError,
)


@functools.cache
def picture_formats() -> tuple[str, ...]:
    """All that Pillow decodes without another program, with HEIF."""
    import pillow_heif

    Image.init()
    pillow_heif.register_heif_opener()
    # Those with a signature go first, since the others may take any bytes for theirs.
    names = sorted(Image.OPEN, key=lambda name: Image.OPEN[name][1] is None)
    return tuple(name for name in names if name not in _NOT_DECODED)


def check_frame_size(height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE:
        raise UserError(f"{width}×{height} pixels; the limit is {MAX_SIDE} a side.")


@contextlib.contextmanager
def _opened(content: bytes, formats: tuple[str, ...]) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(content), formats=formats) as image:
            check_frame_size(image.height, image.width)
            image.verify()  # Decoding skips a PNG's checksums, and would give other pixels.
        with Image.open(io.BytesIO(content), formats=formats) as image:
            yield image
    except UserError:
        raise
    except Image.UnidentifiedImageError:
        if len(formats) > len(_FORMATS):
            raise UserError("damaged, or a kind of image that can't be read.") from None
        raise UserError(f"not a {' or '.join(formats)} image.") from None
    except _DAMAGE as error:
        raise UserError(f"a damaged image ({str(error).strip()}).") from None


def decode_image(content: bytes) -> UInt8[np.ndarray, "H W 3"]:
    """RGB, turned upright by its EXIF data."""
    with _opened(content, _FORMATS) as image:
        return to_bytes(_upright_rgb(image), 16)


def decode_picture(content: bytes) -> UInt[np.ndarray, "H W 3"]:
    """As `decode_image`, for any of `picture_formats`. A picture of 16 bits keeps them."""
    with _opened(content, picture_formats()) as image:
        pixels = _upright_rgb(image)
        is_deep = (image.format == "PNG" and content[_BIT_DEPTH] == 16) or (
            image.format == "TIFF"
            and np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) == 16
        )
    if is_deep and pixels.dtype == np.uint8:  # Pillow has cut the colours to their high bytes.
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        if (deep := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is not None:
            return deep
    return pixels


def check_picture(content: bytes) -> None:
    """Refuses what `decode_picture` can't open, without decoding it."""
    with _opened(content, picture_formats()):
        pass


def to_bytes(pixels: UInt[np.ndarray, "H W 3"], bit_depth: int) -> UInt8[np.ndarray, "H W 3"]:
    """Scales 16-bit pixels that use `bit_depth` bits. Greater values become white."""
    if pixels.dtype == np.uint8:
        return pixels
    return np.minimum(pixels >> (bit_depth - 8), 255).astype(np.uint8)


def _upright_rgb(image: Image.Image) -> UInt[np.ndarray, "H W 3"]:
    is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if image.mode in ("I", "F") and not is_deep:
        raise UserError("32-bit pixels have no set range. Save the image with 8 or 16 bits.")
    if image.format not in _ONE_PICTURE and getattr(image, "n_frames", 1) > 1:
        raise UserError("holds several frames. Save each as a file, or all as a video.")
    ImageOps.exif_transpose(image, in_place=True)
    if is_deep:  # Converting would clip these, not scale them.
        return np.repeat(np.asarray(image).astype(np.uint16)[..., None], 3, -1)
    image.info.pop("transparency", None)  # Pillow warns when it has to drop a palette's.
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def decode_values(content: bytes) -> Integer[np.ndarray, "H W"]:
    """The integers of a one-channel PNG: grey levels, or a palette's indices."""
    with _opened(content, ("PNG",)) as image:
        if image.mode not in ("RGB", "RGBA"):
            values = np.asarray(image.getchannel(0) if image.mode == "LA" else image)
            return values.astype(np.uint8) if image.mode == "1" else values
    channels = _decode_channels(content)
    if (channels[..., 1:3] != channels[..., :1]).any():
        raise UserError("a colour PNG, where one value a pixel is expected.")
    return channels[..., 0]


def decode_colors(content: bytes, allow_grey: bool = False) -> Integer[np.ndarray, "H W"]:
    """The uint32 codes R + 256·G + 65536·B of a PNG of any colour type and depth."""
    with _opened(content, ("PNG",)) as image:
        if image.mode == "RGB" and content[_BIT_DEPTH] == 8:  # Pillow is twice as fast as OpenCV.
            words = np.frombuffer(image.tobytes("raw", "RGBX"), "<u4")
            return words.reshape(image.height, image.width) & 0xFFFFFF
        channels = _decode_channels(content)
    if channels.ndim == 2:
        if channels.any() and not allow_grey:
            raise UserError("a grey PNG, where three channels are expected.")
        channels = cv2.cvtColor(channels, cv2.COLOR_GRAY2BGR)
    if channels.dtype == np.uint16:
        # An editor widens v to 257·v, and a script keeps v. The low byte is v either way.
        channels = channels[..., :3]
        if channels.max() > 255 and (channels % 257).any():
            raise UserError("a 16-bit PNG with values over 255, where bytes are expected.")
        channels = channels.astype(np.uint8)
    codes = cv2.cvtColor(channels, cv2.COLOR_BGR2RGBA).view("<u4")[..., 0]
    codes &= 0xFFFFFF
    return codes


def is_grey(content: bytes) -> bool:
    """Whether a PNG has one channel, beside any alpha."""
    return content[_BIT_DEPTH + 1 : _BIT_DEPTH + 2] in (b"\x00", b"\x04")


def is_deep_grey(content: bytes) -> bool:
    """Whether a PNG has one channel of 16 bits."""
    return content[_BIT_DEPTH : _BIT_DEPTH + 2] == b"\x10\x00"


def has_palette(content: bytes) -> bool:
    with _opened(content, ("PNG",)) as image:
        return image.mode == "P"


def read_header(content: bytes) -> tuple[Size, int | None]:
    """The size as stored, and the EXIF orientation from 1 to 8 if there is one."""
    with _opened(content, _FORMATS) as image:
        turn = image.getexif().get(ExifTags.Base.Orientation)
        return (image.height, image.width), turn if turn in range(1, 9) else None


def shown_size(content: bytes) -> Size:
    (height, width), orientation = read_header(content)
    return (width, height) if (orientation or 1) > 4 else (height, width)


def upright(values: Integer[np.ndarray, "H W"], orientation: int) -> Integer[np.ndarray, "h w"]:
    """A map turned as an image with this EXIF orientation is shown."""
    values = values.T if orientation > 4 else values
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(values[::rows, ::columns])


def encode_palette_png(
    indices: UInt8[np.ndarray, "H W"], colors: UInt8[np.ndarray, "_ 3"]
) -> bytes:
    image = Image.fromarray(indices)
    image.putpalette(colors.tobytes())
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def _decode_channels(content: bytes) -> Integer[np.ndarray, "H W *C"]:
    """BGR or BGRA at the file's own depth, which Pillow would cut to 8 bits."""
    channels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if channels is None:
        raise UserError("a damaged PNG.")
    return channels


def encode_image(pixels: Integer[np.ndarray, "H W *C"], suffix: str = ".png") -> bytes:
    """RGB (a fourth channel is dropped), or one channel of 8 or 16 bits."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels)[1].tobytes()
