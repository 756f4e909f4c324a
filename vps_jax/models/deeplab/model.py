"""VPS-Transformer: Panoptic-DeepLab with a video module and a flow decoder."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from vps_jax.config.model_settings import VPSTransformerSettings
from vps_jax.models.deeplab.flow import STRIDES, FlowDecoder
from vps_jax.models.deeplab.flow_loss import end_point_loss, photometric_loss, smoothness_loss
from vps_jax.models.deeplab.heads import Heads
from vps_jax.models.deeplab.image_model import PanopticDeepLab
from vps_jax.models.deeplab.video_module import VideoModule
from vps_jax.models.deeplab.warped_past import warped_past
from vps_jax.structures import Clip, ClipSpec, Detection


class Memory(NamedTuple):
    """What a frame needs of its past."""

    tokens: Float[Array, "B S h w D"] | None  # Of the last S frames at stride 32, oldest first.
    flow_features: list[Float[Array, "B _ _ _"]] | None  # Of the last frame, at each stride.


class VPSTransformer(PanopticDeepLab):
    settings: VPSTransformerSettings

    def setup(self) -> None:
        super().setup()
        video, flow = self.settings.video, self.settings.flow
        self.video = None
        if video.attention != "none":
            self.video = VideoModule(
                video.attention, video.width, video.heads, video.position_grid, video.pure
            )
        self.flow = None
        if flow.enabled:
            changes = {"dropout": 0.0, "align_corners": False, "init_deviation": 0, "parent": None}
            decoder = self._decoder(self.settings.instance, ("flow", 2), **changes)
            self.flow = FlowDecoder(decoder, flow.width, flow.radii, flow.coarse_to_fine)

    @property
    def gives(self) -> tuple[str, ...]:
        return ("embeddings", "flow") if self.settings.flow.enabled else ("embeddings",)

    @property
    def past_frames(self) -> int:
        """S, the number of frames that attention reads besides the current one."""
        video = self.settings.video
        return video.past_frames if video.attention in ("global", "local") else 0

    @property
    def terms_with_past(self) -> tuple[str, ...]:
        return ("semantic", "center", "offset") if self.past_frames else ()

    @nn.nowrap
    def clip_spec(self, video: bool) -> ClipSpec:
        return ClipSpec(frames=1 + max(self.past_frames, 1) if video else 1)

    @nn.nowrap
    def optional_parts(self) -> tuple[str, ...]:
        return ("video", "flow")

    def _encode(self, features: Sequence[Float[Array, "N _ _ _"]], frames: int = 1) -> Memory:
        """The memory of `frames` frames of each clip, from features with a batch of B·frames."""
        tokens = flow_features = None
        if self.video:
            tokens = self.video.reduce(features[-1])
            tokens = tokens.reshape(-1, frames, *tokens.shape[1:])
        if self.flow:
            end = -1 if self.settings.align_corners else None  # Flow is on half-pixel cells.
            last = [level[frames - 1 :: frames, :end, :end] for level in features]
            flow_features = self.flow.embed(last)
        return Memory(tokens, flow_features)

    def _decode(self, features: list[Float[Array, "B _ _ _"]], now: Memory, past: Memory) -> Heads:
        flow = None
        if self.flow and now.flow_features and past.flow_features:
            flow = self.flow(now.flow_features, past.flow_features)
        if self.video and now.tokens is not None:
            remembered = past.tokens if self.past_frames else None
            features = [*features[:-1], self.video(features[-1], now.tokens[:, 0], remembered)]
        return self._image_heads(features)._replace(flow=flow)

    def __call__(
        self, images: UInt8[Array, "B T H W 3"], valid: Bool[Array, "B H W"] | None = None
    ) -> Heads:
        """The heads for the last frame of each clip. With T = 1, this is the image model."""
        features = self._features(images[:, -1:], valid)
        now = past = Memory(None, None)
        if images.shape[1] > 1:
            earlier = self._features(images[:, :-1], valid)
            past = self._encode(jax.lax.stop_gradient(earlier), images.shape[1] - 1)
            now = self._encode(features)
        return self._decode(features, now, past)

    def _with_warped_pasts(
        self, clip: Clip[Array]
    ) -> tuple[Clip[Array], Float[Array, "B 2 H W"], Bool[Array, "B"]]:
        """Gives some clips a past that is made from their last frame. Also its flow, and which."""
        batch, frames, *size, _ = clip.images.shape
        searched = max(radius * stride for radius, stride in zip(self.settings.flow.radii, STRIDES))
        make = functools.partial(warped_past, frames=frames - 1, reach=min(searched, max(size) / 3))
        keys = jax.random.split(self.make_rng("dropout"), batch + 1)
        is_thing = jnp.asarray(self.labels.thing_table)[clip.classes]
        things = jax.vmap(jnp.take)(is_thing, clip.slots[:, -1].astype(jnp.int32))
        past, flow = jax.vmap(make)(keys[1:], clip.images[:, -1], things)
        chosen = jax.random.bernoulli(keys[0], self.settings.loss.warped_share, (batch,))
        chosen |= ~clip.has_past
        past = jnp.where(chosen[:, None, None, None, None], past, clip.images[:, :-1])
        return clip._replace(images=jnp.hstack([past, clip.images[:, -1:]])), flow, chosen

    def loss(self, clip: Clip[Array]) -> dict[str, Float[Array, ""]]:
        settings, known_flow, has_real_past = self.settings.loss, None, clip.has_past
        in_training = self.has_rng("dropout")
        if in_training and self.flow and settings.warped_share and clip.images.shape[1] > 1:
            clip, known_flow, is_warped = self._with_warped_pasts(clip)
            has_real_past = ~is_warped
        heads = self(clip.images, clip.valid)
        terms, _ = self._image_loss(heads, clip)
        if heads.flow is None:
            return terms
        current, previous = clip.images[:, -1], clip.images[:, -2]
        real = clip.valid & has_real_past[:, None, None]
        terms["photometric"] = settings.photometric_weight * photometric_loss(
            heads.flow, current, previous, real, settings.photometric_strides
        )
        terms["smoothness"] = settings.smoothness_weight * smoothness_loss(heads.flow, current)
        if known_flow is not None:
            terms["warped"] = settings.warped_weight * end_point_loss(
                heads.flow, known_flow, clip.valid & ~real
            )
        return terms

    def stream(
        self,
        memory: Memory | None,
        started: Bool[Array, ""],
        images: UInt8[Array, "B H W 3"],
        valid: Bool[Array, "B H W"] | None = None,
    ) -> tuple[Memory, Heads]:
        """The heads for the next frame of each stream. A first frame is its own past."""
        features = self._features(images[:, None], valid)
        now = self._encode(features)
        current = now.tokens if self.past_frames else None
        past = now._replace(tokens=jax.tree.map(lambda x: x.repeat(self.past_frames, 1), current))
        if memory is not None:
            past = jax.tree.map(lambda kept, first: jnp.where(started, kept, first), memory, past)
        tokens = jax.tree.map(lambda old, new: jnp.hstack([old[:, 1:], new]), past.tokens, current)
        return now._replace(tokens=tokens), self._decode(features, now, past)

    def step(
        self,
        memory: list[Memory] | None,
        started: Bool[Array, ""],
        image: UInt8[Array, "H W 3"],
        extent: Integer[Array, "2"],
        fill_void: bool,
    ) -> tuple[list[Memory], Detection]:
        memory, heads = self._stream_views(memory, started, image, extent)
        return memory, self._detect(heads, extent, fill_void)[0]
