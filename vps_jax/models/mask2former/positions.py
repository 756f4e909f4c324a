"""Sine position codes."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def _code(length: int, channels: int) -> Float[Array, "length channels"]:
    angle = 2 * jnp.pi * (jnp.arange(length)[:, None] + 1) / (length + 1e-6)
    angle /= 10000 ** (2 * jnp.arange(channels // 2) / channels)
    return jnp.stack([jnp.sin(angle), jnp.cos(angle)], -1).reshape(length, channels)


def sine_positions(
    height: int, width: int, channels: int
) -> Float[Array, "{height}*{width} channels"]:
    """For each pixel, its row's code and then its column's."""
    rows, columns = _code(height, channels // 2), _code(width, channels // 2)
    return jnp.hstack([jnp.repeat(rows, width, axis=0), jnp.tile(columns, (height, 1))])


def clip_positions(
    frames: int, height: int, width: int, channels: int
) -> Float[Array, "{frames}*{height}*{width} channels"]:
    """With more than one frame, a code for the time is added."""
    codes = sine_positions(height, width, channels)
    return (
        codes if frames == 1 else (codes + _code(frames, channels)[:, None]).reshape(-1, channels)
    )
