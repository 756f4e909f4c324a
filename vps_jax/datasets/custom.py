"""A user's own frames, label PNGs and classes.json, fully or partly labelled."""

import posixpath
import re

from vps_jax.datasets.base import Dataset, FrameSequence, Source
from vps_jax.datasets.step import pair_frames
from vps_jax.errors import UserError
from vps_jax.formats.categories import read_categories
from vps_jax.formats.step import decode_step_or_grey
from vps_jax.io.files import File, search_path
from vps_jax.io.images import IMAGE_SUFFIX
from vps_jax.metrics.scorer import ScoringProtocol
from vps_jax.structures import LabelSpace

_LAYOUT = (
    "It needs classes.json beside images/SPLIT/VIDEO/FRAME.jpg and "
    "panoptic_maps/SPLIT/VIDEO/FRAME.png; see docs/custom.md."
)


def _class_list(source: Source) -> File:
    file = source.files.one(r"classes\.json")
    if file is None:
        raise UserError(f"found no classes.json in {source.files}. {_LAYOUT}")
    return file


def _labels(source: Source) -> LabelSpace:
    return read_categories(_class_list(source))


def _read(source: Source, split: str) -> list[FrameSequence]:
    root = re.escape(posixpath.dirname(search_path(_class_list(source))).lstrip("/"))

    def find(folder: str, suffix: str) -> dict[tuple[str, str], File]:
        """Without split folders all is train. A frame outside a video's folder is a still."""
        files = source.files.find(
            rf"{root}/{folder}/(?:(train|val|test)/)?(?:(.+)/)?([^/]+){suffix}"
        )
        outside = [file.path for (place, _, _), file in files.items() if not place]
        if outside and len(outside) < len(files):
            raise UserError(f"{outside[0]} is in no split. Their folders are train, val and test.")
        return {
            (video or frame, frame): file
            for (place, video, frame), file in files.items()
            if (place or "train").lower() == split
        }

    images, maps = find("images", IMAGE_SUFFIX), find("panoptic_maps", r"\.png")
    return pair_frames(images, maps, split, decode_step_or_grey, _labels(source))


CUSTOM = Dataset(
    "custom",
    _labels,
    _read,
    ScoringProtocol(
        "own data (VPSNet's VPQ over 1 to 4 labelled frames; DeepLab2's STQ)", fill_void=True
    ),
    _LAYOUT,
    description="Your own videos or stills, fully or partly labelled, with your own classes.",
)
