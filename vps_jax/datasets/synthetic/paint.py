"""The looks of things. Each function draws one look at random, and returns its painter.

Cars, clothes and walls draw from all hues, so colour tells neither class nor identity.
"""

import colorsys
from collections.abc import Callable

import numpy as np

from vps_jax.datasets.synthetic.render import FAR, Paint

Rng = np.random.Generator
Outline = Callable[[np.ndarray], np.ndarray]


def color(
    rng: Rng,
    hue: tuple[float, float] = (0, 1),
    saturation: tuple[float, float] = (0, 0.8),
    value: tuple[float, float] = (0.2, 0.95),
) -> np.ndarray:
    drawn = (rng.uniform(*bounds) for bounds in (hue, saturation, value))
    return np.array(colorsys.hsv_to_rgb(*drawn), np.float32)


def _grain(rng: Rng, wavelength: float, strength: float) -> Callable[[np.ndarray], np.ndarray]:
    """[3, N] points to [N, 1] factors around 1, in blotches about `wavelength` metres across."""
    waves = rng.normal(0, 3 / wavelength, (8, 3)).astype(np.float32)
    phases = rng.uniform(0, 7, (8, 1)).astype(np.float32)
    return lambda points: 1 + strength / 2 * np.sin(waves @ points + phases).sum(0)[:, None]


def _layers(base: np.ndarray, *layers: tuple[np.ndarray, np.ndarray | float]) -> np.ndarray:
    """[N, 3] colours: each (mask, colour) is painted over what came before."""
    chosen = np.zeros(len(layers[0][0]), np.intp)
    palette = np.empty((len(layers) + 1, 3), np.float32)
    palette[0] = base
    for index, (mask, paint) in enumerate(layers, 1):
        chosen[mask], palette[index] = index, paint
    return palette.take(chosen, axis=0)


def _faces(points: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points of a box are on its sides and its top, and [N, 1] how much light they get."""
    side, top = np.abs(points[0]) > half[0] - 2e-3, points[1] > half[1] - 2e-3
    return side, top, np.where(top, 1.1, np.where(side, 0.78, 0.95))[:, None]


def sky(rng: Rng) -> Paint:
    zenith = color(rng, (0.52, 0.68), (0.1, 0.7), (0.6, 1))
    horizon = color(rng, saturation=(0, 0.25), value=(0.8, 1))
    clouds = _grain(rng, 420, 0.55)

    def paint(points: np.ndarray) -> np.ndarray:
        height = np.clip(points[1] / FAR * 3.5, 0, 1)[:, None]
        cover = np.clip(clouds(points * np.array([[1], [2.5], [1]], np.float32)) - 0.8, 0, 0.9)
        return (horizon + (zenith - horizon) * height) * (1 - cover) + cover

    return paint


def road(rng: Rng, lane: float) -> Paint:
    asphalt = color(rng, saturation=(0, 0.15), value=(0.25, 0.55))
    line = color(rng, (0.1, 0.16), (0, 0.6), (0.8, 1))
    grain, dash = _grain(rng, 1.3, 0.11), rng.uniform(3, 6)

    def paint(points: np.ndarray) -> np.ndarray:
        x, _, z = points
        marks = (np.abs(x) < 0.08) & (z % dash < dash / 2) | (np.abs(np.abs(x) - lane) < 0.06)
        return _layers(asphalt, (marks, line)) * grain(points)

    return paint


def pavement(rng: Rng, half: np.ndarray) -> Paint:
    stone = color(rng, saturation=(0, 0.3), value=(0.45, 0.8))
    grain, slab = _grain(rng, 1.0, 0.07), rng.uniform(0.8, 1.6)

    def paint(points: np.ndarray) -> np.ndarray:
        joints = (points[0] % slab < 0.07) | (points[2] % slab < 0.12)
        curb = np.abs(points[0]) > half[0] - 0.15
        colors = _layers(stone, (joints, 0.8 * stone), (curb, 0.7))
        return colors * grain(points) * _faces(points, half)[2]

    return paint


def grass(rng: Rng) -> Paint:
    green, grain = color(rng, (0.12, 0.33), (0.3, 0.7), (0.4, 0.7)), _grain(rng, 1.2, 0.12)
    return lambda points: green * grain(points)


def building(rng: Rng, half: np.ndarray) -> Paint:
    wall = color(rng, saturation=(0.03, 0.5), value=(0.4, 0.95))
    glass, shop = color(rng, (0.5, 0.7), (0.1, 0.5), (0.12, 0.5)), color(rng)
    bay, storey, opening = rng.uniform(1.8, 3), rng.uniform(2.6, 3.3), rng.uniform(0.4, 0.7)
    grain = _grain(rng, 2.0, 0.05)

    def paint(points: np.ndarray) -> np.ndarray:
        side, _, light = _faces(points, half)
        across, up = np.where(side, points[2], points[0]) / bay % 1, points[1] + half[1]
        window = (across < opening) & (up / storey % 1 > 0.35) & (up / storey % 1 < 0.82)
        awning, cornice = np.abs(up - storey) < 0.25, points[1] > half[1] - 0.5
        colors = _layers(wall, (window, glass), (awning, shop), (cornice, 0.7 * wall))
        return colors * grain(points) * light

    return paint


def tree(rng: Rng, half: np.ndarray) -> tuple[Paint, Outline]:
    leaves = color(rng, (0.04, 0.4), (0.45, 0.85), (0.3, 0.6))
    bark, grain = color(rng, (0.05, 0.1), (0.3, 0.6), (0.2, 0.35)), _grain(rng, 0.7, 0.25)
    phase = rng.uniform(0, 7)

    def crown(points: np.ndarray) -> np.ndarray:
        x, y = points[0] / half[0], (points[1] / half[1] - 0.3) / 0.7
        return np.hypot(x, y) < 0.9 + 0.06 * np.sin(7 * np.arctan2(y, x) + phase)

    def paint(points: np.ndarray) -> np.ndarray:
        return _layers(bark, (crown(points), leaves)) * grain(points) * (1 + points[1:2].T / 12)

    return paint, lambda p: crown(p) | (np.abs(p[0]) < 0.2) & (p[1] < 0)


def car(rng: Rng, body: np.ndarray, cabin: np.ndarray) -> tuple[Paint, Outline, Paint]:
    """The body's paint and outline, which shows the road between the wheels, and the cabin's."""
    lacquer, glass = color(rng), color(rng, (0.5, 0.65), (0.1, 0.4), (0.1, 0.35))
    lamp = np.array([0.9, 0.1, 0.1] if rng.random() < 0.6 else [1, 1, 0.85])

    def wheels(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distance from the nearest axle, and whether a point is as far out as the tyres."""
        axle = np.hypot(np.abs(points[2]) - 0.62 * body[2], points[1] + body[1] - 0.34)
        return axle, np.abs(points[0]) > body[0] - 0.3

    def outline(points: np.ndarray) -> np.ndarray:
        axle, outer = wheels(points)
        end = np.abs(points[2]) > body[2] - 2e-3
        return (points[1] > 0.2 - body[1]) | outer & (end | (axle < 0.36))

    def paint_body(points: np.ndarray) -> np.ndarray:
        side, top, light = _faces(points, body)
        x, up, (axle, _) = np.abs(points[0]), points[1] + body[1], wheels(points)
        end = ~side & ~top
        return light * _layers(
            lacquer,
            (up < 0.32, 0.1),
            (end & (x > 0.55 * body[0]) & (np.abs(up - 1.5 * body[1]) < 0.09), lamp),
            (end & (x < 0.26) & (np.abs(up - 0.48) < 0.07), 0.92),
            (side & (axle < 0.38), 0.06),
            (side & (axle < 0.17), 0.7),
        )

    def paint_cabin(points: np.ndarray) -> np.ndarray:
        side, top, light = _faces(points, cabin)
        along = np.abs(points[2])
        pane = np.where(side, np.abs(along - cabin[2] / 2) < cabin[2] / 2 - 0.08, ~top)
        pane &= (side | (np.abs(points[0]) < cabin[0] - 0.1)) & (points[1] < cabin[1] - 0.09)
        return light * _layers(lacquer, (pane, glass))

    return paint_body, outline, paint_cabin


def person(rng: Rng, half: np.ndarray) -> tuple[Paint, Outline]:
    shirt, trousers = color(rng), color(rng, value=(0.1, 0.6))
    skin, hair = (
        color(rng, (0.04, 0.09), (0.3, 0.6), (0.35, 0.95)),
        color(rng, (0, 0.12), value=(0.05, 0.5)),
    )
    stride = rng.uniform(0, 0.35)

    def outline(points: np.ndarray) -> np.ndarray:
        x, y = np.abs(points[0]) / half[0], points[1] / half[1]  # Both reach 1 at the box's edge.
        head = np.hypot(x / 0.45, (y - 0.81) / 0.19) < 1
        torso = x**4 + ((y - 0.25) / 0.42) ** 4 < 1
        return head | torso | (y < 0) & (np.abs(x - 0.36 + stride * y) < 0.38)

    def paint(points: np.ndarray) -> np.ndarray:
        y = points[1] / half[1]
        colors = _layers(
            trousers, (y > -0.08, shirt), (y > 0.65, skin), (y > 0.88, hair), (y < -0.92, 0.1)
        )
        return colors * (1 + 0.4 * points[:1].T)

    return paint, outline
