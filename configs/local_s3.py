"""VPS-Transformer with local time-space attention over three past frames.

    python -m vps_jax.main --config=configs/local_s3.py --config.data.source=DOWNLOADS

The paper's figures on Cityscapes-VPS val: PQ 64.7, VPQ 57.1. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.model.video.update(attention="local", past_frames=3)
    return config
