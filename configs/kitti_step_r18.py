"""A small VPS-Transformer on ResNet-18, for a CPU or one small GPU.

    python -m vps_jax.main --config=configs/kitti_step_r18.py --config.data.source=KITTI_STEP

The paper has no such row. docs/results.md has our measured scores. The settings were chosen on
frames held out of a small part of KITTI's train split.
"""

from ml_collections import ConfigDict

from vps_jax.config.deeplab import vps_transformer


def get_config(variant: str = "") -> ConfigDict:
    config = vps_transformer(variant)
    config.tracker = "memory"
    # A few drives hold few objects and fewer rare classes, so crops seek them and more are pasted.
    config.data.update(balance=0.3, focus=0.7, paste=8, color_jitter=0.4)
    config.model.loss.balance = 0.5
    if variant:
        return config
    config.update(pretrained="timm/resnet18.a1_in1k", batch_size=4)
    # The decoders need a high rate, at which the backbone would lose what ImageNet taught it.
    config.optimizer.update(warmup_steps=100, backbone_factor=0.03)
    config.data.update(name="kitti_step", size=384, crop=(192, 384), scale=(0.4, 1.2))

    model = config.model
    model.update(backbone="resnet18", batch_norm_decay=0.9)
    model.decoder.init_deviation = 0.0
    # The ASPP's dilations and its pooling fit the crop, so that whole frames look the same to it.
    model.decoder.update(aspp_width=128, rates=(1, 2, 3), dropout=0.1, kernel_size=3)
    model.decoder.pool_window = config.data.crop
    model.semantic.update(width=64, skip_widths=(64, 32, 24), head_width=64)
    model.instance.update(width=48, skip_widths=(48, 32, 16), head_width=24)
    model.video.update(width=128, position_grid=(6, 12))
    # Narrow peaks of one width did better than peaks that widen with their object.
    model.loss.update(sigma=4, peak_weight=3.0, offset_weight=0.3, smoothness_weight=20.0)
    # Most frames label only cars and people, so void must teach that neither is there.
    model.loss.update(top_fraction=0.5, small_instance_area=0, background_weight=8.0)
    model.flow.width = 64
    model.loss.warped_share = 0.4
    # ImageNet's features already match well, and a few drives can spoil that.
    config.optimizer.rate_factors += (("flow/embeddings_*", 0.1),)
    # The heatmap needs many objects to learn from. The offsets learn from every pixel.
    model.postprocess.update(by_votes=True, nms_window=15, max_centers=64)

    # Little data and small batches: ImageNet's first layers and its statistics are kept.
    stages = config.stages
    stages.stage1.frozen += ("backbone/conv1/*", "backbone/layer1_*", "backbone/*/bn/*")
    stages.stage1.update(steps=5000, learning_rate=6e-3)
    stages.stage2.update(steps=300, learning_rate=3e-3, warmup_steps=50)
    stages.stage3.update(steps=50, learning_rate=5e-5)
    return config
