"""Generated street scenes, with exact labels and flow."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from vps_jax.cameras.calibration import coverage
from vps_jax.datasets.base import SPLITS, Dataset, Frame, FrameSequence, Source
from vps_jax.datasets.synthetic.obstructions import obstruct
from vps_jax.datasets.synthetic.render import Rendering, render
from vps_jax.datasets.synthetic.rig import Mount, make_rig
from vps_jax.datasets.synthetic.street import LABELS, Street
from vps_jax.io.files import File
from vps_jax.io.images import encode_image
from vps_jax.metrics.scorer import ScoringProtocol


@functools.lru_cache(maxsize=8)
def _street(split: str, number: int, all_round: bool) -> Street:
    return Street((SPLITS.index(split), number), all_round)


@functools.lru_cache(maxsize=64)  # A frame's image, label and flow come from one rendering.
def _rendering(split: str, number: int, time: int, mount: Mount) -> Rendering:
    street = _street(split, number, all_round=mount.radius > 0)
    camera = functools.partial(mount.on, street.camera)
    return render(street.shapes, camera, time, mount.size, street.light)


def _seen(
    split: str, number: int, time: int, mount: Mount, obstructed: float
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's image, and the pixels that are hidden in it."""
    image = _rendering(split, number, time, mount).image
    rng = np.random.default_rng((SPLITS.index(split), number, time, round(mount.yaw) % 360, 1))
    if rng.random() < obstructed:
        return obstruct(image, rng)
    return image, np.zeros(image.shape[:2], bool)


def _sequence(
    split: str, number: int, length: int, rig: tuple[Mount, ...], index: int, obstructed: float
) -> FrameSequence:
    scene, mount, frames = f"{number:04}", rig[index], []
    name = scene if len(rig) == 1 else f"{scene}-camera{index}"
    covered = functools.partial(_coverage, rig, index) if len(rig) > 1 else None
    for time in range(length):
        drawn = functools.partial(_rendering, split, number, time, mount)
        seen = functools.partial(_seen, split, number, time, mount, obstructed)
        image = File(
            f"{split}/{name}/{time}", functools.partial(_png, seen), 4 * mount.size[0] ** 2
        )
        label, flow = (functools.partial(_part, drawn, part) for part in ("panoptic", "flow"))
        frames.append(
            Frame(
                f"{time:06}",
                image,
                label,
                flow=flow if time else None,
                coverage=covered,
                hidden=functools.partial(_hidden, seen),
            )
        )
    return (
        FrameSequence(name, frames, scene, mount.calibration())
        if covered
        else FrameSequence(name, frames)
    )


def _png(seen: Callable[[], tuple[np.ndarray, np.ndarray]]) -> bytes:
    return encode_image(seen()[0])


def _hidden(seen: Callable[[], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    return seen()[1]


def _part(drawn: Callable[[], Rendering], name: str) -> Any:
    return getattr(drawn(), name)


@functools.lru_cache(maxsize=8)
def _coverage(rig: tuple[Mount, ...], index: int) -> np.ndarray:
    return coverage([mount.calibration() for mount in rig], index)


def _read(source: Source, split: str) -> list[FrameSequence]:
    scenes = source.scenes
    rig = make_rig(scenes.get("cameras", 1), scenes["height"])
    return [
        _sequence(split, number, scenes[f"{split}_frames"], rig, index, scenes.get("obstructed", 0))
        for number in range(scenes.get(f"{split}_scenes", 0))
        for index in range(len(rig))
    ]


SYNTHETIC = Dataset(
    "synthetic",
    lambda source: LABELS,
    _read,
    ScoringProtocol(
        "generated scenes (VPSNet's VPQ over 1 to 4 frames; DeepLab2's STQ)", fill_void=True
    ),
    download="",
    description="Ray-cast streets with moving cars and people, generated with exact labels.",
)
