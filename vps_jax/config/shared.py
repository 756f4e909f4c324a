"""What the recipes of every model family are made with."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vps_jax.config.fields import Settings
from vps_jax.config.model_settings import ModelSettings
from vps_jax.config.run_settings import RunSettings
from vps_jax.errors import UserError


def stage(
    learning_rate: float,
    video: bool,
    frozen: tuple[str, ...] = (),
    *,
    steps: int | None = None,
    epochs: float = 0,
) -> dict[str, Any]:
    """One stage of training. Its length is `steps` or, where that is None, `epochs`."""
    return {
        "steps": placeholder(int) if steps is None else steps,
        "epochs": float(epochs),
        "learning_rate": learning_rate,
        "warmup_steps": placeholder(int),
        "video": video,
        "frozen": frozen,
    }


def new_config(model: ModelSettings, **stages: dict[str, Any]) -> ConfigDict:
    """A locked config, with the default of every other field."""
    defaults = {
        field.name: field.default.to_dict()
        if isinstance(field.default, Settings)
        else field.default
        for field in dataclasses.fields(RunSettings)  # type: ignore[arg-type]
    }
    return ConfigDict(defaults | {"model": model.to_dict(), "stages": stages}).lock()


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
