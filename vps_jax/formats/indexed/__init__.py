"""PNGs whose values or colours stand for classes or objects: DAVIS's, VOC's and others."""

from vps_jax.formats.base import Format, Holds
from vps_jax.formats.indexed import reader
from vps_jax.formats.indexed.writer import IndexedWriter

INDEXED = Format(
    reader.read,
    IndexedWriter,
    reader.recognise,
    reader.classes,
    Holds(shared_ids=False),
    reader.needs_background,
)
