"""VPS-Transformer from stage 2, on a Panoptic-DeepLab that DeepLab2 trained on Cityscapes.

    python -m vps_jax.main import --output=models/panoptic_deeplab \\
        --source=resnet50_beta_os32_panoptic_deeplab_cityscapes_trainfine.tar.gz
    python -m vps_jax.main --config=configs/global_s1_deeplab2.py --config.data.source=DOWNLOADS

For the plain ResNet-50, add --config.model.backbone=resnet50_deeplab2.
The paper has no such row, and ours is not measured.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import DEEPLAB2, vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.model.update(DEEPLAB2)
    if variant:
        config.model.update(backbone="resnet10_thin_beta", batch_norm_decay=0.9)
        return config
    config.update(pretrained="", init_from="models/panoptic_deeplab")
    config.stages.stage1.steps = 0
    return config
