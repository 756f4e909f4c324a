"""Defaults of the models that are built on Panoptic-DeepLab."""

from typing import Any

from ml_collections import ConfigDict

from vps_jax.config.shared import shared, shorten, stage, use_generated_scenes

_IMAGE_MODEL = ("backbone/*", "semantic/*", "instance/*")

# DeepLab2's Panoptic-DeepLab, as changes to the `model` section.
DEEPLAB2 = {
    "backbone": "resnet50_beta",
    "normalization": "centered",
    "align_corners": True,
    "batch_norm_epsilon": 1e-3,
    "decoder": {
        "dense_aspp": True,
        "pool_norm": True,
        "pool_window": (1024, 2048),
        "coarsest_skip": 8,
        "dropout": 0.1,
    },
    "postprocess": {"nms_window": 13, "max_centers": 400},
}


def _panoptic_deeplab(family: str) -> ConfigDict:
    config = ConfigDict(shared())
    config.model = {
        "family": family,
        "backbone": "resnet50",
        "output_stride": 32,  # Or 16, with a ResNet.
        "normalization": "imagenet",  # Of pixels. `centered` is from −1 to 1.
        "align_corners": False,  # If so, the network sees frames padded to 32n + 1.
        "batch_norm_epsilon": 1e-5,
        "single_decoder": False,  # Puts the instance heads on the semantic decoder.
        "decoder": {
            "aspp_width": 256,
            "rates": (3, 6, 9),  # Of the ASPP, in cells of 32 pixels. They should fit in a crop.
            "dense_aspp": False,
            "pool_norm": False,
            "pool_window": (65_536, 65_536),  # Pixels. No frame is larger, so pooling is global.
            "coarsest_skip": 16,  # A stride.
            "dropout": 0.5,
            "kernel_size": 5,
        },
        "semantic": {"width": 256, "skip_widths": (128, 64, 32), "head_width": 256},
        "instance": {"width": 128, "skip_widths": (64, 32, 16), "head_width": 32},
        "loss": {
            "top_fraction": 0.2,
            "small_instance_area": 4096,
            "sigma": 8,
            "center_weight": 200.0,
            "peak_weight": 0.0,  # The heatmap's error weighs this much more at a centre.
            "offset_weight": 0.01,
            "balance": 0.0,  # Classes and objects weigh 1 / their area, to this power.
            "background_weight": 0.0,  # Above 0, void teaches that no object is there.
        },
        "postprocess": {
            "by_votes": False,  # Finds centres where the offsets lead, and not in the heatmap.
            "center_threshold": 0.1,
            "nms_window": 7,
            "max_centers": 200,
            "stuff_area": 2048,
        },
    }
    return config


def vps_transformer(variant: str = "") -> ConfigDict:
    """The paper's best model on Cityscapes-VPS, or its `demo` or `smoke` form."""
    config = _panoptic_deeplab("vps_transformer")
    config.update(pretrained="timm/resnet50.a1_in1k", tracker="flow")
    config.model.video = {
        "attention": "global",  # none, space, global or local
        "past_frames": 1,  # S, for global and local attention.
        "width": 1024,  # d
        "heads": 1,
        "position_grid": (32, 64),
        "pure": False,  # A plain Transformer block, at the backbone's width instead of d.
    }
    config.model.flow = {"enabled": True, "width": 32, "radii": (0, 3, 3, 4)}
    config.model.loss.update(
        photometric_weight=1.0, photometric_strides=(4, 8, 16), smoothness_weight=75.0
    )
    config.stages = {
        "stage1": stage(5e-5, video=False, frozen=("video/*", "flow/*"), steps=90_000),
        "stage2": stage(1e-3, video=True, frozen=_IMAGE_MODEL, epochs=5),
        "stage3": stage(1e-4, video=True, frozen=("*/bn/*",), epochs=30),
    }
    return _finished(config, variant, _VPS_TRANSFORMER_DEMO)


def vip_deeplab(variant: str = "") -> ConfigDict:
    """ViP-DeepLab with DeepLab2's recipe, which starts from a trained Panoptic-DeepLab."""
    config = _panoptic_deeplab("vip_deeplab")
    config.model.update(DEEPLAB2)
    config.model.loss.next_offset_weight = 0.01
    config.model.decoder.pool_window = (512, 1024)
    config.update(init_from="models/panoptic_deeplab", tracker="next_frame", batch_size=16)
    config.data.update(crop=(512, 1024), frame_step=5)
    config.stages = {
        "stage1": stage(2.5e-4, video=False, frozen=("next/*",), steps=0),
        "stage2": stage(1e-3, video=True, frozen=_IMAGE_MODEL, steps=0),
        "stage3": stage(2.5e-4, video=True, steps=120_000),
    }
    return _finished(config, variant, _VIP_DEEPLAB_DEMO)


def _finished(config: ConfigDict, variant: str, demo: dict[str, Any]) -> ConfigDict:
    config.lock()
    if variant:
        use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_DEMO | demo)
    if variant == "smoke":
        shorten(config)
    return config


_DEMO = {
    "model.backbone": "resnet10_thin",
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
    "model.postprocess.nms_window": 7,
    "model.postprocess.max_centers": 32,
    "model.postprocess.stuff_area": 64,
    "stages.stage1.steps": 1600,
    "stages.stage1.learning_rate": 1.5e-2,
    "stages.stage2.steps": 450,
    "stages.stage2.learning_rate": 1.2e-2,
    "stages.stage3.steps": 60,
    "stages.stage3.learning_rate": 1e-4,
}
_VPS_TRANSFORMER_DEMO = {
    "model.video.width": 64,
    "model.video.position_grid": (4, 8),
    "model.flow.width": 12,
    "model.flow.radii": (2, 2, 0, 4),
    "model.loss.smoothness_weight": 10.0,
}
_VIP_DEEPLAB_DEMO = {
    "init_from": "",
    "data.frame_step": 1,
    "model.backbone": "resnet10_thin_beta",
    "model.loss.next_offset_weight": 0.2,
    "stages.stage3.frozen": ("*/bn/*",),
}
