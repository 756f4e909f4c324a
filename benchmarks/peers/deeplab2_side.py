"""Runs DeepLab2 for the peer tests and the benchmarks, in an environment of its own.

Usage: deeplab2_side.py TASK FOLDER [CONFIG]. Arrays come in FOLDER/in.npz and leave in out.npz.
DeepLab2 needs TensorFlow 2.15, so this file must run on Python 3.11.
"""

import functools
import os
import pathlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

CHECKOUT = pathlib.Path(os.environ["DEEPLAB2"])
sys.path.insert(0, str(CHECKOUT.parent))

import tensorflow as tf  # noqa: E402
from deeplab2 import config_pb2, export_model  # noqa: E402
from deeplab2.data import dataset  # noqa: E402
from deeplab2.model.loss import loss_builder  # noqa: E402
from deeplab2.model.post_processor import post_processor_builder  # noqa: E402
from deeplab2.tracker import iou_tracker  # noqa: E402
from deeplab2.trainer import train_lib  # noqa: E402
from google.protobuf import text_format  # noqa: E402

Arrays = dict[str, Any]


def _options(name: str) -> tuple[Any, Any]:
    text = (CHECKOUT / "configs" / f"{name}.textproto").read_text()
    config = text_format.Parse(text, config_pb2.ExperimentOptions())
    config.evaluator_options.merge_semantic_and_instance_with_tf_op = False
    return config, dataset.MAP_NAME_TO_DATASET_INFO[config.eval_dataset_options.dataset]


def _median_seconds(function: Callable[[], Any], rounds: int = 3) -> Arrays:
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return {"seconds": np.median(times[1:]), "first": times[0]}


def checkpoint(folder: pathlib.Path, arrays: Arrays, name: str) -> Arrays:
    """Saves a random model as the trainer and the exporter do. Gives its heads for `images`."""
    config, classes = _options(name)
    options = config.model_options
    if arrays["output_stride"] != options.backbone.output_stride:
        options.backbone.output_stride = 16
        instance = options.panoptic_deeplab.instance.instance_decoder_override
        options.decoder.atrous_rates[:] = instance.atrous_rates[:] = 6, 12, 18
    model = train_lib.create_deeplab_model(config, classes)
    train_lib.build_deeplab_model(
        model, tuple(config.train_dataset_options.crop_size), batch_size=1
    )
    rng = np.random.default_rng(0)
    for variable in model.variables:
        shape = variable.shape.as_list()
        if "gamma" in variable.name or "variance" in variable.name:
            variable.assign(rng.uniform(0.7, 1.3, shape))
        else:
            fan_in = np.prod(shape[: 2 if "depthwise_kernel" in variable.name else -1])
            variable.assign(rng.normal(0, fan_in**-0.5 if shape[1:] else 0.2, shape))
    optimizer = tf.keras.optimizers.legacy.Adam()
    optimizer._create_all_weights(model.trainable_variables)
    items = {"global_step": optimizer.iterations, "optimizer": optimizer, **model.checkpoint_items}
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(**items), folder / "trained", 1)
    module = export_model.DeepLabModule(config, manager.save(checkpoint_number=60000))
    # These are the variables of the exporter's SavedModel, without the slow tracing of its graph.
    tf.train.Checkpoint(root=module).write(str(folder / "exports/variables/variables"))

    frames = tf.unstack(tf.constant(arrays["images"], tf.float32)[:, None] / 127.5 - 1)
    heads = model._decoder(*(model._encoder(frame, training=False) for frame in frames))
    return model._resize_predictions(heads, *frames[0].shape[1:3])


def postprocess(folder: pathlib.Path, arrays: Arrays, name: str) -> Arrays:
    """The panoptic map for full-size heads."""
    processor = post_processor_builder.get_post_processor(*_options(name))
    return processor({key: tf.constant(value[None]) for key, value in arrays.items()})


def predict(folder: pathlib.Path, arrays: Arrays, name: str) -> Arrays:
    """Times ViP-DeepLab on a pair of `images`, without its depth head."""
    config, classes = _options(name)
    config.model_options.vip_deeplab.ClearField("depth_head")
    config.model_options.backbone.name = str(arrays["backbone"])
    model = train_lib.create_deeplab_model(config, classes)
    pair = tf.constant(np.concatenate(arrays["images"], -1)[None], tf.float32)
    run = tf.function(lambda images: model(images)["next_panoptic_pred"])
    return _median_seconds(lambda: run(pair).numpy())


def train_step(folder: pathlib.Path, arrays: Arrays, name: str) -> Arrays:
    """Times a step on `image` and ready-made targets."""
    config, classes = _options(name)
    config.train_dataset_options.crop_size[:] = arrays["image"].shape[1:3]
    model = train_lib.create_deeplab_model(config, classes)
    losses = loss_builder.DeepLabFamilyLoss(
        config.trainer_options.loss_options,
        config.model_options,
        classes.num_classes,
        classes.ignore_label,
        classes.ignore_depth,
        classes.class_has_instances_list,
        0,
    )
    optimizer = tf.keras.optimizers.legacy.Adam(1e-5)

    @tf.function
    def step(inputs: Arrays) -> Any:
        with tf.GradientTape() as tape:
            loss = losses(inputs, model(inputs["image"], training=True))["total_loss"]
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        return loss

    inputs = {key: tf.constant(value) for key, value in arrays.items()}
    return _median_seconds(lambda: step(inputs).numpy())


def track(folder: pathlib.Path, arrays: Arrays) -> Arrays:
    """Times the IoU tracker on `maps` of class · 10,000 + instance."""
    tracker = iou_tracker.IoUTracker([1, 2], 10_000)
    update = functools.partial(tracker.update, predicted_flow=None, predicted_occlusion=None)
    return _median_seconds(lambda: [update(frame) for frame in arrays["maps"]], rounds=1)


if __name__ == "__main__":
    task, where, *rest = sys.argv[1:]
    results = globals()[task](pathlib.Path(where), dict(np.load(f"{where}/in.npz")), *rest)
    np.savez(f"{where}/out.npz", **results)
