"""The report's baseline: Mask2Former on single frames, tracked by mask overlap.

    python -m vps_jax.main --config=configs/mask2former_iou.py --config.data.source=DOWNLOADS

The report's figures on Waymo test: wSTQ 24.28, wAQ 10.39, mIoU 56.72. Ours: not measured.
The starting weights are CC BY-NC 4.0.
"""

from ml_collections import ConfigDict

from vps_jax.config.mask2former import mask2former_on_waymo


def get_config(variant: str = "") -> ConfigDict:
    config = mask2former_on_waymo(variant)
    config.tracker = "iou"
    config.model.frames = 1
    if variant == "demo":  # As many frames a step as the clip model's demo sees.
        config.batch_size *= 2
    return config
