"""Lays out one random street, its traffic, and a camera that drives along it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vps_jax.datasets.label_spaces import street_classes
from vps_jax.datasets.synthetic import paint
from vps_jax.datasets.synthetic.render import FAR, Camera, Paint, Shape

LABELS = street_classes(
    ("road", "sidewalk", "building", "vegetation", "terrain", "sky", "person", "car"),
    things=("person", "car"),
)
ROAD, SIDEWALK, BUILDING, VEGETATION, TERRAIN, SKY, PERSON, CAR = range(len(LABELS))

_LANE = 3.2  # Metres wide.
_LENGTH = 70.0
_CURB = 0.12


def _vector(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


class Street:
    def __init__(self, seed: Sequence[int], all_round: bool = False) -> None:
        """`all_round` puts people and other lanes' cars beside the vehicle too, for a rig."""
        self._nearer = 8 * all_round  # Metres.
        rng = self._rng = np.random.default_rng(seed)
        self._track_ids = itertools.count(1)
        self._speed = rng.uniform(0.15, 0.5)  # Metres a frame.
        self._eye = _vector(rng.uniform(0.6, 2.0), rng.uniform(1.6, 2.2), 0)
        self._heading, self._sway = rng.uniform(-0.2, 0.2), rng.uniform(0.08, 0.25)
        self._phase = rng.uniform(0, 7)
        self.light = (rng.uniform(0.8, 1.15) * rng.uniform(0.92, 1.08, 3)).astype(np.float32)

        self.shapes = [Shape(_vector(0, 0, 0), _vector(FAR, FAR, FAR), paint.sky(rng), SKY)]
        self._add(0, 0, -0.15, _vector(FAR / 2, 0.05, FAR / 2), paint.grass(rng), TERRAIN)
        edge = _LANE + rng.choice([0.4, 2.2])  # The wider roads have room to park.
        self._add(0, 0, -0.1, _vector(edge, 0.05, 2 * _LENGTH), paint.road(rng, _LANE), ROAD)
        for side in (-1, 1):
            self._add_roadside(side, edge)
        self._add_building(rng.uniform(-8, 8), _LENGTH + 8, width=rng.uniform(25, 50), length=10)
        self._add_traffic(edge)

    def camera(self, time: float) -> Camera:
        yaw = self._heading + self._sway * np.sin(0.12 * time + self._phase)
        pitch = 0.01 * np.sin(0.5 * time + 2 * self._phase)
        turn = [[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]]
        nod = [[1, 0, 0], [0, np.cos(pitch), -np.sin(pitch)], [0, np.sin(pitch), np.cos(pitch)]]
        position = self._eye + _vector(0, 0, self._speed * time)
        return Camera(position, (np.array(turn) @ nod).astype(np.float32), focal=0.8)

    def _add(
        self,
        x: float,
        z: float,
        base: float,
        half: np.ndarray,
        look: Paint,
        label: int,
        **more: Any,
    ) -> None:
        self.shapes.append(Shape(_vector(x, base + half[1], z), half, look, label, **more))

    def _spaced(self, start: float, stop: float, gap: tuple[float, float]) -> list[float]:
        places = start + np.cumsum(self._rng.uniform(*gap, int((stop - start) / gap[0]) + 1))
        return [place - gap[0] for place in places if place - gap[0] < stop]

    def _add_roadside(self, side: int, edge: float) -> None:
        rng = self._rng
        walk, lawn = rng.uniform(2, 3.5), rng.uniform(3, 9) * (rng.random() < 0.6)
        half = _vector(walk / 2, _CURB, _LENGTH)
        self._add(side * (edge + walk / 2), 0, -_CURB, half, paint.pavement(rng, half), SIDEWALK)
        z = 0.0
        while z < _LENGTH:
            length = rng.uniform(8, 18)
            if rng.random() < 0.85:
                self._add_building(side * (edge + walk + lawn + 5), z + length / 2, 10, length)
            z += length
        for z in self._spaced(6, _LENGTH - 5, (7, 22)):
            half = _vector(rng.uniform(1.5, 2.6), rng.uniform(2.6, 4), 0.01)
            look, outline = paint.tree(rng, half)
            x = side * (edge + walk + (lawn * rng.uniform(0.1, 0.6) if lawn else -0.3))
            self._add(x, z, -0.05, half, look, VEGETATION, outline=outline)
        for z in self._spaced(6 - self._nearer, 24 - self._nearer, (3, 14)):
            x = side * (edge + rng.uniform(0.3, walk - 0.5))
            self._add_person(x, z, _CURB, _vector(0, 0, rng.uniform(-0.15, 0.15)))

    def _add_building(self, x: float, z: float, width: float, length: float) -> None:
        half = _vector(width / 2, self._rng.uniform(2.5, 7.5), length / 2)
        self._add(x, z, -0.05, half, paint.building(self._rng, half), BUILDING)

    def _add_traffic(self, edge: float) -> None:
        rng = self._rng
        ahead, oncoming = self._speed + rng.uniform(-0.1, 0.25), -rng.uniform(0.2, 0.6)
        for z in self._spaced(9, 24, (9, 26)):
            self._add_car(_LANE / 2, z, ahead)
        for z in self._spaced(6 - self._nearer / 2, 36 - self._nearer, (7, 18)):
            self._add_car(-_LANE / 2, z, oncoming)
        if edge > _LANE + 2:
            for side in (-1, 1):
                for z in self._spaced(5 - self._nearer, 28 - self._nearer, (6, 20)):
                    self._add_car(side * (edge - 1.1), z, 0)
        for _ in range(rng.integers(3)):  # People who cross the road.
            x = rng.uniform(-edge, edge)
            pace = -np.sign(x) * rng.uniform(0.08, 0.2)
            self._add_person(x, rng.uniform(9, 17), 0, _vector(pace, 0, 0))

    def _add_car(self, x: float, z: float, speed: float) -> None:
        rng = self._rng
        body = _vector(rng.uniform(0.82, 0.98), rng.uniform(0.44, 0.56), rng.uniform(1.8, 2.3))
        van = rng.random() < 0.2
        cabin = body * (_vector(0.95, 0.85, 0.8) if van else _vector(0.84, 0.58, 0.52))
        body_look, outline, cabin_look = paint.car(rng, body, cabin)
        x += rng.uniform(-0.3, 0.3)
        identity: Any = {"track_id": next(self._track_ids), "velocity": _vector(0, 0, speed)}
        self._add(x, z, 0, body, body_look, CAR, outline=outline, **identity)
        self._add(x, z - np.copysign(0.3, speed), 2 * body[1], cabin, cabin_look, CAR, **identity)

    def _add_person(self, x: float, z: float, base: float, velocity: np.ndarray) -> None:
        half = _vector(self._rng.uniform(0.3, 0.38), self._rng.uniform(0.82, 0.98), 0.01)
        look, outline = paint.person(self._rng, half)
        identity: Any = {"track_id": next(self._track_ids), "velocity": velocity}
        self._add(x, z, base, half, look, PERSON, outline=outline, **identity)
