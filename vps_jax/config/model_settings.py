"""The `model` section of a config, for each family. A saved model stores it in its header."""

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from vps_jax.config.fields import (
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    Settings,
    Within,
)
from vps_jax.errors import UserError, choose
from vps_jax.registry import Registry


class ModelSettings(Settings):
    family: str
    backbone: str


class DecoderSettings(Settings):
    """What the decoders of a Panoptic-DeepLab have in common."""

    aspp_width: Count = 256
    # The ASPP's dilations, in cells of 32 pixels. One that reaches past the crop never trains.
    rates: tuple[Count, ...] = (3, 6, 9)
    scale_rates: bool = True  # If not, the rates count the cells of the output stride.
    dense_aspp: bool = False  # Plain convolutions in place of separable ones.
    pool_norm: bool = False  # A BatchNorm in the ASPP's pooling branch.
    # That branch's window in pixels. No frame is larger than the default, so pooling is global.
    pool_window: tuple[Count, Count] = (65_536, 65_536)
    coarsest_skip: Literal[4, 8, 16] = 16  # The stride of the first skip connection.
    dropout: Annotated[float, Within(0, 0.9)] = 0.5
    kernel_size: Count = 5
    init_deviation: NonNegative = 0.0  # Of the kernels at the start. 0 is He's initialisation.


class DecoderWidths(Settings):
    width: Count
    skip_widths: tuple[Count, Count, Count]  # At strides 16, 8 and 4.
    head_width: Count


class DeepLabLossSettings(Settings):
    top_fraction: Fraction = 0.2  # Bootstrapped cross-entropy keeps this share: the worst pixels.
    small_instance_area: CountOrZero = 4096  # Pixels. Smaller objects weigh more.
    sigma: Count = 8  # Of a centre's Gaussian in the heatmap, in pixels.
    center_weight: NonNegative = 200.0
    peak_weight: NonNegative = 0.0  # The heatmap's error weighs this much more at a centre.
    offset_weight: NonNegative = 0.01
    balance: Fraction = 0.0  # Classes and objects weigh 1 / their area, to this power.
    background_weight: NonNegative = 0.0  # Above 0, void teaches that no object is there.


class PostprocessSettings(Settings):
    by_votes: bool = False  # Finds centres where the offsets lead, and not in the heatmap.
    center_threshold: Fraction = 0.1
    nms_window: Count = 7  # Pixels.
    max_centers: Annotated[int, Within(1, 2048)] = 200
    stuff_area: CountOrZero = 2048  # Pixels. A stuff class with fewer becomes void.


class ViewSettings(Settings):
    """Test-time augmentation: more views of each frame, whose heads are averaged with its own."""

    flip: bool = False  # Each scale is seen mirrored too.
    scales: tuple[Annotated[float, Within(0.25, 4)], ...] = ()


class PanopticDeepLabSettings(ModelSettings):
    backbone: str = "resnet50"
    output_stride: Literal[16, 32] = 32  # 16 needs a ResNet.
    normalization: Literal["imagenet", "centered"] = "imagenet"  # Centered pixels are −1 to 1.
    align_corners: bool = False  # If so, the network sees frames padded to 32n + 1.
    batch_norm_epsilon: Positive = 1e-5
    batch_norm_decay: Annotated[float, Within(0, 0.9999)] = 0.9  # Of its running statistics.
    single_decoder: bool = False  # Puts the instance heads on the semantic decoder.
    decoder: DecoderSettings = DecoderSettings()
    semantic: DecoderWidths = DecoderWidths(width=256, skip_widths=(128, 64, 32), head_width=256)
    instance: DecoderWidths = DecoderWidths(width=128, skip_widths=(64, 32, 16), head_width=32)
    loss: DeepLabLossSettings = DeepLabLossSettings()
    postprocess: PostprocessSettings = PostprocessSettings()
    views: ViewSettings = ViewSettings()


class VideoSettings(Settings):
    attention: Literal["none", "space", "global", "local"] = "global"
    past_frames: Count = 1  # The paper's S, for global and local attention.
    width: Count = 1024  # The paper's d.
    heads: Count = 1
    position_grid: tuple[Count, Count] = (32, 64)  # Rows and columns of learned positions.
    pure: bool = False  # A plain Transformer block, at the backbone's width instead of d.


class FlowSettings(Settings):
    enabled: bool = True
    width: Count = 32
    # How far the correlation looks, in cells, at strides 4, 8, 16 and 32. 0 leaves a level out.
    radii: tuple[CountOrZero, CountOrZero, CountOrZero, CountOrZero] = (0, 3, 3, 4)
    # If so, the correlations give a flow of their own, level by level, which the decoder corrects.
    # If not, the decoder must learn to read them, and that takes far more video.
    coarse_to_fine: bool = False


class VPSTransformerLossSettings(DeepLabLossSettings):
    photometric_weight: NonNegative = 1.0
    photometric_strides: tuple[Count, ...] = (4, 8, 16)
    smoothness_weight: NonNegative = 75.0
    # Above 0, this share of the clips, and all stills, get a past warped from their last frame.
    warped_share: Fraction = 0.0
    warped_weight: NonNegative = 0.05  # On their flow's end-point error, in pixels.


class VPSTransformerSettings(PanopticDeepLabSettings):
    family: str = "vps_transformer"
    video: VideoSettings = VideoSettings()
    flow: FlowSettings = FlowSettings()
    loss: VPSTransformerLossSettings = VPSTransformerLossSettings()


class ViPDeepLabLossSettings(DeepLabLossSettings):
    next_offset_weight: NonNegative = 0.01


class ViPDeepLabSettings(PanopticDeepLabSettings):
    family: str = "vip_deeplab"
    loss: ViPDeepLabLossSettings = ViPDeepLabLossSettings()


class SwinSizes(Settings):
    width: Count
    depths: tuple[Count, Count, Count, Count]
    window: Count


class PixelDecoderSettings(Settings):
    width: Count = 256
    layers: Count = 6
    heads: Count = 8
    hidden: Count = 1024


class QueryDecoderSettings(Settings):
    queries: Count = 100
    layers: Count = 9
    heads: Count = 8
    hidden: Count = 2048


class Mask2FormerLossSettings(Settings):
    points: Count = 12_544  # At which each mask is compared with the truth.
    max_tubes: Count = 200  # A clip's largest, and no more than there are queries.
    max_gap: Count = 20  # Labelled frames from a clip's first to its second.
    repeat_share: Fraction = 0.0  # Of clips that show one frame twice, as a video's first does.
    spare_crowds: bool = False  # If so, a query that finds a crowd isn't taught "no object".


class Mask2FormerSettings(ModelSettings):
    family: str = "mask2former"
    frames: Literal[1, 2] = 2  # That share their queries. 1 is the image model.
    backbone: str = "swin_tiny"
    swin: SwinSizes | None = None  # Of an imported Swin whose sizes have no name.
    pixel_decoder: PixelDecoderSettings = PixelDecoderSettings()
    query_decoder: QueryDecoderSettings = QueryDecoderSettings()
    loss: Mask2FormerLossSettings = Mask2FormerLossSettings()


def with_views(settings: ModelSettings, flip: bool, scales: Sequence[str]) -> ModelSettings:
    """With the test-time augmentation that `--flip` and `--scales` ask for."""
    if not isinstance(settings, PanopticDeepLabSettings):
        raise UserError(f"--flip and --scales are for the DeepLab family, not {settings.family}.")
    try:
        numbers = [float(scale) for scale in scales]
    except ValueError:
        raise UserError(f"--scales must be numbers, not {','.join(scales)}.") from None
    views = ViewSettings.from_dict({"flip": flip, "scales": numbers}, "views")
    return dataclasses.replace(settings, views=views)  # type: ignore[type-var]


def _settings_class(model: Any) -> type[ModelSettings]:
    """A plug-in's model names it in the annotation of its `settings` field."""
    kind: Any = {field.name: field.type for field in dataclasses.fields(model)}["settings"]
    if isinstance(kind, str):  # Its module postpones annotations.
        kind = pkgutil.resolve_name(f"{model.__module__}:{kind}")
    if not issubclass(kind, ModelSettings):
        raise TypeError(f"its `settings` must be a ModelSettings, not {kind.__name__}")
    return kind


_BUILT_IN = (VPSTransformerSettings, ViPDeepLabSettings, Mask2FormerSettings)
_FAMILIES: Registry[type[ModelSettings]] = Registry(
    "models", {kind.family: kind for kind in _BUILT_IN}, _settings_class
)


def model_settings(values: Mapping[str, Any], path: str = "config.model") -> ModelSettings:
    """The settings of the family that `values` names."""
    return choose("model family", values.get("family", ""), _FAMILIES).from_dict(values, path)
