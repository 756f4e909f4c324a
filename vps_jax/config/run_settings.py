"""Everything that a config sets. A run folder stores it as config.json."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from vps_jax.config.fields import (
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    Settings,
    Within,
)
from vps_jax.config.model_settings import ModelSettings, model_settings
from vps_jax.errors import UserError

Side = Annotated[int, Within(32, 8192)]  # Pixels.
Scale = Annotated[float, Within(0.05, 20)]


class SceneSettings(Settings):
    """How much `synthetic` generates. Frames are 2:1, or 3:2 from a rig."""

    height: Side = 128
    cameras: Annotated[int, Within(1, 8)] = 1
    train_scenes: Count = 300
    train_frames: Count = 4
    val_scenes: Count = 16
    val_frames: Count = 16
    obstructed: Fraction = 0.0  # The share of frames with blur, rain, glare, a wiper or a pole.


class DataSettings(Settings):
    name: str = "cityscapes_vps"
    source: str = ""  # Folders or zips, with commas between.
    dir: str = ""  # Where prepared data is kept; TFDS's own folder by default.
    size: Side = 1024  # Frames are scaled to this short side, in training and after it.
    stretch: bool = False  # Whether they become squares of that side.
    crop: tuple[Side, Side] = (1024, 2048)
    scale: tuple[Scale, Scale] = (0.5, 2.0)  # The range of the random scale.
    focus: Fraction = 0.0  # The share of crops that are placed over an object, or else a class.
    paste: CountOrZero = 0  # Up to this many objects from another frame go into each clip.
    flip: bool = True
    color_jitter: Fraction = 0.0
    obstruct: Fraction = 0.0  # The share of clips with a past whose last frame gets an obstruction.
    frame_step: Count = 1  # Video frames between the frames of a clip.
    balance: Fraction = 0.0  # 0 draws all labelled frames alike, 1 all sequences alike.
    holdout: Annotated[float, Within(0, 0.9)] = 0.02  # The share of train kept for validation.
    threads: Count = 8
    synthetic: SceneSettings = SceneSettings()


class OptimizerSettings(Settings):
    schedule: Literal["polynomial", "cosine"] = "polynomial"
    warmup_steps: CountOrZero = 0
    final_rate: NonNegative = 0.0
    backbone_factor: Positive = 1.0  # On the backbone's rate.
    # Patterns of weight paths, each with a factor on their rate. The first that fits a path counts.
    rate_factors: tuple[tuple[str, Positive], ...] = ()
    weight_decay: NonNegative = 0.0
    no_decay: tuple[str, ...] = (  # Patterns of the weight paths that it spares.
        "*norm/*",
        "*/bn/*",
        "*/position_bias",
        "query_decoder/query_*",
        "query_decoder/level_embedding",
    )
    max_gradient_norm: NonNegative = 0.0  # 0 is no clipping.
    # Above 0, the model is an exponential moving average of the weights, with this decay a step.
    ema_decay: Annotated[float, Within(0, 0.99999)] = 0.0


class MeshSettings(Settings):
    height: Count = 1  # Devices that share the rows of each clip.
    shard_weights: bool = False  # Splits parameters and optimiser state over all devices.


class StageSettings(Settings):
    steps: CountOrZero | None = None
    epochs: NonNegative = 0.0  # The length, where `steps` is None.
    learning_rate: Positive
    warmup_steps: CountOrZero | None = None  # In place of the optimiser's.
    video: bool  # Whether it trains on clips, or on single frames.
    frozen: tuple[str, ...] = ()  # Patterns of paths whose parameters and statistics stay fixed.


class RunSettings(Settings):
    model: ModelSettings
    stages: dict[str, StageSettings]  # In the order in which they run.
    seed: Annotated[int, Within(0, 2**31 - 1)] = 0
    init_from: str = ""  # A run or a model folder to take weights from.
    pretrained: str = ""  # The backbone's weights: a Hugging Face name, or a local path.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    batch_size: Count = 8  # Clips a step, over all hosts.
    accumulate: Count = 1  # Parts of a batch that run one after another.
    remat: bool = False  # Recomputes each block for its gradient, to save memory.
    tracker: str = "memory"
    log_every: Count = 50  # Steps.
    checkpoint_every: Count = 1000  # Steps,
    checkpoint_minutes: Positive = 3.0  # or this long if that comes first.
    keep_checkpoints: Count = 3
    validate_every: Count = 5000  # Steps.
    mesh: MeshSettings = MeshSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    data: DataSettings = DataSettings()

    def __post_init__(self) -> None:
        if any(side % 32 for side in self.data.crop):
            raise UserError(f"config.data.crop must be multiples of 32, not {self.data.crop}.")
        if self.batch_size % self.accumulate:
            raise UserError(f"config.accumulate must divide the batch of {self.batch_size}.")
        if self.data.crop[0] % self.mesh.height:
            raise UserError(f"config.mesh.height must divide the crop's {self.data.crop[0]} rows.")
        for name in self.stages:  # Each names a folder of the run.
            if {*name} & {*"./\\"} or name in ("", "best", "checkpoints", "tensorboard"):
                raise UserError(f"a stage can't be named {name!r}.")
        if not self.active_stages:
            raise UserError("every stage has 0 steps, so there is nothing to train.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], path: str = "config") -> Self:
        if isinstance(values.get("model"), Mapping):
            values = {**values, "model": model_settings(values["model"], f"{path}.model")}
        return super().from_dict(values, path)

    @property
    def active_stages(self) -> dict[str, StageSettings]:
        """Those that have steps, in order."""
        return {
            name: stage
            for name, stage in self.stages.items()
            if (stage.epochs if stage.steps is None else stage.steps)
        }
