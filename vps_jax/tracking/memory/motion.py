"""Where tracks are heading: a Kalman filter with heavy tails on each of an object's five measures.

The measures are the box's centre (y, x), the logs of its height and width, and the log of the
share of it that the mask fills. Lengths are in frames, sqrt(H·W) being 1; times are in seconds.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from vps_jax.structures import Seconds

MEASURES = 5


class Noise(NamedTuple):
    """Tuples go by measure. The centre's noise is in sizes of the object."""

    measurement: tuple[float, ...] = (0.021, 0.027, 0.045, 0.17, 0.24)
    volatility: tuple[float, ...] = (0.09, 0.14, 1.1, 0.47, 0.35)  # Added as the shape changes.
    drift: tuple[float, ...] = (0.016, 0.031, 0.15, 0.44, 0.26)  # Of the value, in a second.
    acceleration: tuple[float, ...] = (0.13, 0.44, 0.99, 0.69, 0.073)
    first_speed: tuple[float, ...] = (0.098, 2.5, 1.4, 1.4, 0.41)
    damping: tuple[float, ...] = (0.19, 0.11, 0.4, 1.1, 7.2)  # Of the velocity, a second.
    camera: tuple[float, ...] = (0.0062, 0.009)  # The shift (y, x) that all share, a second.
    least_size: float = 0.024
    volatility_rate: float = 0.45  # The newest frame's share in the volatility.
    first_volatility: float = 0.26
    unsteadiness: float = 0.74  # Acceleration as a share of the speed.
    perspective: float = 1.7  # What grows comes nearer, and speeds up.
    occlusion: float = 0.36  # A box that is cut or uncovered moves its centre by a share of that.
    jump: float = 0.07  # The shares of a squared innovation taken for a lasting change,
    glitch: float = 0.059  # and for a fault of one frame.
    tails: tuple[float, ...] = (9.9, 2.3)  # Student's degrees of freedom, for place and shape.
    # Whose velocity a new track borrows: the reach in object sizes, the reach in log height, and
    # the weight of standing still.
    neighbors: tuple[float, ...] = (2.2, 1.1, 0.39)


class Motion(NamedTuple):
    """The filter's state, for each measure of each track."""

    value: Float[Array, "5 T"]
    velocity: Float[Array, "5 T"]
    variance: Float[Array, "5 T"]
    covariance: Float[Array, "5 T"]
    velocity_variance: Float[Array, "5 T"]
    volatility: Float[Array, "5 T"]  # A running mean of squared innovations in shape.


def _column(values: tuple[float, ...]) -> Float[Array, "5 1"]:
    return jnp.asarray(values)[:, None]


def _scale(value: Float[Array, "5 T"], noise: Noise) -> Float[Array, "5 T"]:
    """The unit of each measure's noise."""
    size = jnp.exp(value[2:4]).mean(0) + noise.least_size
    return jnp.where(jnp.arange(MEASURES)[:, None] < 2, size, 1)


def _error(motion: Motion, noise: Noise) -> Float[Array, "5 T"]:
    """The variance of a measurement."""
    relative = _column(noise.measurement) ** 2 + _column(noise.volatility) ** 2 * motion.volatility
    return relative * _scale(motion.value, noise) ** 2


def initiate(
    measured: Float[Array, "5 S"], others: Motion, neighbors: Bool[Array, "T S"], noise: Noise
) -> Motion:
    """New tracks start out moving like the `neighbors` that are near them and of their size."""
    scale, (reach, heights, rest) = _scale(measured, noise), noise.neighbors
    gap = measured[:3, None] - others.value[:3, :, None]
    distance = (gap[0] ** 2 + gap[1] ** 2) / (reach * scale[0]) ** 2 + (gap[2] / heights) ** 2
    weights = neighbors / (1 + distance) ** 2
    velocity = others.velocity @ weights / (weights.sum(0) + rest)
    variance, speed = ((_column(x) * scale) ** 2 for x in (noise.measurement, noise.first_speed))
    return Motion(
        measured,
        velocity,
        variance,
        0 * variance,
        speed,
        jnp.full_like(variance, noise.first_volatility),
    )


def predict(motion: Motion, seconds: Seconds, noise: Noise) -> Motion:
    value, velocity, variance, covariance, velocity_variance, volatility = motion
    scale, damping = _scale(value, noise), _column(noise.damping)
    growth = noise.perspective * jnp.clip(velocity[2] * seconds, -0.3, 0.3)
    velocity = velocity.at[:2].multiply(jnp.exp(growth))
    kept = jnp.exp(-damping * seconds)
    span = (1 - kept) / damping
    push = (
        (_column(noise.acceleration) * scale) ** 2 + (noise.unsteadiness * velocity) ** 2
    ) * span
    drift = (_column(noise.drift) * scale) ** 2 * seconds
    return Motion(
        value + span * velocity,
        kept * velocity,
        variance + 2 * span * covariance + span**2 * (velocity_variance + push / 3) + drift,
        kept * (covariance + span * (velocity_variance + push / 2)),
        kept**2 * velocity_variance + push,
        volatility,
    )


def _innovations(
    motion: Motion, measured: Float[Array, "5 S"], noise: Noise
) -> tuple[list[Float[Array, "T S"]], list[Float[Array, "T #S"]]]:
    """For each measure, the differences between objects and tracks, and their variances."""
    spread = motion.variance + _error(motion, noise)
    gaps = [new - old[:, None] for new, old in zip(measured, motion.value)]
    spreads = list(spread[:, :, None])
    for axis in 0, 1:
        resized = jnp.exp(measured[2 + axis]) - jnp.exp(motion.value[2 + axis])[:, None]
        spreads[axis] += (noise.occlusion * resized) ** 2
    return gaps, spreads


def log_likelihoods(
    motion: Motion, measured: Float[Array, "5 S"], noise: Noise, camera_seconds: Seconds
) -> tuple[Float[Array, "T S"], Float[Array, "T S"]]:
    """Of place and of shape, up to a constant. The camera moved unseen for `camera_seconds`."""
    gaps, spreads = _innovations(motion, measured, noise)
    for axis in 0, 1:
        spreads[axis] += noise.camera[axis] ** 2 * camera_seconds

    def student(part: slice, tails: float) -> Array:
        misfit = sum(gap**2 / spread for gap, spread in zip(gaps[part], spreads[part]))
        volume = jnp.log(math.prod(spreads[part]))
        return -((tails + len(gaps[part])) * jnp.log1p(misfit / tails) + volume) / 2

    return student(slice(2), noise.tails[0]), student(slice(2, None), noise.tails[1])


def follow_camera(
    motion: Motion,
    measured: Float[Array, "5 S"],
    belief: Float[Array, "T S"],
    seconds: Seconds,
    noise: Noise,
) -> Motion:
    """Moves every track by the shift that the likely pairs have in common."""
    gaps, spreads = _innovations(motion, measured, noise)
    value = motion.value
    for axis in 0, 1:
        prior = noise.camera[axis] ** 2 * seconds
        weights = belief / (spreads[axis] + noise.glitch * gaps[axis] ** 2)
        value = value.at[axis].add((weights * gaps[axis]).sum() / (weights.sum() + 1 / prior))
    return motion._replace(value=value)


def correct(motion: Motion, measured: Float[Array, "5 T"], noise: Noise) -> Motion:
    """The filter's update, after a measurement of each track."""
    value, velocity, variance, covariance, velocity_variance, volatility = motion
    gap = measured - value
    variance += noise.jump * gap**2
    error = _error(motion, noise) + noise.glitch * gap**2
    total = variance + error
    return Motion(
        value + variance / total * gap,
        velocity + covariance / total * gap,
        variance * error / total,
        covariance * error / total,
        velocity_variance - covariance**2 / total,
        volatility + noise.volatility_rate * ((gap[2:] ** 2).mean(0) - volatility),
    )
