"""ViP-DeepLab without depth: Panoptic-DeepLab, and offsets to the last frame's centres."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from vps_jax.config.model_settings import ViPDeepLabSettings
from vps_jax.models.deeplab.heads import Heads
from vps_jax.models.deeplab.image_model import PanopticDeepLab
from vps_jax.models.deeplab.loss import offset_loss
from vps_jax.models.deeplab.postprocess import Centers, carry_instances
from vps_jax.models.deeplab.targets import with_earlier_centers
from vps_jax.structures import OUTPUT_STRIDE, Clip, ClipSpec, Detection


class Memory(NamedTuple):
    """Of the last frame."""

    features: list[Float[Array, "1 _ _ C"]]  # The backbone's last level, in each view.
    centers: Centers


class ViPDeepLab(PanopticDeepLab):
    settings: ViPDeepLabSettings

    def setup(self) -> None:
        super().setup()
        self.next = self._decoder(self.settings.instance, ("offset", 2))

    @property
    def gives(self) -> tuple[str, ...]:
        return ("embeddings", "carried_slots")

    @property
    def terms_with_past(self) -> tuple[str, ...]:
        return ("next_offset",)

    @nn.nowrap
    def clip_spec(self, video: bool) -> ClipSpec:
        return ClipSpec(frames=2, labelled=2) if video else ClipSpec(frames=1)

    @nn.nowrap
    def optional_parts(self) -> tuple[str, ...]:
        return ("next",)

    def _decode(
        self, features: list[Float[Array, "B _ _ _"]], earlier: Float[Array, "B h w C"]
    ) -> Heads:
        (offsets,), _ = self.next([*features[:-1], jnp.concatenate([earlier, features[-1]], -1)])
        return self._image_heads(features)._replace(next_offsets=offsets * OUTPUT_STRIDE)

    def __call__(
        self, images: UInt8[Array, "B T H W 3"], valid: Bool[Array, "B H W"] | None = None
    ) -> Heads:
        """The heads for the last frame of each clip. T is 2, or 1 for stills."""
        features = self._features(images, valid)
        if images.shape[1] == 1:
            return self._image_heads(features)
        return self._decode([level[1::2] for level in features], features[-1][::2])

    def loss(self, clip: Clip[Array]) -> dict[str, Float[Array, ""]]:
        heads = self(clip.images, clip.valid)
        terms, targets = self._image_loss(heads, clip)
        if heads.next_offsets is not None:
            targets = jax.vmap(with_earlier_centers, (0, 0, None))(
                targets, clip.slots, clip.classes.shape[1]
            )
            weight = self.settings.loss.next_offset_weight
            terms["next_offset"] = weight * offset_loss(heads.next_offsets, targets)
        return terms

    def stream(
        self,
        memory: Float[Array, "B h w C"] | None,
        started: Bool[Array, ""],
        images: UInt8[Array, "B H W 3"],
        valid: Bool[Array, "B H W"] | None = None,
    ) -> tuple[Float[Array, "B h w C"], Heads]:
        features = self._features(images[:, None], valid)
        return features[-1], self._decode(features, features[-1] if memory is None else memory)

    def step(
        self,
        memory: Memory | None,
        started: Bool[Array, ""],
        image: UInt8[Array, "H W 3"],
        extent: Integer[Array, "2"],
        fill_void: bool,
    ) -> tuple[Memory, Detection]:
        """A first frame's memory is zeros, which hold no centre, so it carries nothing."""
        features, heads = self._stream_views(memory and memory.features, started, image, extent)
        detection, centers = self._detect(heads, extent, fill_void)
        assert heads.next_offsets is not None
        earlier = centers if memory is None else memory.centers
        carried = carry_instances(detection.panoptic, heads.next_offsets[0], earlier)
        return Memory(features, centers), detection._replace(carried_slots=carried)
