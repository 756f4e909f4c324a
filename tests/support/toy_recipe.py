"""The toy model in VPS-Transformer's three stages, of two steps each."""

from toy_model import ToySettings

from vps_jax.config.shared import new_config, shorten, stage, use_generated_scenes


def get_config():
    config = new_config(
        ToySettings(),
        stage1=stage(1e-2, video=False, frozen=("video/*",)),
        stage2=stage(1e-2, video=True, frozen=("backbone/*", "semantic/*")),
        stage3=stage(1e-4, video=True, frozen=("*/bn/*",)),
    )
    config.tracker = "iou"
    use_generated_scenes(config, "smoke")
    shorten(config)
    return config
