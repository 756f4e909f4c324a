"""CVAT's XML 1.1. Its forms for images and for video are read alike, and written apart."""

from vps_jax.formats.base import Holds
from vps_jax.formats.cvat.reader import find_files, parse
from vps_jax.formats.cvat.writer import ImagesWriter, VideoWriter
from vps_jax.formats.shapes import shape_format

CVAT = shape_format(
    parse, ImagesWriter, lambda source: bool(find_files(source)), Holds(shared_ids=False)
)
CVAT_VIDEO = shape_format(parse, VideoWriter, None, Holds(shared_ids=False, names=False))
