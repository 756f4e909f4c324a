"""What the trainer and the predictor need from a model family."""

from typing import Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from vps_jax.config.model_settings import ModelSettings
from vps_jax.structures import Clip, ClipSpec, Detection, LabelSpace

SIZE_MULTIPLE = 32  # Frames are padded to a multiple of this many pixels.
# With this share of its limit on objects used, a model is full: ties and doubles take room.
NEARLY_FULL = 0.9


def within(extent: Integer[Array, "2"], size: tuple[int, ...]) -> Bool[Array, "H W"]:
    """The pixels of a padded frame that aren't padding."""
    return (jnp.arange(size[0])[:, None] < extent[0]) & (jnp.arange(size[1]) < extent[1])


class Model(nn.Module):
    """A network with its loss and its streaming step."""

    settings: ModelSettings  # A config's `model` section.
    labels: LabelSpace
    dtype: Any  # Of activations. Parameters are float32.

    @property
    def gives(self) -> tuple[str, ...]:
        """The fields of Detection that it fills for trackers."""
        return ()

    @property
    def terms_with_past(self) -> tuple[str, ...]:
        """The loss terms that should rise if a clip's earlier frames are another scene's."""
        return ()

    @nn.nowrap
    def clip_spec(self, video: bool) -> ClipSpec:
        """The clips that `loss` takes in a video stage, or in an image stage."""
        raise NotImplementedError

    @nn.nowrap
    def class_heads(self) -> tuple[str, ...]:
        """Patterns of the parameter paths that depend on the classes."""
        raise NotImplementedError

    @nn.nowrap
    def optional_parts(self) -> tuple[str, ...]:
        """The submodules that may start afresh when the rest comes from another model."""
        return ()

    @nn.nowrap
    def with_more_objects(self) -> Self | None:
        """The model with its next limit on a frame's objects, if the same weights serve it."""
        return None

    def loss(self, clip: Clip[Array]) -> dict[str, Float[Array, ""]]:
        """Weighted scalar terms, to be summed."""
        raise NotImplementedError

    def step(
        self,
        memory: Any,
        started: Bool[Array, ""],
        image: UInt8[Array, "H W 3"],
        extent: Integer[Array, "2"],
        fill_void: bool,
    ) -> tuple[Any, Detection]:
        """Segments the next frame of a stream, and returns the new memory too.

        Args:
            memory: from the last step. None asks for its shapes, and creates every parameter.
            started: False on a stream's first frame, when `memory` holds only zeros.
            image: RGB, padded to SIZE_MULTIPLE.
            extent: the height and width without padding. Padding comes out void.
            fill_void: whether leftover pixels take the best guess, and not void.
        """
        raise NotImplementedError
