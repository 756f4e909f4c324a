"""Mask2Former's image model. It runs published weights, and has no training loss."""

from vps_jax.models.base import Model
from vps_jax.models.mask2former.pixel_decoder import PixelDecoder
from vps_jax.models.mask2former.postprocess import postprocess, semantic_logits
from vps_jax.models.mask2former.query_decoder import QueryDecoder
from vps_jax.nn.layers import normalize_images
from vps_jax.nn.swin import Swin
from vps_jax.structures import Array, Detection


class Mask2Former(Model):
    def setup(self) -> None:
        self.backbone = Swin(**self.settings.swin)
        self.pixel_decoder = PixelDecoder(**self.settings.pixel_decoder)
        self.query_decoder = QueryDecoder(len(self.labels), **self.settings.query_decoder)

    def __call__(self, images: Array) -> tuple[Array, Array]:
        """[B, H, W, 3] uint8 to [B, Q, K + 1] class logits and [B, Q, H/4, W/4] mask logits."""
        features = self.backbone(normalize_images(images, self.dtype))
        mask_features, levels = self.pixel_decoder(features)
        return self.query_decoder(mask_features, [level.astype(self.dtype) for level in levels])

    def step(
        self, memory: None, started: Array, image: Array, extent: Array, fill_void: bool
    ) -> tuple[None, Detection]:
        class_logits, mask_logits = (output[0] for output in self(image[None]))
        panoptic = postprocess(class_logits, mask_logits, self.labels, extent, fill_void)
        return None, Detection(panoptic, logits=semantic_logits(class_logits, mask_logits))
