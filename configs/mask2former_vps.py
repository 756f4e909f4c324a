"""Mask2Former-VPS on Swin-L for Waymo's five cameras, as reported.

    python -m vps_jax.main --config=configs/mask2former_vps.py --config.data.source=DOWNLOADS

The report's figures on Waymo test: wSTQ 27.57, wAQ 14.66, mIoU 51.85. Ours: not measured.
The starting weights are CC BY-NC 4.0.
"""

from ml_collections import ConfigDict

from vps_jax.config.mask2former import mask2former_on_waymo


def get_config(variant: str = "") -> ConfigDict:
    return mask2former_on_waymo(variant)
