"""VPS-Transformer with attention over the current frame alone (S = 0).

    python -m vps_jax.main --config=configs/space.py --config.data.source=DOWNLOADS

The paper's figures on Cityscapes-VPS val: PQ 64.5, VPQ 56.8. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.model.video.attention = "space"
    return config
