"""Generated street scenes, with exact labels and flow."""

import functools

from vps_jax.datasets.base import SPLITS, Dataset, Frame, Sequence, Source
from vps_jax.datasets.synthetic.render import Rendering, render
from vps_jax.datasets.synthetic.street import LABELS, Street
from vps_jax.io.files import File
from vps_jax.io.images import encode_image
from vps_jax.metrics.scorer import Protocol


@functools.lru_cache(maxsize=8)
def _street(split: str, number: int) -> Street:
    return Street(seed=(SPLITS.index(split), number))


@functools.lru_cache(maxsize=16)  # A frame's image, label and flow come from one rendering.
def _rendering(split: str, number: int, time: int, height: int) -> Rendering:
    street = _street(split, number)
    return render(street.shapes, street.camera, time, (height, 2 * height), street.light)


def _frame(split: str, number: int, time: int, height: int) -> Frame:
    rendering = functools.partial(_rendering, split, number, time, height)
    image = File(f"{split}/{number}/{time}", lambda: encode_image(rendering().image), 4 * height**2)
    flow = (lambda: rendering().flow) if time else None
    return Frame(f"{time:06}", image, lambda: rendering().panoptic, flow=flow)


def _read(source: Source, split: str) -> list[Sequence]:
    scenes = source.scenes
    times = range(scenes.get(f"{split}_frames", 0))
    return [
        Sequence(f"{number:04}", [_frame(split, number, time, scenes["height"]) for time in times])
        for number in range(scenes.get(f"{split}_scenes", 0))
    ]


SYNTHETIC = Dataset(
    "synthetic",
    lambda source: LABELS,
    _read,
    Protocol("generated scenes (VPSNet's VPQ over 1 to 4 frames; DeepLab2's STQ)", fill_void=True),
    download="",
)
