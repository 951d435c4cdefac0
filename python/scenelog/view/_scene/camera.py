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
# In a view this many times its size, a thing is still some pixels wide.
_MAX_SPREAD = 60
# Only the browser reads a model's file. This is half the size of a robot.
_MODEL = 0.6


def extent(graph: SceneGraph, key: str | None = None) -> list[Vector]:
    """Points that roughly span the scene, or the node `key` and what hangs from it."""
    return [point for piece in _pieces(graph, key) for point in piece]


def bounds(points: Iterable[Vector]) -> Sphere:
    """A sphere around `points`."""
    centre, radius = _around(list(points) or [_ZERO])
    return centre, radius or 1.0


def overview(graphs: Iterable[SceneGraph]) -> Sphere | None:
    """A sphere around all that these scenes show, or None if they are empty.

    Where that would leave every thing too small to see, it holds the middle of the first scene.
    """
    scenes = [pieces for pieces in map(_pieces, graphs) if pieces]
    if not scenes:
        return None
    pieces = [piece for scene in scenes for piece in scene]
    whole = bounds(point for piece in pieces for point in piece)
    things = [thing for thing in map(_around, pieces) if thing[1]]
    if not things or whole[1] <= _MAX_SPREAD * max(size for _, size in things):
        return whole
    first = [thing for thing in map(_around, scenes[0]) if thing[1]] or things
    middle = [median(centre[axis] for centre, _ in first) for axis in range(3)]
    centre, size = min(first, key=lambda thing: math.dist(thing[0], middle))
    near = (p for p in pieces if math.dist(_around(p)[0], centre) <= _MAX_SPREAD * size)
    return bounds(point for piece in near for point in piece)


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


def _pieces(graph: SceneGraph, key: str | None = None) -> list[list[Vector]]:
    """For each node that shows, two opposite corners in the world."""
    # `world_matrix` is quickest on a graph whose nodes have not been read.
    unread, pieces = graph.copy(), []
    for _, node in walk(graph, key):
        if node.key == graph.root_key or node.key in PAGE_LIST_KEYS or node.tag.endswith("Light"):
            continue
        try:
            rows = unread.world_matrix(node.key)[:3]
        except MalformedError:
            continue
        piece: list[Vector] = [
            [a * x + b * y + c * z + shift for a, b, c, shift in rows]
            for x, y, z in _corners(tag_of(node), properties(node))
        ]
        # The viewer draws in 32-bit floats.
        if all(abs(part) < 1e30 for point in piece for part in point):
            pieces.append(piece)
    return pieces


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
