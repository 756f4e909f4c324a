"""The training step and the loader."""

import time
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks import scenes
from benchmarks.networks import timed_training
from vps_jax.config.deeplab import vps_transformer
from vps_jax.config.loading import settings_of
from vps_jax.datasets.base import Frame, FrameSequence
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.io.files import File
from vps_jax.io.images import decode_values, encode_image
from vps_jax.io.scaling import resize_image, resize_slots
from vps_jax.models import build_model
from vps_jax.models.variables import init_weights
from vps_jax.structures import Clip, ClipSpec
from vps_jax.training.optimizer import make_optimizer
from vps_jax.training.step import TrainState, make_layout, make_step, split_weights

CROP = (512, 1024)


def training_step(config: ConfigDict, stage: ConfigDict) -> tuple[dict[str, Any], Clip]:
    """Times a step on one busy frame, with the loss and the optimiser. Also gives that clip."""
    truth = scenes.clip(0, frames=1)[0][0].with_round_table()
    clip = Clip(
        resize_image(scenes.picture(0), CROP)[None, None],
        resize_slots(truth.slots, CROP)[None, None],
        truth.classes[None],
        truth.track_ids[None],
        np.ones((1, *CROP), bool),
        np.zeros(1, bool),
    )
    settings = settings_of(config, {"batch_size": "1"})
    model, layout = build_model(settings.model, CITYSCAPES), make_layout(settings)
    optimizer = make_optimizer(settings.optimizer, 1e-5, steps=1000)
    params, statistics, frozen = split_weights(init_weights(model, seed=0), stage.frozen)
    state = TrainState(params, statistics, jax.jit(optimizer.init)(params))
    step = make_step(model, optimizer, layout, settings)
    inputs = layout.place_weights(frozen), layout.place_clips(clip), np.zeros(2, np.int32)
    return timed_training(step, layout.place_weights(state), *inputs), clip


def loader() -> dict[str, Any]:
    """Processor seconds for an augmented two-frame clip at 1024×2048, from PNG bytes."""
    from vps_jax.pipeline.loader import batches

    truth = scenes.clip(0, frames=1)[0][0]
    # Noise makes a picture as hard to decode as a photograph's 2 MB.
    noise = np.random.default_rng(0).integers(3, size=(*scenes.SIZE, 3), dtype=np.uint8)
    image = encode_image(resize_image(scenes.picture(0), scenes.SIZE) ^ noise)
    slots = encode_image(truth.slots)
    frames = [
        Frame(str(i), File("", lambda: image), lambda: truth._replace(slots=decode_values(slots)))
        for i in range(30)
    ]
    data, count = settings_of(vps_transformer()).data, 96
    stream = batches([FrameSequence("", frames)], ClipSpec(2), data, 8, 1, 0, range(count // 8))
    wall, processor = time.perf_counter(), time.process_time()
    assert sum(len(clips.images) for clips in stream) == count
    seconds = (time.process_time() - processor) / count
    return {
        "ours": seconds,
        "peer": None,
        "clips_a_second_a_core": 1 / seconds,
        "clips_a_second": count / (time.perf_counter() - wall),
        "png_mib": len(image) / 2**20,
    }
