"""Settings that every model family has."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vps_jax.errors import UserError


def stage(learning_rate: float, video: bool, frozen: tuple[str, ...] = (), **length: float) -> dict:
    """One stage of training. Its length is `steps` or, where that is None, `epochs`."""
    return {
        "steps": length.get("steps", placeholder(int)),
        "epochs": float(length.get("epochs", 0)),
        "learning_rate": learning_rate,
        "video": video,  # Clips, or single frames.
        "frozen": frozen,  # Patterns of paths whose parameters and statistics stay as they are.
    }


def synthetic_scenes() -> dict:
    """How much `synthetic` generates. Frames are 2:1, or 3:2 from a rig."""
    return {
        "height": 128,
        "cameras": 1,
        "train_scenes": 300,
        "train_frames": 4,
        "val_scenes": 16,
        "val_frames": 16,
    }


def shared() -> dict:
    return {
        "seed": 0,
        "init_from": "",  # A run or a model folder to take weights from.
        "pretrained": "",  # The backbone's weights: a Hugging Face name, or a local path.
        "precision": "auto",
        "batch_size": 8,  # Clips a step, over all hosts.
        "accumulate": 1,  # Parts of a batch that run one after another.
        "remat": False,  # Recomputes each block for its gradient, to save memory.
        "mesh": {
            "height": 1,  # Devices that share the rows of each clip.
            "shard_weights": False,  # Splits parameters and optimiser state over all devices.
        },
        "tracker": "memory",
        "log_every": 50,  # Steps.
        "checkpoint_every": 1000,
        "keep_checkpoints": 3,
        "validate_every": 5000,
        "optimizer": {
            "schedule": "polynomial",  # Or cosine.
            "warmup_steps": 0,
            "final_rate": 0.0,
            "backbone_factor": 1.0,  # On the backbone's rate.
            "weight_decay": 0.0,
            "no_decay": (
                "*norm/*",
                "*/bn/*",
                "*/position_bias",
                "query_decoder/query_*",
                "query_decoder/level_embedding",
            ),
            "max_gradient_norm": 0.0,  # 0 is no clipping.
        },
        "data": {
            "name": "cityscapes_vps",
            "source": "",  # Folders or zips, with commas between.
            "dir": "",  # Where prepared data is kept; TFDS's own folder by default.
            "size": 1024,  # Frames are scaled to this short side, in training and after it.
            "stretch": False,  # Whether they become squares of that side.
            "crop": (1024, 2048),
            "scale": (0.5, 2.0),
            "focus": 0.0,  # The share of crops that are placed over an object, or else a class.
            "paste": 0,  # Up to this many objects from another frame are pasted into each clip.
            "flip": True,
            "color_jitter": 0.0,
            "frame_step": 1,  # Video frames between the frames of a clip.
            "balance": 0.0,  # 0 draws all labelled frames alike, 1 all sequences alike.
            "holdout": 0.02,  # The share of train that is kept for validation.
            "threads": 8,
            "synthetic": synthetic_scenes(),
        },
    }


def use_generated_scenes(config: ConfigDict, variant: str) -> None:
    if variant not in ("demo", "smoke"):
        raise UserError(f"unknown config variant ':{variant}'. Use ':demo' or ':smoke'.")
    config.pretrained = ""
    config.batch_size = 4
    config.optimizer.warmup_steps = 30
    config.data.update(name="synthetic", size=128, crop=(128, 256), scale=(1.0, 1.1), threads=1)


def shorten(config: ConfigDict) -> None:
    config.batch_size = 2
    config.log_every = 1
    config.optimizer.warmup_steps = 0
    config.data.update(size=64, crop=(64, 128))
    config.data.synthetic.update(height=64, train_scenes=4, val_scenes=2, val_frames=5)
    for settings in config.stages.values():
        settings.steps = 2
