"""CVAT's XML 1.1, for images and for video."""

from vps_jax.formats.base import Holds
from vps_jax.formats.cvat.reader import find_files, parse
from vps_jax.formats.cvat.writer import CvatWriter
from vps_jax.formats.shapes import shape_format

CVAT = shape_format(
    parse, CvatWriter, lambda source: bool(find_files(source)), Holds(shared_ids=False)
)
