"""Label maps as busy as Cityscapes': 1024×2048, 19 classes, dozens of objects, ragged outlines."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer, UInt8

from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.datasets.synthetic.render import render
from vps_jax.datasets.synthetic.street import LABELS, Street
from vps_jax.models.deeplab.targets import make_targets
from vps_jax.ops.resize import shrink
from vps_jax.structures import OUTPUT_STRIDE, VOID, Panoptic

SIZE = (1024, 2048)
_TRAIN_IDS = np.array([CITYSCAPES.names.index(name) for name in LABELS.names])
_STREET_FURNITURE = (3, 4, 5, 5, 5, 6, 7)  # Walls, fences, poles, lights and signs.


def _roughen(
    codes: Integer[np.ndarray, "h w"], rng: np.random.Generator, pixels: float
) -> Integer[np.ndarray, "H W"]:
    """At full size, with outlines moved by about that many pixels."""
    shift = cv2.resize(rng.normal(0, pixels, (64, 128, 2)).astype(np.float32), SIZE[::-1])
    rows, columns = np.indices(SIZE) + np.moveaxis(shift, -1, 0)
    scale = len(codes) / SIZE[0]
    rows, columns = (
        np.clip(x * scale, 0, n - 1).astype(int) for x, n in zip((rows, columns), codes.shape)
    )
    return codes[rows, columns]


def _codes(seed: int, time: int) -> Integer[np.ndarray, "512 1024"]:
    """1000 × class + id: one street, with the traffic of two more, and furniture."""
    codes = np.zeros((512, 1024), np.int32)
    for layer in range(3):
        street = Street((7, seed, layer))
        frame = render(street.shapes, street.camera, time, (512, 1024), street.light).panoptic
        ids, classes = frame.instance, _TRAIN_IDS[frame.semantic]
        classes = np.where(ids > 0, classes + (ids % 3 == 0) * (1 + ids % 5), classes)
        codes = np.where(
            (ids > 0) | (layer == 0), 1000 * classes + (ids + 100 * layer) * (ids > 0), codes
        )
    rng = np.random.default_rng(seed)
    for label in rng.choice(_STREET_FURNITURE, 20):
        top, left = rng.integers(60, 250), rng.integers(1000) + 2 * time
        height, width = (rng.integers(60, 200), 4) if label == 5 else rng.integers(10, 40, 2)
        codes[top : top + height, left : left + width] = 1000 * label
    codes[-40:] = 1000 * VOID  # The bonnet.
    return codes


def picture(time: int) -> UInt8[np.ndarray, "512 1024 3"]:
    """A frame of one street."""
    street = Street((7, 0, 0))
    return render(street.shapes, street.camera, time, (512, 1024), street.light).image


def _panoptic(codes: Integer[np.ndarray, "H W"]) -> Panoptic:
    """Track ids are the codes, so they differ across classes."""
    things = CITYSCAPES.thing_table
    return Panoptic.from_codes(codes, lambda code: (code // 1000, code * things[code // 1000]))


def clip(seed: int, frames: int = 6) -> list[tuple[Panoptic, Panoptic]]:
    """Truth, and a prediction with other outlines, no void, and some ids switched midway."""
    rng, pairs = np.random.default_rng(seed), []
    for time in range(frames):
        codes = _codes(seed, time)
        guess = np.where(codes == 1000 * VOID, 0, codes)
        guess += 500 * ((guess % 1000 % 4 == 1) & (time >= 3))
        pairs.append((_panoptic(_roughen(codes, rng, 2)), _panoptic(_roughen(guess, rng, 3))))
    return pairs


@jax.jit
def ideal_heads(frame: Panoptic[Array]) -> list[Float[Array, "h w _"]]:
    """The stride-4 logits, heatmap and offsets of a network that had learned this frame."""
    targets = make_targets(*frame[:3], CITYSCAPES.thing_table, sigma=8, small_area=0)
    logits = jax.nn.one_hot(targets.semantic, len(CITYSCAPES), axis=0)
    planes = (logits, targets.heatmap[None], targets.offsets)
    return [jnp.moveaxis(shrink(x, OUTPUT_STRIDE), 0, -1) for x in planes]
