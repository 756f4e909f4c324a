"""ViP-DeepLab on ResNet-50-Beta as DeepLab2 releases it, without depth, for Cityscapes-VPS.

    python -m vps_jax.main import --output=models/panoptic_deeplab \\
        --source=resnet50_beta_os32_panoptic_deeplab_cityscapes_trainfine.tar.gz
    python -m vps_jax.main --config=configs/vip_deeplab.py --config.data.source=DOWNLOADS

The paper's figures for DeepLab2's own weights: PQ 60.6, VPQ 52.8. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vip_deeplab


def get_config(variant: str = "") -> ConfigDict:
    return vip_deeplab(variant)
