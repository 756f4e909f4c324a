"""The regions of CVAT's shape elements, and of the shapes between two of them."""

import math
from xml.etree.ElementTree import Element

import numpy as np
from jaxtyping import Float

from vps_jax.formats.regions import (
    Region,
    checked_counts,
    frame_size,
    from_crop,
    from_polygons,
)
from vps_jax.structures import Size

AREAS = ("polygon", "mask", "ellipse", "box")
_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)
Points = Float[np.ndarray, "_ 2"]  # (x, y) in pixels.


def _numbers(element: Element, *names: str) -> list[float]:
    return [float(element.attrib[name]) for name in names]


def _points(element: Element) -> Points:
    """The outline of any shape but a mask."""
    if element.tag == "polygon":
        return np.array(
            element.attrib["points"].replace(";", " ").replace(",", " ").split(), float
        ).reshape(-1, 2)
    if element.tag == "ellipse":
        x, y, half_width, half_height = _numbers(element, "cx", "cy", "rx", "ry")
        unit = _CIRCLE
    else:
        left, top, right, bottom = _numbers(element, "xtl", "ytl", "xbr", "ybr")
        x, y = (left + right) / 2, (top + bottom) / 2
        half_width, half_height, unit = (
            right - x,
            bottom - y,
            np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]),
        )
    turn = np.exp(1j * math.radians(float(element.get("rotation", 0))))
    points = complex(x, y) + turn * (half_width * unit.real + 1j * half_height * unit.imag)
    return np.stack([points.real, points.imag], 1)


def region(element: Element, size: Size) -> Region:
    if element.tag != "mask":
        return from_polygons([_points(element)], size)
    # Unlike COCO's, these runs go along the rows of the mask's box.
    box = frame_size(element.attrib["height"], element.attrib["width"])
    counts = checked_counts(list(map(int, element.attrib["rle"].split(","))), box)
    mask = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(box)
    top, left = map(round, _numbers(element, "top", "left"))
    return from_crop(mask, top, left, size)


def _evenly_spaced(points: Points, count: int) -> Points:
    """Along the closed outline, and always the same way round."""
    closed = np.concatenate([points, points[:1]])
    if (closed[:-1, 0] * closed[1:, 1] - closed[1:, 0] * closed[:-1, 1]).sum() < 0:
        closed = closed[::-1]
    along = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    places = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(places, along, column) for column in closed.T], 1)


def region_between(first: Element, second: Element, share: float, size: Size) -> Region:
    """Points move in straight lines. A mask stays as it is until the next one."""
    if "mask" in (first.tag, second.tag):
        return region(first, size)
    start, end = _points(first), _points(second)
    if len(start) != len(end):
        count = 16 * max(len(start), len(end))
        start, end = _evenly_spaced(start, count), _evenly_spaced(end, count)
    return from_polygons([start + share * (end - start)], size)
