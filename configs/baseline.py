"""Panoptic-DeepLab with flow tracking and no video module: the paper's "B + Tracking".

    python -m vps_jax.main --config=configs/baseline.py --config.data.source=DOWNLOADS

The paper's figures on Cityscapes-VPS val: PQ 63.0, VPQ 55.1. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.model.video.attention = "none"
    return config
