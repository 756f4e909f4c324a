"""Reads a folder or zip of masks, in whichever format it is."""

from vps_jax.errors import UserError
from vps_jax.formats import FORMATS, get_format
from vps_jax.formats.base import Masks, MaskSource
from vps_jax.formats.result_reader import find_result_folders, read_result_folders

# STEP's PNGs look like any others, so they are assumed when no format recognises the files.
_DEFAULT_FORMAT = "step"
_LISTING_FORMATS = ("coco_instances", "ytvis", "scalabel", "cvat", "mots_txt")


def recognise(source: MaskSource) -> str:
    """The first format that claims the files, or "". `indexed` takes any PNG, so it comes last."""
    names = sorted(FORMATS, key=lambda name: name == "indexed")
    found = (name for name in names if (claims := FORMATS[name].recognise) and claims(source))
    first = next(found, "")
    if first in _LISTING_FORMATS:
        others = (name for name in _LISTING_FORMATS if name != first)
        if other := next((x for x in others if FORMATS[x].recognise(source)), None):  # type: ignore[misc]
            raise UserError(
                f"{source.tree} has both {first} and {other} files, and either could be meant. "
                "Give a narrower path, or several with commas between."
            )
    return first


def read_masks(source: MaskSource) -> Masks:
    """One reader for each wanted frame. If `source.format` is empty, the format is recognised."""
    if folders := source.once(find_result_folders):
        return read_result_folders(source, folders)
    source.format = source.format or recognise(source) or _DEFAULT_FORMAT
    return get_format(source.format).read_all(source)
