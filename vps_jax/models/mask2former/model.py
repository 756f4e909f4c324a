"""Mask2Former. With `frames` of 2 it is Mask2Former-VPS, whose queries are shared over a clip."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from vps_jax.config.model_settings import Mask2FormerSettings
from vps_jax.errors import choose
from vps_jax.models.base import NEARLY_FULL, Model
from vps_jax.models.mask2former.pixel_decoder import PixelDecoder
from vps_jax.models.mask2former.query_decoder import QueryDecoder
from vps_jax.models.queries import loss as losses
from vps_jax.models.queries.postprocess import postprocess, semantic_logits
from vps_jax.nn.backbones import BACKBONES
from vps_jax.nn.layers import normalize_images
from vps_jax.nn.swin import Swin
from vps_jax.structures import Clip, ClipSpec, Detection


class Encoded(NamedTuple):
    """What the query decoder needs of some frames."""

    mask_features: Float[Array, "B T h w C"]
    levels: list[Float[Array, "B T _ _ C"]]


class Outputs(NamedTuple):
    class_logits: Float[Array, "B Q K+1"]
    mask_logits: Float[Array, "B Q T h w"]  # At stride 4.
    queries: Float[Array, "B Q C"]


class Mask2Former(Model):
    settings: Mask2FormerSettings

    def setup(self) -> None:
        settings = self.settings
        if settings.swin:  # An imported Swin's own sizes outrank the name.
            self.backbone: nn.Module = Swin(**settings.swin.to_dict())
        else:
            self.backbone = choose("backbone", settings.backbone, BACKBONES)()
        self.pixel_decoder = PixelDecoder(**settings.pixel_decoder.to_dict())
        self.query_decoder = QueryDecoder(len(self.labels), **settings.query_decoder.to_dict())

    @property
    def gives(self) -> tuple[str, ...]:
        return ("previous_slots",) if self.settings.frames > 1 else ()

    @nn.nowrap
    def clip_spec(self, video: bool) -> ClipSpec:
        frames = self.settings.frames if video else 1
        loss = self.settings.loss
        return ClipSpec(frames, frames, loss.max_gap, loss.repeat_share)

    @nn.nowrap
    def class_heads(self) -> tuple[str, ...]:
        return ("query_decoder/head/classes/*",)

    def _encode(self, images: UInt8[Array, "B T H W 3"]) -> Encoded:
        frames = normalize_images(images.reshape(-1, *images.shape[2:]), self.dtype)
        mask_features, levels = self.pixel_decoder(self.backbone(frames))
        encoded = Encoded(mask_features, [level.astype(self.dtype) for level in levels])
        return jax.tree.map(lambda x: x.reshape(*images.shape[:2], *x.shape[1:]), encoded)

    def _decode(self, encoded: Encoded) -> Outputs:
        class_logits, embeddings, queries = (x[-1] for x in self.query_decoder(*encoded))
        masks = jnp.einsum("bqc,bthwc->bqthw", embeddings, encoded.mask_features)
        return Outputs(class_logits, masks, queries)

    def __call__(self, images: UInt8[Array, "B T H W 3"]) -> Outputs:
        """The last decoder layer's outputs, for whole clips."""
        return self._decode(self._encode(images))

    def loss(self, clip: Clip[Array]) -> dict[str, Float[Array, ""]]:
        settings, encoded = self.settings.loss, self._encode(clip.images)
        limit = min(settings.max_tubes, self.settings.query_decoder.queries, clip.classes.shape[1])
        find = functools.partial(
            losses.find_tubes,
            is_thing=self.labels.thing_table,
            limit=limit,
            spare_crowds=settings.spare_crowds,
        )
        tubes = jax.vmap(find)(clip.slots, clip.classes, clip.track_ids)
        class_logits, embeddings, _ = self.query_decoder(*encoded)

        loss = functools.partial(
            losses.clip_loss, most_tubes=tubes.present.sum(1).max(), points=settings.points
        )
        keys = jax.random.split(self.make_rng("dropout"), len(clip.images))
        sums = jax.vmap(loss, (1, 1, 0, 0, 0), 1)(
            class_logits, embeddings, encoded.mask_features, tubes, keys
        )
        count = jnp.maximum(tubes.present.sum(), 1)
        return {
            "class": losses.CLASS_WEIGHT
            * (sums["class"].sum(1) / jnp.maximum(sums["class_weights"].sum(1), 1e-6)).sum(),
            "mask": losses.MASK_WEIGHT * sums["mask"].sum() / count,
            "dice": losses.DICE_WEIGHT * sums["dice"].sum() / count,
        }

    def stream(
        self, memory: Encoded | None, started: Bool[Array, ""], images: UInt8[Array, "B H W 3"]
    ) -> tuple[Encoded | None, Outputs]:
        """The outputs for the clips that end with these frames.

        Only the new frame is encoded. A first frame is its own past.
        """
        now = self._encode(images[:, None])
        if self.settings.frames == 1:
            return None, self._decode(now)

        def join(kept: Array, new: Array) -> Array:
            return jnp.concatenate([jnp.where(started, kept, new), new], 1)

        return now, self._decode(jax.tree.map(join, memory or now, now))

    def step(
        self,
        memory: Encoded | None,
        started: Bool[Array, ""],
        image: UInt8[Array, "H W 3"],
        extent: Integer[Array, "2"],
        fill_void: bool,
    ) -> tuple[Encoded | None, Detection]:
        memory, outputs = self.stream(memory, started, image[None])
        class_logits, mask_logits, queries = (output[0] for output in outputs)
        clip = postprocess(class_logits, mask_logits, self.labels, extent, fill_void)
        return memory, Detection(
            clip._replace(slots=clip.slots[-1]),
            logits=semantic_logits(class_logits, mask_logits[:, -1]),
            previous_slots=clip.slots[0] if self.settings.frames > 1 else None,
            embeddings=jnp.pad(queries, ((len(clip.classes) - len(queries), 0), (0, 0))),
            is_full=(clip.scores > 0).sum() >= NEARLY_FULL * len(queries),
        )
