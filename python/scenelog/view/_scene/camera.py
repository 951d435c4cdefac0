"""Finds where a scene is, so that the camera starts with it in view."""

import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from ..._data.graph import SceneGraph
from ..._native import PAGE_LIST_KEYS
from ...errors import MalformedError
from .elements import SHAPES, Element, properties, tag_of, walk
from .placement import numbers
from .tensors import corners

Vector = Sequence[float]
# A centre and a radius.
Sphere = tuple[Vector, float]
_FIELD_OF_VIEW = 40
_ZERO = (0.0, 0.0, 0.0)
# An object is still a few pixels wide in a view this many times its size.
_MAX_SPREAD = 60
# Only the browser reads a model's file. This is half the size of a robot.
_MODEL = 0.6


def extent(graph: SceneGraph, key: str | None = None) -> list[Vector]:
    """Points that roughly span the scene, or the node `key` and what hangs from it."""
    return [point for box in _boxes(graph, key) for point in box]


def bounds(points: Iterable[Vector]) -> Sphere:
    """A sphere around `points`."""
    centre, radius = _around(list(points) or [_ZERO])
    return centre, radius or 1.0


def overview(graphs: Iterable[SceneGraph]) -> Sphere | None:
    """A sphere around all that these scenes show, or None if they are empty.

    Where that would leave every object too small to see, it holds the middle of the first scene.
    """
    scenes = [boxes for boxes in map(_boxes, graphs) if boxes]
    if not scenes:
        return None
    boxes = [box for scene in scenes for box in scene]
    whole = bounds(point for box in boxes for point in box)
    spheres = [sphere for sphere in map(_around, boxes) if sphere[1]]
    if not spheres or whole[1] <= _MAX_SPREAD * max(size for _, size in spheres):
        return whole
    first = [sphere for sphere in map(_around, scenes[0]) if sphere[1]] or spheres
    middle = [median(centre[axis] for centre, _ in first) for axis in range(3)]
    centre, size = min(first, key=lambda sphere: math.dist(sphere[0], middle))
    near = (p for p in boxes if math.dist(_around(p)[0], centre) <= _MAX_SPREAD * size)
    return bounds(point for box in near for point in box)


def camera(centre: Vector, radius: float, up: str) -> Element:
    """A camera that has the sphere in view, from the front and a little above."""
    distance = 1.1 * radius / math.sin(math.radians(_FIELD_OF_VIEW / 2))
    offset = (0.42, 0.35, 0.84) if up == "y" else (0.42, -0.84, 0.35)
    return {
        "tag": "SceneCamera",
        "key": "scenelog/camera",
        "position": [at + distance * part for at, part in zip(centre, offset, strict=True)],
        "lookAt": centre,
        "fov": _FIELD_OF_VIEW,
        "near": distance / 200,
        "far": max(2000, distance * 1000),
    }


def _around(points: Sequence[Vector]) -> Sphere:
    columns = list(zip(*points, strict=True))
    low, high = [min(column) for column in columns], [max(column) for column in columns]
    return [(a + b) / 2 for a, b in zip(low, high, strict=True)], math.dist(low, high) / 2


def _boxes(graph: SceneGraph, key: str | None = None) -> list[list[Vector]]:
    """For each node that shows, two opposite corners in the world."""
    # `world_matrix` is quickest on a graph whose nodes have not been read.
    unread, boxes = graph.copy(), []
    for _, node in walk(graph, key):
        if node.key == graph.root_key or node.key in PAGE_LIST_KEYS or node.tag.endswith("Light"):
            continue
        try:
            rows = unread.world_matrix(node.key)[:3]
        except MalformedError:
            continue
        box: list[Vector] = [
            [a * x + b * y + c * z + shift for a, b, c, shift in rows]
            for x, y, z in _corners(tag_of(node), properties(node))
        ]
        # The viewer draws in 32-bit floats.
        if all(abs(part) < 1e30 for point in box for part in point):
            boxes.append(box)
    return boxes


def _corners(tag: str, props: dict[str, Any]) -> Sequence[Vector]:
    if found := corners(tag, props.get("vertices")):
        return found
    args = props.get("args")
    half: Vector = _ZERO
    if tag == "Box":
        half = [side / 2 for side in numbers(args, 3) or (1, 1, 1)]
    elif tag == "Plane":
        half = [*(side / 2 for side in numbers(args, 2) or (1, 1)), 0]
    elif tag in ("Cylinder", "Cone", "Capsule"):
        *radii, height = numbers(args, 3 if tag == "Cylinder" else 2) or numbers(args, 1) or [1]
        width = max(radii, default=height)
        half = [width, max(width, height / 2), width]
    elif tag in SHAPES:
        half = list(numbers(args, 1) or [1]) * 3
    elif tag == "Image" or "src" in props:
        half = [_MODEL] * 3
    return [half, [-side for side in half]]
