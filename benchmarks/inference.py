"""VPS-Transformer's streaming step at full size."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import scenes
from benchmarks.timing import median_seconds, seconds
from vps_jax.config.deeplab import vps_transformer as default_config
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.model_files import SavedModel
from vps_jax.models import build_model
from vps_jax.models.deeplab.postprocess import postprocess
from vps_jax.models.variables import as_variables, init_weights
from vps_jax.nn.backbones import BACKBONES
from vps_jax.nn.layers import normalize_images
from vps_jax.predict import Predictor
from vps_jax.structures import OUTPUT_STRIDE, Detection, Panoptic
from vps_jax.tracking import TRACKERS


def vps_transformer() -> dict[str, Any]:
    """`global_s1` from uint8 pixels to the tracked result, beside its own backbone alone."""
    config = default_config()
    model = build_model(config.model, CITYSCAPES)
    weights = init_weights(model, seed=0)
    # Random weights find no object, which would spare the grouping. These fill every slot.
    weights["instance/center/bias"] += 1e3
    saved = SavedModel(weights, CITYSCAPES, config.model, 1024, 1, False, "flow", "", {}, "", [])
    frames = np.random.default_rng(0).integers(256, size=(2, *scenes.SIZE, 3), dtype=np.uint8)
    stream = Predictor(saved).stream(itertools.cycle(frames))
    first_frame = seconds(lambda: next(stream))

    prefix = "backbone/"
    backbone_weights = {
        p.removeprefix(prefix): x for p, x in weights.items() if p.startswith(prefix)
    }

    @jax.jit
    def backbone(variables: Any, image: jax.Array) -> Any:
        return BACKBONES["resnet50"]().apply(variables, normalize_images(image[None], model.dtype))

    heads = itertools.cycle([scenes.ideal_heads(truth) for _, truth in scenes.clip(0, frames=2)])
    flow = jnp.full((*np.array(scenes.SIZE) // OUTPUT_STRIDE, 2), 2.5)
    finish = functools.partial(postprocess, labels=CITYSCAPES, **config.model.postprocess)
    example = Detection(finish(*next(heads))[0], flow)
    state = TRACKERS["flow"].start(example)

    def postprocess_and_track() -> Panoptic:
        nonlocal state
        state, tracked = TRACKERS["flow"].step(state, Detection(finish(*next(heads))[0], flow))
        return jax.device_get(tracked)

    bare = functools.partial(backbone, as_variables(backbone_weights), frames[0])
    ours, peer, tail = median_seconds(lambda: next(stream), bare, postprocess_and_track)
    return {
        "ours": ours,
        "peer": peer,
        "peer_name": "our ResNet-50 alone",
        "times_the_backbone": ours / peer,
        "postprocess_and_track": tail,
        "postprocess_and_track_share": tail / ours,
        "objects_in_postprocessing": int(example.panoptic.track_ids.max()),
        "first_frame_with_compilation": first_frame,
        "precision": model.dtype.name,
    }
