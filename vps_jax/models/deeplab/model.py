"""VPS-Transformer: Panoptic-DeepLab with a video module and a flow decoder."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from vps_jax.errors import choose
from vps_jax.models.base import Model
from vps_jax.models.deeplab import loss as losses
from vps_jax.models.deeplab.appearance import slot_embeddings
from vps_jax.models.deeplab.decoder import Decoder
from vps_jax.models.deeplab.flow import FlowDecoder, photometric_loss, smoothness_loss
from vps_jax.models.deeplab.postprocess import postprocess
from vps_jax.models.deeplab.targets import make_targets
from vps_jax.models.deeplab.video_module import VideoModule
from vps_jax.nn.backbones import BACKBONES
from vps_jax.nn.layers import normalize_images
from vps_jax.structures import OUTPUT_STRIDE, VOID, Array, Clip, ClipSpec, Detection

# Whether each attention scheme reads past frames.
_READS_PAST = {"none": False, "space": False, "global": True, "local": True}


class Heads(NamedTuple):
    """The network's outputs, at stride 4. Vectors are (dy, dx) in input pixels."""

    logits: Array  # [B, h, w, K]
    heatmap: Array  # [B, h, w, 1]
    offsets: Array  # [B, h, w, 2]
    flow: Array | None  # [B, h, w, 2]
    appearance: Array  # [B, h/2, w/2, D]: the backbone's features at stride 8.


class Memory(NamedTuple):
    """What a frame needs of its past."""

    tokens: Array | None  # [B, S, H/32, W/32, d], oldest first.
    flow_features: list[Array] | None  # Of the last frame, at each stride.


class VPSTransformer(Model):
    def setup(self) -> None:
        settings = self.settings
        self.backbone = choose("backbone", settings.backbone, BACKBONES)()

        def decoder(widths: Any, *heads: tuple[str, int], **kwargs: Any) -> Decoder:
            shared = dict(settings.decoder, **kwargs)
            return Decoder(heads=heads, **widths, **shared)

        self.semantic = decoder(settings.semantic, ("logits", len(self.labels)))
        self.instance = decoder(settings.instance, ("center", 1), ("offset", 2))
        video = settings.video
        self.video = None
        if video.attention != "none":
            self.video = VideoModule(video.attention, video.width, video.heads, video.position_grid)
        self.flow = None
        if settings.flow.enabled:
            flow_decoder = decoder(settings.instance, ("flow", 2), dropout=0.0, parent=None)
            self.flow = FlowDecoder(flow_decoder, settings.flow.width, settings.flow.radii)

    @property
    def gives(self) -> tuple[str, ...]:
        return ("embeddings", "flow") if self.settings.flow.enabled else ("embeddings",)

    @property
    def past_frames(self) -> int:
        """S, the number of frames that attention reads besides the current one."""
        video = self.settings.video
        return video.past_frames if choose("attention", video.attention, _READS_PAST) else 0

    @nn.nowrap
    def clip_spec(self, video: bool) -> ClipSpec:
        return ClipSpec(frames=1 + max(self.past_frames, 1) if video else 1)

    @nn.nowrap
    def class_heads(self) -> tuple[str, ...]:
        return ("semantic/logits/*",)

    @nn.nowrap
    def optional_parts(self) -> tuple[str, ...]:
        return ("video", "flow")

    def _features(self, images: Array) -> list[Array]:
        return self.backbone(normalize_images(images, self.dtype))

    def _encode(self, features: Sequence[Array], frames: int = 1) -> Memory:
        """The memory of `frames` frames of each clip, from features with a batch of B·frames."""
        tokens = flow_features = None
        if self.video:
            tokens = self.video.reduce(features[-1])
            tokens = tokens.reshape(-1, frames, *tokens.shape[1:])
        if self.flow:
            flow_features = self.flow.embed([level[frames - 1 :: frames] for level in features])
        return Memory(tokens, flow_features)

    def _decode(self, features: list[Array], now: Memory, past: Memory) -> Heads:
        flow = None
        if self.flow and now.flow_features and past.flow_features:
            flow = self.flow(now.flow_features, past.flow_features)
        if self.video and now.tokens is not None:
            remembered = past.tokens if self.past_frames else None
            features = [*features[:-1], self.video(features[-1], now.tokens[:, 0], remembered)]
        (logits,) = self.semantic(features)
        heatmap, offsets = self.instance(features)
        return Heads(logits, heatmap, offsets * OUTPUT_STRIDE, flow, features[1])

    def __call__(self, images: Array) -> Heads:
        """The heads for the last frame of [B, T, H, W, 3] clips. T = 1 is the image model."""
        features = self._features(images[:, -1])
        now = past = Memory(None, None)
        if images.shape[1] > 1:
            earlier = self._features(images[:, :-1].reshape(-1, *images.shape[2:]))
            past = self._encode(jax.lax.stop_gradient(earlier), images.shape[1] - 1)
            now = self._encode(features)
        return self._decode(features, now, past)

    def loss(self, clip: Clip) -> dict[str, Array]:
        settings = self.settings.loss
        heads = self(clip.images)
        targets_of_frame = functools.partial(
            make_targets,
            is_thing=self.labels.thing_table,
            sigma=settings.sigma,
            small_area=settings.small_instance_area,
        )
        targets = jax.vmap(targets_of_frame)(clip.slots[:, -1], clip.classes, clip.track_ids)
        terms = {}
        if settings.background_weight and len(set(self.labels.is_thing)) == 2:
            background = clip.valid & (targets.semantic == VOID)
            targets = targets._replace(heatmap_weight=targets.heatmap_weight | background)
            terms["background"] = settings.background_weight * losses.background_loss(
                heads.logits, background, jnp.array(self.labels.is_thing)
            )
        terms |= {
            "semantic": losses.semantic_loss(heads.logits, targets, settings.top_fraction),
            "center": settings.center_weight * losses.center_loss(heads.heatmap, targets),
            "offset": settings.offset_weight * losses.offset_loss(heads.offsets, targets),
        }
        if heads.flow is not None:
            current, previous = clip.images[:, -1], clip.images[:, -2]
            valid = clip.valid & clip.has_past[:, None, None]
            terms["photometric"] = settings.photometric_weight * photometric_loss(
                heads.flow, current, previous, valid, settings.photometric_strides
            )
            terms["smoothness"] = settings.smoothness_weight * smoothness_loss(heads.flow, current)
        return terms

    def stream(self, memory: Memory | None, started: Array, images: Array) -> tuple[Memory, Heads]:
        """The heads for the next [B, H, W, 3] frames. A first frame is its own past."""
        features = self._features(images)
        now = self._encode(features)
        current = now.tokens if self.past_frames else None
        past = now._replace(tokens=jax.tree.map(lambda x: x.repeat(self.past_frames, 1), current))
        if memory is not None:
            past = jax.tree.map(lambda kept, first: jnp.where(started, kept, first), memory, past)
        tokens = jax.tree.map(lambda old, new: jnp.hstack([old[:, 1:], new]), past.tokens, current)
        return now._replace(tokens=tokens), self._decode(features, now, past)

    def step(
        self, memory: Memory | None, started: Array, image: Array, extent: Array, fill_void: bool
    ) -> tuple[Memory, Detection]:
        memory, heads = self.stream(memory, started, image[None])
        logits, heatmap, offsets, flow, appearance = jax.tree.map(lambda x: x[0], heads)
        panoptic = postprocess(
            logits,
            heatmap,
            offsets,
            self.labels,
            extent,
            fill_void=fill_void,
            **self.settings.postprocess,
        )
        embeddings = slot_embeddings(appearance, 8, panoptic)
        return memory, Detection(panoptic, flow, logits, embeddings=embeddings)
