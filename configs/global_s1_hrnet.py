"""VPS-Transformer on HRNet-W48, with global time-space attention over one past frame.

    python -m vps_jax.main --config=configs/global_s1_hrnet.py --config.data.source=DOWNLOADS

The paper's figures on Cityscapes-VPS val: PQ 67.6, VPQ 59.8. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    if variant:
        config.model.backbone = "hrnet_thin"
        return config
    config.pretrained = "timm/hrnet_w48.ms_in1k"
    config.model.backbone = "hrnet_w48"
    config.model.video.width = 192  # The paper is silent. Half the input's channels, as on ResNet.
    return config
