"""Base recipes of Mask2Former and Mask2Former-VPS."""

from ml_collections import ConfigDict

from vps_jax.config.model_settings import Mask2FormerSettings
from vps_jax.config.shared import new_config, shorten, stage, use_generated_scenes


def mask2former(variant: str = "") -> ConfigDict:
    """Mask2Former-VPS on Swin-T with the report's optimiser, or its `demo` or `smoke` form."""
    config = new_config(Mask2FormerSettings(), train=stage(1e-4, video=True, steps=40_000))
    config.batch_size = 6
    config.model.loss.repeat_share = 0.05  # A video's first frame is paired with itself.
    config.optimizer.update(
        schedule="cosine",
        final_rate=1e-6,
        backbone_factor=0.1,
        weight_decay=0.05,
        max_gradient_norm=0.01,
    )
    if variant:
        use_generated_scenes(config, variant)
        config.update_from_flattened_dict(_MASK2FORMER_DEMO)
    if variant == "smoke":
        shorten(config)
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
    "stages.train.steps": 7000,
    "stages.train.learning_rate": 2.5e-3,
}


def mask2former_on_waymo(variant: str = "") -> ConfigDict:
    """The report's model and data. Its `demo` and `smoke` forms have a generated rig."""
    config = mask2former(variant)
    config.tracker = "clip"
    # Waymo's untracked objects come as crowds, and are objects all the same.
    config.model.loss.spare_crowds = True
    if variant:
        side = config.data.synthetic.height
        config.data.synthetic.cameras = 3 if variant == "smoke" else 5
    else:
        side = 1024
        config.init_from = "facebook/mask2former-swin-large-coco-instance"
        config.model.backbone = "swin_large"
        config.model.query_decoder.queries = 200
        config.data.update(name="waymo", frame_step=2)
    if variant == "demo":
        side = 160
        config.data.synthetic.update(train_frames=3, val_scenes=12)
    config.data.update(size=side, stretch=True, crop=(side, side), scale=(1.0, 1.0))
    return config
