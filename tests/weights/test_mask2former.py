import dataclasses
import json

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
from scipy import ndimage, special

import vps_jax
from tests.support.fixtures import street_frame
from tests.support.helpers import LABELS, png, write_tree
from vps_jax import VOID, LabelSpace
from vps_jax.config.loading import load_config
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.models import build_model
from vps_jax.models.mask2former.query_decoder import DecoderLayer
from vps_jax.models.queries.postprocess import postprocess
from vps_jax.models.variables import as_variables, weight_shapes
from vps_jax.nn.layers import IMAGENET_MEAN, IMAGENET_STD
from vps_jax.ops.deformable import deformable_sample
from vps_jax.weights import hugging_face
from vps_jax.weights.initial import initial_weights
from vps_jax.weights.model_files import load_model


def hub_config(width=96, depths=(2, 2, 6, 2), window=7, queries=100, names=CITYSCAPES.names):
    heads = [width // 32 << level for level in range(4)]
    swin = {"embed_dim": width, "depths": depths, "num_heads": heads, "window_size": window}
    return {
        "model_type": "mask2former",
        "backbone_config": {"model_type": "swin", **swin},
        "id2label": {str(index): name for index, name in enumerate(names)},
        "num_queries": queries,
        "feature_size": 256,
        "encoder_layers": 6,
        "encoder_feedforward_dim": 1024,
        "decoder_layers": 10,
        "dim_feedforward": 2048,
        "num_attention_heads": 8,
    }


def swin_sizes(saved):
    swin = build_model(saved.settings, saved.labels).bind({}).backbone
    return swin.width, swin.depths, swin.window


@pytest.mark.parametrize(
    ("config", "count"),
    [
        (hub_config(), 47_408_279),
        (hub_config(depths=(2, 2, 18, 2)), 68_726_183),
        (hub_config(128, (2, 2, 18, 2), 12), 106_890_837),
        (hub_config(192, (2, 2, 18, 2), 12, 200), 215_508_625),
    ],
    ids="TSBL",
)
def test_parameter_counts_are_those_of_transformers(config, count):
    labels = LabelSpace(tuple(map(str, range(28))), (False,) * 28, ((0, 0, 0),) * 28)
    shapes = weight_shapes(build_model(hugging_face._settings(config), labels, "bfloat16"))
    assert sum(shape.size for shape in shapes.values()) == count


@pytest.mark.parametrize(
    ("sizes", "name"),
    [
        ((96, (2, 2, 6, 2), 7), "swin_tiny"),
        ((96, (2, 2, 18, 2), 7), "swin_small"),
        ((128, (2, 2, 18, 2), 12), "swin_base"),
        ((192, (2, 2, 18, 2), 12), "swin_large"),
        ((192, (2, 2, 18, 2), 7), "swin_custom"),
        ((32, (1, 1, 2, 1), 4), "swin_custom"),
    ],
)
def test_import_names_the_true_backbone(sizes, name, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(hugging_face, "read_safetensors", lambda source: {})
    monkeypatch.setattr(hugging_face, "weight_shapes", lambda model: {})
    write_tree(tmp_path, {"hub/config.json": json.dumps(hub_config(*sizes))})
    assert f", {name}, " in cli("import", f"--source={tmp_path}/hub", f"--output={tmp_path}/out")
    saved = load_model(tmp_path / "out")
    assert saved.settings.backbone == name and swin_sizes(saved) == sizes


def test_stored_sizes_outrank_the_backbones_name(tmp_path):
    """Version 0.1.0 stored every imported Swin as swin_tiny, with its sizes beside it."""
    settings = {
        "family": "mask2former",
        "frames": 1,
        "backbone": "swin_tiny",
        "swin": {"width": 192, "depths": [2, 2, 18, 2], "window": 12},
        "pixel_decoder": {"width": 256, "layers": 6, "heads": 8, "hidden": 1024},
        "query_decoder": {"queries": 200, "layers": 9, "heads": 8, "hidden": 2048},
    }
    header = {
        "format_version": 1,
        "labels": dataclasses.asdict(LABELS),
        "settings": settings,
        "size": 800,
        "frame_step": 1,
        "fill_void": False,
        "tracker": "memory",
        "dataset": "",
        "scenes": {},
        "data_checksum": None,
        "trained_on": [],
        "stretch": False,
    }
    safetensors.numpy.save_file({}, tmp_path / "model.safetensors", {"vps_jax": json.dumps(header)})
    assert swin_sizes(load_model(tmp_path)) == (192, (2, 2, 18, 2), 12)


def test_deformable_sampling_matches_scipy():
    rng = np.random.default_rng(0)
    levels = [rng.normal(size=(2, *size, 3)).astype("f4") for size in ((3, 4), (6, 8))]
    points, weights = rng.uniform(-0.5, 1.5, (2, 30, 2, 4, 2)), rng.random((2, 30, 2, 4))
    expected = np.zeros((2, 30, 3))
    for item, level, channel in np.ndindex(2, 2, 3):
        plane = levels[level][item, ..., channel]
        where = np.moveaxis(points[item, :, level, :, ::-1] * plane.shape - 0.5, -1, 0)
        read = ndimage.map_coordinates(plane, where, order=1, mode="grid-constant")
        expected[item, :, channel] += (read * weights[item, :, level]).sum(-1)
    np.testing.assert_allclose(deformable_sample(levels, points, weights), expected, atol=1e-5)


def frame_postprocess(class_logits, mask_logits, *args, **kwargs):
    clip = postprocess(class_logits, mask_logits[:, None], *args, **kwargs)
    return clip._replace(slots=clip.slots[0])


def plain_postprocess(class_logits, mask_logits):
    probabilities = special.softmax(class_logits, -1)
    scores, classes = probabilities.max(-1), probabilities.argmax(-1)
    kept = (classes < len(LABELS)) & (scores > 0.8)
    masks = ndimage.zoom(mask_logits[kept], (1, 4, 4), order=1, mode="nearest", grid_mode=True)
    masks = special.expit(masks[:, :60, :90])
    winner = (scores[kept, None, None] * masks).argmax(0)
    semantic, instance = np.full(winner.shape, VOID), np.zeros(winner.shape, int)
    for query, (label, mask) in enumerate(zip(classes[kept], masks >= 0.5)):
        painted = (winner == query) & mask
        if painted.any() and (winner == query).sum() / mask.sum() >= 0.8:
            semantic[painted] = label
            instance[painted] = (instance.max() + 1) * LABELS.is_thing[label]
    return semantic, instance


@pytest.mark.parametrize("seed", range(1, 6))
def test_postprocess_matches_the_plain_form(seed):
    rng = np.random.default_rng(seed)
    class_logits = rng.normal(0, 7, (20, len(LABELS) + 1)).astype("f4")
    centers = rng.uniform(0, (16, 24), (20, 2))[..., None, None]
    distances = np.linalg.norm(np.indices((16, 24)) - centers, axis=1)
    mask_logits = (2 * (rng.uniform(1, 4, (20, 1, 1)) - distances)).astype("f4")
    ours = frame_postprocess(class_logits, mask_logits, LABELS, np.array([60, 90]))
    semantic, instance = plain_postprocess(class_logits, mask_logits)
    assert instance.any() and not ours.slots[60:].any() and not ours.slots[:, 90:].any()
    np.testing.assert_array_equal(ours.semantic[:60, :90], semantic)
    np.testing.assert_array_equal(ours.instance[:60, :90], instance)
    filled = frame_postprocess(
        class_logits, mask_logits, LABELS, np.array([60, 90]), fill_void=True
    )
    filled, known = filled.semantic[:60, :90], semantic != VOID
    assert (filled != VOID).all() and np.array_equal(filled[known], semantic[known])


def test_queries_road_car_road_person_are_three_segments():
    class_logits = 20 * np.eye(6, dtype="f4")[[0, 3, 0, 4]]
    mask_logits = (20 * np.eye(4, dtype="f4") - 10)[:, None]
    result = frame_postprocess(class_logits, mask_logits, LABELS, np.array([4, 16]))
    assert result.semantic[0, 1::4].tolist() == [0, 3, 0, 4] and len(np.unique(result.slots)) == 3


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"config.json": hub_config(), "pytorch_model.bin": {}}, [], "save_pretrained"),
        ({"config.json": hub_config(names=("floor", "box"))}, [], "--things=A,B"),
        (
            {"config.json": hub_config(names=("floor", "box"))},
            ["--things=cat"],
            "unknown class 'cat'",
        ),
        ({"config.json": hub_config() | {"model_type": "detr"}}, [], "only post-norm Mask2Former"),
    ],
)
def test_checkpoints_that_cannot_load(files, flags, message, cli, tmp_path):
    folder = write_tree(tmp_path / "model", {name: json.dumps(x) for name, x in files.items()})
    write_tree(tmp_path, {"frames/1.png": png(street_frame(0, 0)[0])})
    words = (f"--model={folder}", f"--input={tmp_path}/frames", f"--output={tmp_path}/out", *flags)
    assert message in cli("predict", *words, fails=True)


def test_only_mask2former_names_go_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert hugging_face.is_checkpoint("facebook/mask2former-swin-tiny-cityscapes-panoptic")
    assert not any(map(hugging_face.is_checkpoint, ["runs/mask2former", "my/secret_run"]))


def outputs_and_attention_masks(saved, clips):
    @jax.jit
    def run(variables, clips):
        masks = []

        def record(method, arguments, options, context):
            if isinstance(context.module, DecoderLayer) and context.method_name == "__call__":
                masks.append(arguments[-1])
            return method(*arguments, **options)

        with nn.intercept_methods(record):
            return build_model(saved.settings, saved.labels).apply(variables, clips), masks

    return run(as_variables(saved.weights), clips)


@pytest.mark.peer
@pytest.mark.parametrize(("window", "size"), [(7, (96, 160)), (12, (224, 128))])
def test_matches_transformers_and_predicts(window, size, cli, tmp_path):
    import torch
    import transformers

    stages = [f"stage{level}" for level in (1, 2, 3, 4)]
    swin = transformers.SwinConfig(window_size=window, out_features=stages)
    config = transformers.Mask2FormerConfig(
        backbone_config=swin, id2label=dict(enumerate(CITYSCAPES.names))
    )
    torch.manual_seed(0)
    peer = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    images = np.stack([street_frame(0, time, size)[0] for time in range(2)])
    with torch.no_grad():
        for tensor in peer.parameters():
            tensor += torch.randn_like(tensor) * (
                0.1 if tensor.ndim == 1 else 0.5 / tensor[0].numel() ** 0.5
            )
        inputs = torch.tensor((images - IMAGENET_MEAN) / IMAGENET_STD).float().permute(0, 3, 1, 2)
    peer.save_pretrained(tmp_path / "model")

    saved = vps_jax.load(tmp_path / "model").saved
    assert saved.labels.same_classes(CITYSCAPES) and saved.size == 1024
    outputs, masks = outputs_and_attention_masks(saved, images[:, None])

    # A mask logit within rounding of 0 may fall on either side, which changes all later layers.
    # So the peer attends where we do, after its own choice has been compared with ours.
    differing, waiting = [], [torch.tensor(np.array(mask)) for mask in masks]

    def use_our_mask(module, arguments, result):
        if not waiting:
            return result
        ours = ~waiting.pop(0).repeat_interleave(config.num_attention_heads, 0)
        theirs = result[1] & ~result[1].all(-1, keepdim=True)
        differing.append((ours != theirs).sum().item() // config.num_attention_heads)
        return result[0], ours

    peer.model.transformer_module.decoder.mask_predictor.register_forward_hook(use_our_mask)
    with torch.no_grad():
        expected = peer(pixel_values=inputs)
    print(differing, "of", sum(mask.size for mask in masks), "mask cells differ")
    assert len(differing) == 9 and sum(differing) <= 2
    for ours, theirs in zip(
        outputs, (expected.class_queries_logits, expected.masks_queries_logits)
    ):
        error = (
            np.abs(ours.reshape(theirs.shape) - theirs.numpy()).max() / theirs.abs().max().item()
        )
        print(window, ours.shape, error)
        assert error < 1e-4

    write_tree(tmp_path, {f"frames/{time}.png": png(image) for time, image in enumerate(images)})
    words = (f"--model={tmp_path}/model", f"--input={tmp_path}/frames", f"--output={tmp_path}/out")
    assert "Wrote 2 frames" in cli("predict", *words, "--size=96")

    if window == 7:  # The Swin-T recipe starts from such a checkpoint.
        recipe = load_config("configs/mask2former_swin_t.py", {"init_from": f"{tmp_path}/model"})
        start = initial_weights(build_model(recipe.model, LABELS), recipe, saved, True)
        replaced = {path for path, x in start.items() if x is not saved.weights[path]}
        assert replaced == {f"query_decoder/head/classes/{leaf}" for leaf in ("kernel", "bias")}
