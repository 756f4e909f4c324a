"""A model family as a plug-in. It compiles in a second, so the trainer's tests run on it."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from vps_jax.config.fields import NonNegative
from vps_jax.config.model_settings import ModelSettings
from vps_jax.models.base import Model, within
from vps_jax.nn.layers import Conv, ConvBN, normalize_images
from vps_jax.structures import VOID, ClipSpec, Detection, Panoptic


class ToySettings(ModelSettings):
    family: str = "toy"
    backbone: str = "one_layer"
    loss_weight: NonNegative = 1.0


class Toy(Model):
    """Gives each cell of 4×4 pixels a class. All pixels of a thing class are one object."""

    settings: ToySettings

    def setup(self):
        self.backbone, self.video = ConvBN(8, 3, stride=4), ConvBN(8)
        self.dropout = nn.Dropout(0.2)
        self.semantic = Conv(len(self.labels))

    @nn.nowrap
    def clip_spec(self, video):
        return ClipSpec(frames=1 + video)

    @nn.nowrap
    def class_heads(self):
        return ("semantic/*",)

    @nn.nowrap
    def optional_parts(self):
        return ("video",)

    def _logits(self, images, video):
        features = self.backbone(normalize_images(images, self.dtype))
        features += self.video(features) if video else 0
        return self.semantic(self.dropout(features, deterministic=not self.has_rng("dropout")))

    def loss(self, clip):
        logits = self._logits(clip.images[:, -1], video=clip.images.shape[1] > 1)
        truth = jax.vmap(jnp.take)(clip.classes, clip.slots[:, -1, ::4, ::4])
        error = -(nn.one_hot(truth, len(self.labels)) * nn.log_softmax(logits)).sum(-1)
        return {"semantic": self.settings.loss_weight * error.mean()}

    def step(self, memory, started, image, extent, fill_void):
        logits = self._logits(image[None], video=True)[0]
        slots = (1 + logits.argmax(-1)).repeat(4, 0).repeat(4, 1) * within(extent, image.shape[:2])
        classes = jnp.array([VOID, *range(len(self.labels))])
        ids = jnp.arange(len(classes)) * jnp.array(self.labels.thing_table)[classes]
        panoptic = Panoptic(slots.astype(jnp.uint8), classes, ids, jnp.ones(len(classes)))
        return None, Detection(panoptic, logits=logits)
