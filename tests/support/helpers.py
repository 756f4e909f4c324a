"""Small builders that several test files share."""

import io
import zipfile

import numpy as np
from PIL import Image

from vps_jax import VOID, LabelSpace, Panoptic
from vps_jax.config.loading import load_config
from vps_jax.datasets.synthetic import street
from vps_jax.models import build_model
from vps_jax.models.variables import weight_shapes
from vps_jax.weights.model_files import SavedModel, save_model

# Three stuff classes and two thing classes.
LABELS = LabelSpace(
    ("road", "sky", "wall", "car", "person"),
    (False, False, False, True, True),
    ((128, 64, 128), (70, 130, 180), (102, 102, 156), (0, 0, 142), (220, 20, 60)),
)
_LETTERS = {"R": 0, "S": 1, "W": 2, "c": 3, "p": 4, "v": VOID}


def row(text):
    """A frame of one row: R, S and W are stuff, cN is car N, pN person N, and v void."""
    words = text.split()
    return Panoptic.from_maps([[_LETTERS[w[0]] for w in words]], [[int(w[1:] or 0) for w in words]])


def same_maps(first, second):
    return np.array_equal(first.semantic, second.semantic) and np.array_equal(
        first.instance, second.instance
    )


def png(pixels):
    buffer = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(buffer, "PNG")
    return buffer.getvalue()


def step_pixels(semantic, instance):
    return np.stack([semantic, *np.divmod(np.int32(instance), 256)], -1).astype(np.uint8)


def rgb_pixels(ids):
    return np.stack([ids % 256, ids // 256 % 256, ids // 65536], -1).astype(np.uint8)


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_zip(target, files):
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return target


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def randomized(weights, seed=0):
    """Every weight and statistic drawn afresh, at a scale that keeps activations alive."""
    rng = np.random.default_rng(seed)

    def draw(path, shape):
        if path.endswith(("/var", "/scale")):
            return rng.uniform(0.7, 1.3, shape)
        fan_in = np.prod(shape[:-1]) if path.endswith("kernel") else 16
        return rng.normal(0, fan_in**-0.5, shape)

    return {path: draw(path, x.shape).astype(np.float32) for path, x in weights.items()}


def save_random_model(folder):
    """The smoke run's network with random weights, biased so that they find objects."""
    config = load_config("configs/global_s1.py:smoke")
    weights = randomized(weight_shapes(build_model(config.model, street.LABELS)), seed=9)
    weights["semantic/logits/bias"][-1] += 1
    weights["instance/center/bias"] += 1
    data = ("synthetic", config.data.synthetic.to_dict(), None, [])
    save_model(folder, SavedModel(weights, street.LABELS, config.model, 64, 1, True, "flow", *data))
    return folder
