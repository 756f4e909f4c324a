"""Mask2Former checkpoints as transformers saves them, without transformers or PyTorch."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vps_jax.config.model_settings import Mask2FormerSettings
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.display.overlays import track_color
from vps_jax.errors import UserError, choose
from vps_jax.io.files import File, local_path
from vps_jax.io.json_files import json_fields
from vps_jax.models import build_model
from vps_jax.models.variables import weight_shapes
from vps_jax.nn.backbones import SWIN_SIZES
from vps_jax.structures import LabelSpace
from vps_jax.weights.model_files import SavedModel
from vps_jax.weights.sources import fitted, from_torch_layout, locate, read_safetensors

_COCO_THINGS = 80
_COCO_SIZE = 800  # The short side that its models are tested at; also the default.
_UNUSED = re.compile(r"criterion\..*|.*relative_position_index|.*encoder\.swin\.layernorm\..*")

# Applied in order to a tensor's name, which then has only its leaf left to rename.
_RENAMES = (
    (r"^model\.pixel_level_module\.encoder\.", "backbone."),
    (r"^model\.pixel_level_module\.decoder\.", "pixel_decoder."),
    (r"^model\.transformer_module\.", "query_decoder."),
    (r"^class_predictor", "query_decoder.head.classes"),
    # Swin.
    (r"embeddings\.patch_embeddings\.projection", "stem"),
    (r"embeddings\.norm", "stem_norm"),
    (r"encoder\.layers\.(\d)\.downsample\.norm", r"merge\1_norm"),
    (r"encoder\.layers\.(\d)\.downsample\.reduction\.weight", r"merge\1_kernel"),
    (r"encoder\.layers\.(\d)\.blocks\.(\d+)", r"layer\1_\2"),
    (r"hidden_states_norms\.(stage\d)", r"\1_norm"),
    (r"self\.relative_position_bias_table", "position_bias"),
    (r"attention\.self\.", "attention."),
    (r"attention\.output\.dense", "attention.output"),
    (r"intermediate\.dense|fc1", "mlp_in"),
    (r"output\.dense|fc2", "mlp_out"),
    (r"layernorm_before|self_attn_layer_norm", "attention_norm"),
    (r"layernorm_after|final_layer_norm", "mlp_norm"),
    # The pixel decoder.
    (r"input_projections\.(\d)\.0", r"input\1"),
    (r"input_projections\.(\d)\.1", r"input\1_norm"),
    (r"adapter_1\.0", "lateral"),
    (r"adapter_1\.1", "lateral_norm"),
    (r"layer_1\.0", "fuse"),
    (r"layer_1\.1", "fuse_norm"),
    (r"mask_projection", "mask_features"),
    (r"self_attn\.sampling_offsets", "offsets"),
    (r"self_attn\.attention_weights", "weights"),
    (r"self_attn\.(value|output)_proj", r"\1"),
    # Both decoders, and the query decoder.
    (r"\.(?:en|de)coder\.layers\.(\d+)", r".layer\1"),
    (r"level_embed(\.weight)?$", "level_embedding"),
    (r"queries_features\.weight", "query_features"),
    (r"queries_embedder\.weight", "query_positions"),
    (r"\.decoder\.layernorm", ".head.norm"),
    (r"\.decoder\.mask_predictor\.mask_embedder\.(\d)\.0", r".head.mask\1"),
    (r"cross_attn_layer_norm", "cross_norm"),
    (r"cross_attn", "cross"),
    (r"self_attn", "attention"),
    (r"\.q_proj", ".query"),
    (r"\.k_proj", ".key"),
    (r"\.v_proj", ".value"),
    (r"\.out_proj", ".output"),
    (r"norm\.weight$", "norm.scale"),
    (r"\.weight$", ".kernel"),
)


def is_checkpoint(source: str) -> bool:
    """Whether `source` is a folder that transformers saved, or a Mask2Former's name on the hub.

    No other name goes to the hub, so a mistyped run folder stays on this machine.
    """
    folder = local_path(source)
    if not folder.exists():
        return bool(re.fullmatch(r"[\w.-]+/[\w.-]*mask2former[\w.-]*", source, re.IGNORECASE)) and (
            not folder.parent.exists()
        )
    return (folder / "config.json").is_file() and b'"model_type"' in (
        folder / "config.json"
    ).read_bytes()


def _converted(tensors: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tensors.items():
        if _UNUSED.fullmatch(name):
            continue
        parts = {name: value}
        if "in_proj_" in name:
            names = (name.replace("in_proj_", f"{letter}_proj.") for letter in "qkv")
            parts = dict(zip(names, np.array_split(value, 3)))
        for path, part in parts.items():
            for pattern, replacement in _RENAMES:
                path = re.sub(pattern, replacement, path)
            yield (
                path.replace(".", "/"),
                from_torch_layout(part) if path.endswith("kernel") else part,
            )


def _backbone_settings(swin: dict[str, Any]) -> dict[str, Any]:
    """A standard Swin goes by its name. Any other keeps its sizes in a `swin` section."""
    sizes = {
        "width": swin["embed_dim"],
        "depths": tuple(swin["depths"]),
        "window": swin["window_size"],
    }
    for name, standard in SWIN_SIZES.items():
        if sizes == standard:
            return {"backbone": name}
    return {"backbone": "swin_custom", "swin": sizes}


def _settings(config: dict[str, Any]) -> Mask2FormerSettings:
    swin = config["backbone_config"]
    if (config["model_type"], swin["model_type"], config.get("pre_norm", False)) != (
        "mask2former",
        "swin",
        False,
    ):
        raise UserError("only post-norm Mask2Former on a Swin backbone can be loaded.")
    heads = config["num_attention_heads"]
    return Mask2FormerSettings.from_dict(
        {
            "frames": 1,
            **_backbone_settings(swin),
            "pixel_decoder": {
                "width": config["feature_size"],
                "layers": config["encoder_layers"],
                "heads": heads,
                "hidden": config["encoder_feedforward_dim"],
            },
            "query_decoder": {
                "queries": config["num_queries"],
                "layers": config["decoder_layers"] - 1,  # transformers counts the first head.
                "heads": heads,
                "hidden": config["dim_feedforward"],
            },
        }
    )


def _label_set(names: tuple[str, ...], things: Sequence[str] | None) -> tuple[LabelSpace, str, int]:
    """The classes, the data set that they are from, and the short side to run at."""
    colors = tuple(track_color(index) for index in range(len(names)))
    is_coco = names[0] == "person" and names[_COCO_THINGS - 1 : _COCO_THINGS] == ("toothbrush",)
    dataset, size, known = "", _COCO_SIZE, None
    if names == CITYSCAPES.names:
        dataset, size, known, colors = "cityscapes", 1024, names[11:], CITYSCAPES.colors
    elif is_coco:
        dataset, known = "coco_panoptic", names[:_COCO_THINGS]
    things = known if things is None else things
    if things is None:
        raise UserError(
            "the checkpoint doesn't say which classes are things. Name them, as --things=A,B, "
            f"from: {', '.join(names)}."
        )
    for name in things:
        choose("class", name, dict.fromkeys(names))
    return LabelSpace(names, tuple(name in things for name in names), colors), dataset, size


def load_checkpoint(source: str, things: Sequence[str] | None = None) -> SavedModel:
    """From a folder or a name on the hub. `things` is needed unless the classes are known."""
    config_file = locate(source, "config.json")
    if config_file is None:
        raise UserError(f"{source}: no such folder, and no such model on the Hugging Face hub.")
    with json_fields(File.at(config_file)) as config:
        settings = _settings(config)
        # Some label sets list synonyms after the name, with commas between.
        names = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
        labels, dataset, size = _label_set(
            tuple(name.split(",")[0].strip() for name in names), things
        )
    expected = weight_shapes(build_model(settings, labels))
    advice = "Save the model with transformers' save_pretrained and its default settings."
    return SavedModel(
        weights=fitted(source, dict(_converted(read_safetensors(source))), expected, advice),
        labels=labels,
        settings=settings,
        size=size,
        frame_step=1,
        fill_void=False,
        tracker="memory",
        dataset=dataset,
        scenes={},
        data_checksum=None,
        trained_on=[dataset] if dataset else [],
    )
