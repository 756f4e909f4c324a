"""ViP-DeepLab on the Waymo Open Dataset: the baseline of the Mask2Former-VPS report.

    python -m vps_jax.main --config=configs/vip_deeplab_waymo.py --config.data.source=DOWNLOADS

It starts from the import that vip_deeplab.py describes, with a new class head. The report gives
no recipe for this row, so ours is the one for Cityscapes, at the front cameras' own size.

The report's figures on the test set: wSTQ 17.5, wAQ 10.6, mIoU 28.8. Ours: not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vip_deeplab


def get_config(variant: str = "") -> ConfigDict:
    config = vip_deeplab(variant)
    if not variant:
        config.data.update(name="waymo", size=1280, frame_step=2)
    return config
