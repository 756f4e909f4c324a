"""VPS-Transformer and ViP-DeepLab at full size, beside DeepLab2."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import scenes
from benchmarks.networks import Stream
from benchmarks.peers import run_deeplab2
from benchmarks.timing import median_seconds, unless_missing
from benchmarks.training import training_step
from vps_jax.config import deeplab as defaults
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.models.deeplab.postprocess import postprocess
from vps_jax.models.deeplab.targets import make_targets
from vps_jax.models.variables import as_variables
from vps_jax.nn.backbones import BACKBONES
from vps_jax.nn.layers import normalize_images
from vps_jax.structures import OUTPUT_STRIDE, Detection, Panoptic
from vps_jax.tracking import TRACKERS, Tracking


@unless_missing
def _deeplab2_frame(frames: np.ndarray, backbone: str) -> float:
    images = np.pad(frames, ((0, 0), (0, 1), (0, 1), (0, 0)))
    config = "cityscapes_dvps/vip_deeplab/resnet50_beta_os32"
    return float(run_deeplab2("predict", config, images=images, backbone=backbone)["seconds"])


def vps_transformer() -> dict[str, Any]:
    """`global_s1`, beside ViP-DeepLab on ResNet-50, and beside its own backbone alone."""
    config = defaults.vps_transformer()
    stream = Stream(config, scenes.SIZE)

    @jax.jit
    def backbone(variables: Any, image: jax.Array) -> Any:
        own = {name: collection["backbone"] for name, collection in variables.items()}
        dtype = stream.predictor.model.dtype
        return BACKBONES["resnet50"]().apply(own, normalize_images(image[None], dtype))

    heads = itertools.cycle([scenes.ideal_heads(truth) for _, truth in scenes.clip(0, frames=2)])
    flow = jnp.full((*np.array(scenes.SIZE) // OUTPUT_STRIDE, 2), 2.5)
    tracking = Tracking(TRACKERS["flow"])

    def postprocess_and_track() -> Panoptic:
        found, _ = postprocess(*next(heads), CITYSCAPES, **config.model.postprocess)
        return jax.device_get(tracking.step(Detection(found, flow)))

    bare = functools.partial(backbone, as_variables(stream.saved.weights), stream.frames[0])
    ours, alone, tail = median_seconds(stream, bare, postprocess_and_track)
    return {
        **stream.figures(ours),
        "times_the_backbone": ours / alone,
        "postprocess_and_track_share": tail / ours,
        "objects_in_postprocessing": np.count_nonzero(postprocess_and_track().track_ids).item(),
        **_deeplab2_frame(stream.frames, "resnet50"),
    }


def vip_deeplab() -> dict[str, Any]:
    stream = Stream(defaults.vip_deeplab(), scenes.SIZE)
    figures = stream.figures(*median_seconds(stream, rounds=3))
    return figures | _deeplab2_frame(stream.frames, "resnet50_beta")


def train_deeplab() -> dict[str, Any]:
    """One clip of Panoptic-DeepLab. We build the targets within the step, and DeepLab2 before."""
    config = defaults.vps_transformer()
    config.model.update(defaults.DEEPLAB2)
    config.model.decoder.pool_window = (512, 1024)
    figures, clip = training_step(config, config.stages.stage1)

    @unless_missing
    def peer() -> float:
        slots, classes, ids = jax.device_put((clip.slots[0, 0], clip.classes[0], clip.track_ids[0]))
        targets = make_targets(slots, classes, ids, CITYSCAPES.thing_table, 8, 4096)
        maps = {
            "image": clip.images[0, 0],
            "semantic_gt": targets.semantic,
            "semantic_loss_weight": targets.semantic_weight,
            "instance_center_gt": targets.heatmap,
            "center_loss_weight": targets.heatmap_weight,
            "instance_regression_gt": np.moveaxis(np.asarray(targets.offsets), 0, -1),
            "regression_loss_weight": targets.offset_weight,
        }
        inputs: dict[str, Any] = {
            key: np.pad(x, [(0, 1), (0, 1), (0, 0)][: x.ndim])[None].astype(
                "i4" if key == "semantic_gt" else "f4"
            )
            for key, x in maps.items()
        }
        name = "cityscapes/panoptic_deeplab/resnet50_beta_os32"
        return float(run_deeplab2("train_step", name, **inputs)["seconds"])

    return figures | peer()
