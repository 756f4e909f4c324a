"""Waymo's protocol buffers: the labels of its releases, and the submission to its server."""

from vps_jax.formats.base import Destination, Format, Masks, MaskSource, Writer

ARCHIVE_PATTERN = r"[^/]+\.tar\.gz"


def _recognise(source: MaskSource) -> bool:
    return source.benchmark_format == "waymo" and bool(source.find(ARCHIVE_PATTERN))


# protobuf is slow to import and no other format needs it, so `submission` is imported on use.
def _read(source: MaskSource) -> Masks:
    from vps_jax.formats.waymo.submission import read_submission

    return read_submission(source, source.find(ARCHIVE_PATTERN).get(()))


def _writer(destination: Destination) -> Writer:
    from vps_jax.formats.waymo.submission import WaymoWriter

    return WaymoWriter(destination)


WAYMO = Format(_read, _writer, _recognise)
