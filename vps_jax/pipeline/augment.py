"""Random scale, crop, flip and colour, drawn once for a clip and applied to all its frames."""

from typing import NamedTuple

import cv2
import numpy as np

from vps_jax.config.run_settings import DataSettings
from vps_jax.io.scaling import pad_image, resize_image, resize_slots, scaled_size
from vps_jax.structures import VOID, Panoptic, Size


class Augmentation(NamedTuple):
    window: tuple[slice, slice]  # The part of the source frame that is seen.
    size: Size  # The window's size once it is scaled.
    corner: tuple[int, int]  # Where the scaled window's top left corner lies in the result.
    crop: Size  # The result's size. What the window doesn't fill is padding.
    flip: bool
    colors: np.ndarray | None  # [3, 4] affine map of RGB.

    @classmethod
    def draw(cls, rng: np.random.Generator, label: Panoptic, data: DataSettings) -> Augmentation:
        """A random augmentation. `label`, the clip's last, may steer the crop to an object."""
        source = label.slots.shape
        target = _object_pixel(rng, label) if data.focus and rng.random() < data.focus else None
        low, high = data.scale
        scale = rng.choice(np.linspace(low, high, 1 + round(abs(high - low) / 0.1)))
        window, size, corner = [], [], []
        sizes = zip(source, scaled_size(source, data.size * scale, data.stretch), data.crop)
        for axis, (side, scaled, crop) in enumerate(sizes):
            seen = min(scaled, crop)
            span = max(1, round(seen * side / scaled))
            start = int(rng.integers(side - span + 1))
            if target:
                start = int(np.clip(target[axis] - span * rng.uniform(0.1, 0.9), 0, side - span))
            window.append(slice(start, start + span))
            size.append(seen)
            corner.append(int(rng.integers(crop - seen + 1)))
        flip = data.flip and rng.random() < 0.5
        colors = _draw_colors(rng, data.color_jitter) if data.color_jitter else None
        return cls((*window,), (*size,), (*corner,), data.crop, flip, colors)  # type: ignore[arg-type]

    def image(self, image: np.ndarray) -> np.ndarray:
        image = resize_image(image[self.window], self.size)
        if self.colors is not None:
            image = cv2.transform(image, self.colors)
        return pad_image(cv2.flip(image, 1) if self.flip else image, self.crop, *self.corner)

    def slots(self, slots: np.ndarray) -> np.ndarray:
        slots = resize_slots(slots[self.window], self.size)
        return self.place(slots[:, ::-1] if self.flip else slots)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Pads a map of the scaled window with zeros, to the size of the crop."""
        canvas = np.zeros(self.crop, values.dtype)
        (top, left), (height, width) = self.corner, self.size
        canvas[top : top + height, left : left + width] = values
        return canvas


def _object_pixel(rng: np.random.Generator, label: Panoptic) -> tuple[int, int] | None:
    """A pixel of one object or, with none, of one class. Small ones are as likely as large."""
    objects = np.flatnonzero(label.track_ids if label.track_ids.any() else label.classes != VOID)
    pixels = np.flatnonzero(label.slots == rng.choice(objects)) if objects.size else objects
    return divmod(int(rng.choice(pixels)), label.slots.shape[1]) if pixels.size else None


def _draw_colors(rng: np.random.Generator, strength: float) -> np.ndarray:
    """Brightness, contrast and saturation within 1 ± strength, and a slight colour cast."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    cast = 1 + rng.uniform(-strength, strength, (3, 1)) / 4
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    return brightness * cast * np.hstack([contrast * mix, np.full((3, 1), 115 * (1 - contrast))])
