"""VPS-Transformer with global time-space attention over one past frame: the paper's best.

    python -m vps_jax.main --config=configs/global_s1.py --config.data.source=DOWNLOADS

The paper's figures on Cityscapes-VPS val: PQ 64.8, VPQ 57.3. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.model.video.update(attention="global", past_frames=1)
    return config
