"""Mask2Former-VPS on Swin-T for Cityscapes-VPS, from the published Cityscapes image model.

    python -m vps_jax.main --config=configs/mask2former_swin_t.py --config.data.source=DOWNLOADS

Neither paper has such a row, and ours is not measured. The starting weights are CC BY-NC 4.0.
"""

from ml_collections import ConfigDict

from vps_jax.config.mask2former import mask2former


def get_config(variant: str = "") -> ConfigDict:
    config = mask2former(variant)
    if not variant:
        config.init_from = "facebook/mask2former-swin-tiny-cityscapes-panoptic"
        config.data.update(crop=(512, 1024), frame_step=5)
        config.stages.train.steps = 8000
    return config
