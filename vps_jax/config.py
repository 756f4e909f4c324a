"""Default settings, which the files in configs/ change a few lines at a time."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vps_jax.errors import UserError


def stage(learning_rate: float, video: bool, frozen: tuple[str, ...] = (), **length: float) -> dict:
    """One stage of training. Its length is `steps` or, where that is None, `epochs`."""
    return {
        "steps": length.get("steps", placeholder(int)),
        "epochs": float(length.get("epochs", 0)),
        "learning_rate": learning_rate,
        "video": video,  # Clips, or single frames.
        "frozen": frozen,  # Patterns of paths whose parameters and statistics stay as they are.
    }


def synthetic_scenes() -> dict:
    """How much `synthetic` generates. Frames are twice as wide as high."""
    return {
        "height": 128,
        "train_scenes": 300,
        "train_frames": 4,
        "val_scenes": 16,
        "val_frames": 16,
    }


def _shared() -> dict:
    return {
        "seed": 0,
        "init_from": "",  # A run or a model folder to take weights from.
        "pretrained": "",  # The backbone's weights: a Hugging Face name, or a local path.
        "precision": "auto",
        "batch_size": 8,
        "tracker": "flow",
        "log_every": 50,  # Steps.
        "checkpoint_every": 1000,
        "validate_every": 5000,
        "optimizer": {
            "schedule": "polynomial",  # Or cosine.
            "warmup_steps": 0,
            "final_rate": 0.0,
            "backbone_factor": 1.0,  # On the backbone's rate.
            "weight_decay": 0.0,
            "no_decay": (
                "*norm/*",
                "*/bn/*",
                "*/position_bias",
                "query_decoder/query_*",
                "query_decoder/level_embedding",
            ),
            "max_gradient_norm": 0.0,  # 0 is no clipping.
        },
        "data": {
            "name": "cityscapes_vps",
            "source": "",  # Folders or zips, with commas between.
            "dir": "",  # Where prepared data is kept; TFDS's own folder by default.
            "size": 1024,  # Frames are scaled to this short side, in training and after it.
            "crop": (1024, 2048),
            "scale": (0.5, 2.0),
            "focus": 0.0,  # The share of crops that are placed over an object.
            "flip": True,
            "color_jitter": 0.0,
            "frame_step": 1,  # Video frames between the frames of a clip.
            "balance": 0.0,  # 0 draws all labelled frames alike, 1 all sequences alike.
            "holdout": 0.02,  # The share of train that is kept for validation.
            "threads": 8,
            "synthetic": synthetic_scenes(),
        },
    }


def vps_transformer(variant: str = "") -> ConfigDict:
    """The paper's best model on Cityscapes-VPS, or its `demo` or `smoke` form."""
    config = ConfigDict(_shared())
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
        _use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_VPS_TRANSFORMER_DEMO)
    if variant == "smoke":
        _shorten(config)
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


def mask2former(variant: str = "") -> ConfigDict:
    """Mask2Former-VPS on Swin-T with the report's optimiser, or its `demo` or `smoke` form."""
    config = ConfigDict(_shared())
    config.update(batch_size=6, tracker="clip")
    config.optimizer.update(
        schedule="cosine",
        final_rate=1e-6,
        backbone_factor=0.1,
        weight_decay=0.05,
        max_gradient_norm=0.01,
    )
    config.model = {
        "family": "mask2former",
        "frames": 2,  # That share their queries. 1 is the image model, which needs another tracker.
        "backbone": "swin_tiny",
        "pixel_decoder": {"width": 256, "layers": 6, "heads": 8, "hidden": 1024},
        "query_decoder": {"queries": 100, "layers": 9, "heads": 8, "hidden": 2048},
        "loss": {
            "points": 12_544,
            "max_tubes": 200,  # A clip's largest, and no more than there are queries.
            "max_gap": 20,  # Labelled frames from a clip's first to its second.
        },
    }
    config.stages = {"train": stage(1e-4, video=True, steps=40_000)}
    config.lock()
    if variant:
        _use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_MASK2FORMER_DEMO)
    if variant == "smoke":
        _shorten(config)
    return config


_MASK2FORMER_DEMO = {
    "batch_size": 2,
    "optimizer.backbone_factor": 2.0,
    "optimizer.warmup_steps": 100,
    "optimizer.max_gradient_norm": 1.0,
    "model.backbone": "resnet10_thin",
    "model.pixel_decoder": {"width": 32, "layers": 1, "heads": 2, "hidden": 64},
    "model.query_decoder": {"queries": 24, "layers": 3, "heads": 4, "hidden": 128},
    "model.loss.points": 384,
    "model.loss.max_tubes": 16,
    "model.loss.max_gap": 2,
    "stages.train.steps": 4000,
    "stages.train.learning_rate": 2.5e-3,
}


def _use_generated_scenes(config: ConfigDict, variant: str) -> None:
    if variant not in ("demo", "smoke"):
        raise UserError(f"unknown config variant ':{variant}'. Use ':demo' or ':smoke'.")
    config.pretrained = ""
    config.batch_size = 4
    config.optimizer.warmup_steps = 30
    config.data.update(name="synthetic", size=128, crop=(128, 256), scale=(1.0, 1.1), threads=1)


def _shorten(config: ConfigDict) -> None:
    config.batch_size = 2
    config.log_every = 1
    config.optimizer.warmup_steps = 0
    config.data.update(size=64, crop=(64, 128))
    config.data.synthetic.update(height=64, train_scenes=4, val_scenes=2, val_frames=5)
    for settings in config.stages.values():
        settings.steps = 2
