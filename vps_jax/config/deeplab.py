"""Base recipes of the models that are built on Panoptic-DeepLab."""

from typing import Any

from ml_collections import ConfigDict

from vps_jax.config.model_settings import ViPDeepLabSettings, VPSTransformerSettings
from vps_jax.config.shared import new_config, shorten, stage, use_generated_scenes

_IMAGE_MODEL = ("backbone/*", "semantic/*", "instance/*")

# DeepLab2's Panoptic-DeepLab, as changes to the `model` section.
DEEPLAB2 = {
    "backbone": "resnet50_beta",
    "normalization": "centered",
    "align_corners": True,
    "batch_norm_epsilon": 1e-3,
    "batch_norm_decay": 0.99,
    "decoder": {
        "dense_aspp": True,
        "pool_norm": True,
        "pool_window": (1024, 2048),
        "coarsest_skip": 8,
        "dropout": 0.1,
        "init_deviation": 0.0,
    },
    "postprocess": {"nms_window": 13, "max_centers": 400},
}


def vps_transformer(variant: str = "") -> ConfigDict:
    """The paper's best model on Cityscapes-VPS, or its `demo` or `smoke` form."""
    config = new_config(
        VPSTransformerSettings(),
        stage1=stage(5e-5, video=False, frozen=("video/*", "flow/*"), steps=90_000),
        stage2=stage(1e-3, video=True, frozen=_IMAGE_MODEL, epochs=5),
        stage3=stage(1e-4, video=True, frozen=("*/bn/*",), epochs=30),
    )
    # These are torchvision's weights. timm's own are ten times as large, too large for that rate.
    config.update(pretrained="timm/resnet50.tv_in1k", tracker="flow")
    # At the paper's full rate the post-norm Transformer collapses to a constant, even with warm-up.
    config.stages.stage2.warmup_steps = 200
    config.optimizer.rate_factors = (("video/expansion/*", 1.0), ("video/*", 0.1))
    config.model.batch_norm_decay = 0.99
    config.model.decoder.init_deviation = 0.001
    config.model.flow.coarse_to_fine = True
    config.model.loss.warped_share = 0.25
    return _in_variant(config, variant, _VPS_TRANSFORMER_DEMO)


def vip_deeplab(variant: str = "") -> ConfigDict:
    """ViP-DeepLab with DeepLab2's recipe, which starts from a trained Panoptic-DeepLab."""
    config = new_config(
        ViPDeepLabSettings(),
        stage1=stage(2.5e-4, video=False, frozen=("next/*",), steps=0),
        stage2=stage(1e-3, video=True, frozen=_IMAGE_MODEL, steps=0),
        stage3=stage(2.5e-4, video=True, steps=120_000),
    )
    config.model.update(DEEPLAB2)
    config.model.decoder.pool_window = (512, 1024)
    config.update(init_from="models/panoptic_deeplab", tracker="next_frame", batch_size=16)
    config.data.update(crop=(512, 1024), frame_step=5)
    return _in_variant(config, variant, _VIP_DEEPLAB_DEMO)


def _in_variant(config: ConfigDict, variant: str, demo: dict[str, Any]) -> ConfigDict:
    if variant:
        use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_DEMO | demo)
    if variant == "smoke":
        shorten(config)
        config.data.holdout = 0.25  # One scene, for validation and its probe.
    return config


_DEMO = {
    "data.synthetic.obstructed": 0.25,
    "data.obstruct": 0.8,
    "model.backbone": "resnet10_thin",
    "model.batch_norm_decay": 0.9,
    "model.decoder.init_deviation": 0.0,
    "model.decoder.aspp_width": 32,
    "model.decoder.dropout": 0.0,
    "model.decoder.kernel_size": 3,
    "model.semantic": {"width": 32, "skip_widths": (16, 16, 16), "head_width": 32},
    "model.instance": {"width": 32, "skip_widths": (16, 16, 16), "head_width": 16},
    "model.loss.top_fraction": 0.3,
    "model.loss.small_instance_area": 400,
    "model.loss.sigma": 2,
    "model.loss.center_weight": 500.0,
    "model.loss.offset_weight": 0.2,
    "model.postprocess.center_threshold": 0.15,  # Behind obstructions, weak centres are guesses.
    "model.postprocess.nms_window": 11,
    "model.postprocess.max_centers": 32,
    "model.postprocess.stuff_area": 64,
    "stages.stage1.steps": 900,
    "stages.stage1.learning_rate": 1.5e-2,
    "stages.stage2.steps": 200,
    "stages.stage2.learning_rate": 1e-2,
    "stages.stage2.warmup_steps": None,
    "stages.stage3.steps": 720,
    # Frozen decoders can make little of the past, so the last stage is long and has a high rate.
    "stages.stage3.learning_rate": 4e-3,
}
_VPS_TRANSFORMER_DEMO = {
    "model.video.width": 64,
    "model.video.position_grid": (4, 8),
    "model.flow.width": 12,
    "model.flow.radii": (2, 2, 0, 0),
    "model.loss.warped_share": 0.0,
    "model.loss.smoothness_weight": 10.0,
}
_VIP_DEEPLAB_DEMO = {
    "init_from": "",
    "data.frame_step": 1,
    "model.backbone": "resnet10_thin_beta",
    "model.loss.next_offset_weight": 0.2,
    "stages.stage3.frozen": ("*/bn/*",),
}
