"""Mask2Former on Swin-T at 512×1024, beside transformers."""

import functools
import importlib.util
import types
from typing import Any

import jax
import numpy as np
from jaxtyping import Float32

from benchmarks import scenes
from benchmarks.networks import Stream
from benchmarks.timing import PeerMissing, median_seconds, unless_missing
from benchmarks.training import CROP, training_step
from vps_jax.config.mask2former import mask2former as defaults
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.io.scaling import resize_slots
from vps_jax.models.queries.postprocess import postprocess
from vps_jax.models.variables import as_variables
from vps_jax.nn.layers import normalize_images
from vps_jax.structures import VOID

_QUERIES = 100


def _ideal_outputs() -> tuple[Float32[np.ndarray, "Q _"], Float32[np.ndarray, "Q h w"]]:
    """The class and mask logits of a network that had learned a busy frame."""
    truth = scenes.clip(0, frames=1)[0][1]
    slots = resize_slots(truth.slots, (CROP[0] // 4, CROP[1] // 4))
    classes = np.minimum(truth.with_round_table().classes[:_QUERIES], len(CITYSCAPES))
    masks = slots == np.arange(_QUERIES)[:, None, None]
    return np.eye(len(CITYSCAPES) + 1, dtype="f4")[classes] * 10, masks.astype("f4") * 10 - 5


def _peer(image: np.ndarray) -> tuple[Any, Any, Any]:
    """transformers' model with random weights, its input, and the context for our precision."""
    if not importlib.util.find_spec("transformers"):
        raise PeerMissing("install the `peer` extra")
    import torch
    import transformers

    swin = transformers.SwinConfig(out_features=[f"stage{n}" for n in (1, 2, 3, 4)])
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_labels=len(CITYSCAPES))
    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    normalized = normalize_images(jax.device_put(image[None]), np.dtype("f4"))
    pixels = torch.tensor(np.array(normalized), device=device)
    precision = torch.autocast(device, torch.bfloat16, enabled=device != "cpu")
    model = transformers.Mask2FormerForUniversalSegmentation(config).to(device)  # type: ignore[arg-type]
    return model, pixels.permute(0, 3, 1, 2), precision


def _image_config() -> Any:
    config = defaults()
    config.model.frames, config.tracker = 1, "none"
    return config


def mask2former() -> dict[str, Any]:
    """Random weights find nothing, so each side then post-processes the same realistic outputs."""
    stream, (classes, masks) = Stream(_image_config(), CROP), _ideal_outputs()
    outputs = jax.device_put((classes, masks[:, None]))

    def finish() -> Any:
        return jax.device_get(postprocess(*outputs, CITYSCAPES, np.array(CROP)))

    @unless_missing
    def peer() -> float:
        model, pixels, precision = _peer(stream.frames[0])
        import torch
        import transformers

        processor, stuff = transformers.Mask2FormerImageProcessor(), set(range(11))
        ideal = types.SimpleNamespace(
            class_queries_logits=torch.tensor(classes[None], device=pixels.device),
            masks_queries_logits=torch.tensor(masks[None], device=pixels.device),
        )

        def run() -> Any:
            with torch.inference_mode(), precision:
                model.eval()(pixels)
                return processor.post_process_panoptic_segmentation(
                    ideal, 0.8, label_ids_to_fuse=stuff, target_sizes=[CROP]
                )[0]["segmentation"].cpu()

        return median_seconds(run, rounds=5)[0]

    network, tail = median_seconds(stream, finish, rounds=5)
    return stream.figures(network + tail) | {"postprocess": tail} | peer()


def mask2former_video() -> dict[str, Any]:
    """Streamed two-frame clips, beside our own clips run one by one."""
    config = defaults()
    config.tracker = "clip"
    stream = Stream(config, CROP)

    @jax.jit
    def whole(variables: Any, frames: jax.Array) -> Any:
        classes, masks, _ = stream.predictor.model.apply(variables, frames[None])  # type: ignore[misc]
        return postprocess(classes[0], masks[0], CITYSCAPES, np.array(CROP))

    clip = functools.partial(whole, as_variables(stream.saved.weights), stream.frames)
    ours, peer = median_seconds(stream, clip, rounds=5)
    return stream.figures(ours) | {"peer": peer}


def train_mask2former() -> dict[str, Any]:
    config = _image_config()
    figures, clip = training_step(config, config.stages.train)

    @unless_missing
    def peer() -> float:
        model, pixels, precision = _peer(clip.images[0, 0])
        import torch

        slots = [slot for slot in np.unique(clip.slots) if clip.classes[0, slot] != VOID]
        masks = torch.tensor(clip.slots[0] == np.array(slots)[:, None, None], device=pixels.device)
        classes = torch.tensor(clip.classes[0, slots], device=pixels.device).long()
        optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

        def run() -> float:
            with precision:
                loss = model(pixels, mask_labels=[masks.float()], class_labels=[classes]).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()

        return median_seconds(run, rounds=3)[0]

    return figures | peer()
