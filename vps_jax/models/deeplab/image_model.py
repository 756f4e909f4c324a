"""Panoptic-DeepLab: the part that VPS-Transformer and ViP-DeepLab have in common."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from vps_jax.config.model_settings import DecoderWidths, PanopticDeepLabSettings
from vps_jax.models.base import NEARLY_FULL, Model, within
from vps_jax.models.deeplab import loss as losses
from vps_jax.models.deeplab.appearance import slot_embeddings
from vps_jax.models.deeplab.decoder import Decoder
from vps_jax.models.deeplab.heads import APPEARANCE_STRIDE, Heads, at_cell_middles
from vps_jax.models.deeplab.postprocess import Centers, postprocess
from vps_jax.models.deeplab.targets import Targets, balanced, make_targets
from vps_jax.models.deeplab.views import merge, show, views_of
from vps_jax.nn.backbones import build_backbone
from vps_jax.nn.layers import center_images, normalize_images
from vps_jax.structures import OUTPUT_STRIDE, VOID, Clip, Detection

_NORMALIZATIONS = {"imagenet": normalize_images, "centered": center_images}
_CENTER_LIMITS = (256, 1024, 2048)  # Each is compiled apart.


class PanopticDeepLab(Model):
    settings: PanopticDeepLabSettings

    def setup(self) -> None:
        settings = self.settings
        self.backbone = build_backbone(settings.backbone, settings.output_stride)
        self.semantic = self._decoder(settings.semantic, ("logits", len(self.labels)))
        self.instance = self._decoder(settings.instance, ("center", 1), ("offset", 2))

    @property
    def batch_norm_epsilon(self) -> float:
        return self.settings.batch_norm_epsilon

    @property
    def batch_norm_decay(self) -> float:
        return self.settings.batch_norm_decay

    @nn.nowrap
    def class_heads(self) -> tuple[str, ...]:
        return ("semantic/logits/*",)

    @nn.nowrap
    def _decoder(self, widths: DecoderWidths, *heads: tuple[str, int], **changes: Any) -> Decoder:
        settings = self.settings
        fields = widths.to_dict() | settings.decoder.to_dict()
        fields.update(output_stride=settings.output_stride, align_corners=settings.align_corners)
        return Decoder(heads=heads, **fields | changes)

    def _features(
        self, images: UInt8[Array, "B T H W 3"], valid: Bool[Array, "B H W"] | None
    ) -> list[Float[Array, "B*T _ _ _"]]:
        """The backbone's levels for all frames. Padding, which isn't `valid`, enters it as 0."""
        x = _NORMALIZATIONS[self.settings.normalization](images, self.dtype)
        if valid is not None:
            x = jnp.where(valid[:, None, :, :, None], x, 0)
        x = x.reshape(-1, *x.shape[2:])
        if self.settings.align_corners:  # Sides of 32n + 1 put a cell on each corner.
            x = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))
        return self.backbone(x)

    def _image_heads(self, features: Sequence[Float[Array, "B _ _ _"]]) -> Heads:
        (logits,), fused = self.semantic(features)
        shared = fused if self.settings.single_decoder else None
        (heatmap, offsets), _ = self.instance(features, shared)
        return Heads(logits, heatmap, offsets * OUTPUT_STRIDE, features[1])

    def _image_loss(
        self, heads: Heads, clip: Clip[Array]
    ) -> tuple[dict[str, Float[Array, ""]], Targets]:
        """The loss terms of the clips' last frames, and those frames' targets."""
        settings = self.settings.loss
        targets_of_frame = functools.partial(
            make_targets,
            is_thing=self.labels.thing_table,
            sigma=settings.sigma,
            small_area=settings.small_instance_area,
        )
        targets = jax.vmap(targets_of_frame)(clip.slots[:, -1], clip.classes, clip.track_ids)
        if settings.balance:
            targets = balanced(targets, clip.slots[:, -1], settings.balance)
        terms = {}
        if settings.background_weight and len(set(self.labels.is_thing)) == 2:
            background = clip.valid & (targets.semantic == VOID)
            targets = targets._replace(heatmap_weight=targets.heatmap_weight | background)
            terms["background"] = settings.background_weight * losses.background_loss(
                heads.logits, background, jnp.array(self.labels.is_thing)
            )
        terms |= {
            "semantic": losses.semantic_loss(heads.logits, targets, settings.top_fraction),
            "center": settings.center_weight
            * losses.center_loss(heads.heatmap, targets, settings.peak_weight),
            "offset": settings.offset_weight * losses.offset_loss(heads.offsets, targets),
        }
        return terms, targets

    def stream(
        self,
        memory: Any,
        started: Bool[Array, ""],
        images: UInt8[Array, "B H W 3"],
        valid: Bool[Array, "B H W"] | None = None,
    ) -> tuple[Any, Heads]:
        """The network's new memory, and the heads for the next frame of each stream."""
        raise NotImplementedError

    def _stream_views(
        self,
        memories: list[Any] | None,
        started: Bool[Array, ""],
        image: UInt8[Array, "H W 3"],
        extent: Integer[Array, "2"],
    ) -> tuple[list[Any], Heads]:
        """`stream` for one frame. Each of its views is a stream with a memory of its own."""
        views, valid = views_of(image.shape[:2], self.settings.views), within(extent, image.shape)
        streamed = []
        for view, memory in zip(views, memories or [None] * len(views)):
            pixels, inside = show(view, image, valid, self.settings.align_corners)
            streamed.append(self.stream(memory, started, pixels[None], inside[None]))
        return [memory for memory, _ in streamed], merge(views, [heads for _, heads in streamed])

    def _detect(
        self, heads: Heads, extent: Integer[Array, "2"], fill_void: bool
    ) -> tuple[Detection, Centers]:
        """From the heads of a batch of one frame."""
        heads = jax.tree.map(lambda x: x[0], heads)
        panoptic, centers = postprocess(
            *heads[:3],
            self.labels,
            extent,
            fill_void=fill_void,
            **self.settings.postprocess.to_dict(),
        )
        embeddings = slot_embeddings(heads.appearance, APPEARANCE_STRIDE, panoptic)
        logits = at_cell_middles(heads.logits)
        is_full = centers.found >= NEARLY_FULL * len(centers.points)
        return Detection(
            panoptic, heads.flow, logits, embeddings=embeddings, is_full=is_full
        ), centers

    @nn.nowrap
    def with_more_objects(self) -> Self | None:
        old = self.settings.postprocess
        if (limit := next((n for n in _CENTER_LIMITS if n > old.max_centers), None)) is None:
            return None
        new = dataclasses.replace(old, max_centers=limit)
        return self.clone(settings=dataclasses.replace(self.settings, postprocess=new))
