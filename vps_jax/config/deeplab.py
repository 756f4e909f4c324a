"""Defaults of the models that are built on Panoptic-DeepLab."""

from ml_collections import ConfigDict

from vps_jax.config.shared import shared, shorten, stage, use_generated_scenes


def vps_transformer(variant: str = "") -> ConfigDict:
    """The paper's best model on Cityscapes-VPS, or its `demo` or `smoke` form."""
    config = ConfigDict(shared())
    config.pretrained = "timm/resnet50.a1_in1k"
    config.model = {
        "family": "vps_transformer",
        "backbone": "resnet50",
        "decoder": {"aspp_width": 256, "dropout": 0.5, "kernel_size": 5},
        "semantic": {"width": 256, "skip_widths": (128, 64, 32), "head_width": 256},
        "instance": {"width": 128, "skip_widths": (64, 32, 16), "head_width": 32},
        "video": {
            "attention": "global",  # none, space, global or local
            "past_frames": 1,  # S, for global and local attention.
            "width": 1024,  # d
            "heads": 1,
            "position_grid": (32, 64),
        },
        "flow": {"enabled": True, "width": 32, "radii": (0, 3, 3, 4)},
        "loss": {
            "top_fraction": 0.2,
            "small_instance_area": 4096,
            "sigma": 8,
            "center_weight": 200.0,
            "offset_weight": 0.01,
            "background_weight": 0.0,  # Above 0, void teaches that no object is there.
            "photometric_weight": 1.0,
            "photometric_strides": (4, 8, 16),
            "smoothness_weight": 75.0,
        },
        "postprocess": {
            "center_threshold": 0.1,
            "nms_window": 7,
            "max_centers": 200,
            "stuff_area": 2048,
        },
    }
    config.stages = {
        "stage1": stage(5e-5, video=False, frozen=("video/*", "flow/*"), steps=90_000),
        "stage2": stage(
            1e-3, video=True, frozen=("backbone/*", "semantic/*", "instance/*"), epochs=5
        ),
        "stage3": stage(1e-4, video=True, frozen=("*/bn/*",), epochs=30),
    }
    config.lock()
    if variant:
        use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_VPS_TRANSFORMER_DEMO)
    if variant == "smoke":
        shorten(config)
    return config


_VPS_TRANSFORMER_DEMO = {
    "model.backbone": "resnet10_thin",
    "model.decoder": {"aspp_width": 32, "dropout": 0.0, "kernel_size": 3},
    "model.semantic": {"width": 32, "skip_widths": (16, 16, 16), "head_width": 32},
    "model.instance": {"width": 32, "skip_widths": (16, 16, 16), "head_width": 16},
    "model.video.width": 64,
    "model.video.position_grid": (4, 8),
    "model.flow.width": 12,
    "model.flow.radii": (2, 2, 0, 4),
    "model.loss.top_fraction": 0.3,
    "model.loss.small_instance_area": 400,
    "model.loss.sigma": 2,
    "model.loss.center_weight": 500.0,
    "model.loss.offset_weight": 0.2,
    "model.loss.smoothness_weight": 10.0,
    "model.postprocess.max_centers": 32,
    "model.postprocess.stuff_area": 64,
    "stages.stage1.steps": 2200,
    "stages.stage1.learning_rate": 1.5e-2,
    "stages.stage2.steps": 550,
    "stages.stage2.learning_rate": 1.2e-2,
    "stages.stage3.steps": 60,
    "stages.stage3.learning_rate": 1e-4,
}
