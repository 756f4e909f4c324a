"""Reads a folder or zip of masks, in whichever format it is."""

from vps_jax.formats import FORMATS, get_format
from vps_jax.formats.base import Masks, MaskSource
from vps_jax.formats.result_reader import find_result_folders, read_result_folders

# STEP's PNGs look like any others, so they are assumed when no format recognises the files.
_DEFAULT_FORMAT = "step"


def _recognise(source: MaskSource) -> str:
    for name, candidate in FORMATS.items():
        if candidate.recognise and candidate.recognise(source):
            return name
    return _DEFAULT_FORMAT


def read_masks(source: MaskSource) -> Masks:
    """One reader for each wanted frame. If `source.format` is empty, the format is recognised."""
    if folders := find_result_folders(source):
        return read_result_folders(source, folders)
    source.format = source.format or _recognise(source)
    return get_format(source.format).read_all(source)
