"""Finds where a scene is, so that the camera starts with it in view."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .._graph import SceneGraph
from ._elements import SHAPES, Element, numbers, properties, tag_of, walk

Vector = Sequence[float]
_FIELD_OF_VIEW = 40
_ZERO = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class _Frame:
    """A node's origin and axes, in the world."""

    origin: Vector = _ZERO
    axes: Sequence[Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))

    def direction(self, local: Vector) -> Vector:
        return [sum(local[k] * self.axes[k][i] for k in range(3)) for i in range(3)]

    def point(self, local: Vector) -> Vector:
        return _sum(self.origin, self.direction(local))

    def child(self, props: dict[str, Any]) -> "_Frame":
        if matrix := numbers(props.get("matrix"), 16):
            position, axes = matrix[12:15], [matrix[0:3], matrix[4:7], matrix[8:11]]
        else:
            position = numbers(props.get("position"), 3) or _ZERO
            x, y, z = numbers(props.get("scale"), 3) or (1, 1, 1)
            axes = [_rotated(props, axis) for axis in ((x, 0, 0), (0, y, 0), (0, 0, z))]
        return _Frame(self.point(position), [self.direction(axis) for axis in axes])


def extent(graph: SceneGraph, key: str | None = None) -> list[Vector]:
    """Points that roughly span the scene, or the node `key` and what hangs from it."""
    frames: dict[str | None, _Frame] = {None: _Frame()}
    wanted: set[str | None] = set() if key else {None}
    points = []
    for parent, node in walk(graph):
        props = properties(node)
        frame = frames[node.key] = frames[parent].child(props)
        if node.key == key or parent in wanted:
            wanted.add(node.key)
            if parent is not None and not node.tag.endswith("Light"):
                half = _half_size(tag_of(node), props.get("args"))
                points += [frame.point(half), frame.point([-side for side in half])]
    return [point for point in points if all(map(math.isfinite, point))]


def bounds(points: Iterable[Vector]) -> tuple[Vector, float]:
    """The centre and radius of a sphere around `points`."""
    columns = list(zip(*points, strict=True)) or [_ZERO] * 3
    low, high = [min(column) for column in columns], [max(column) for column in columns]
    return [(a + b) / 2 for a, b in zip(low, high, strict=True)], math.dist(low, high) / 2 or 1.0


def camera(centre: Vector, radius: float, up: str) -> Element:
    """A camera that has the sphere in view, from the front and a little above."""
    distance = 1.1 * radius / math.sin(math.radians(_FIELD_OF_VIEW / 2))
    offset = (0.42, 0.35, 0.84) if up == "y" else (0.42, -0.84, 0.35)
    return {
        "tag": "SceneCamera",
        "key": "scenelog/camera",
        "position": _sum(centre, [distance * part for part in offset]),
        "lookAt": centre,
        "fov": _FIELD_OF_VIEW,
        "near": min(0.1, distance / 100),
        "far": max(2000, distance * 10),
    }


def _half_size(tag: str, args: Any) -> Vector:
    if tag == "Box":
        return [side / 2 for side in numbers(args, 3) or (1, 1, 1)]
    return list(numbers(args, 1) or [1]) * 3 if tag in SHAPES else _ZERO


def _rotated(props: dict[str, Any], vector: Vector) -> Vector:
    if quaternion := numbers(props.get("quaternion"), 4):
        twice = [2 * part for part in _cross(quaternion, vector)]
        return _sum(vector, [quaternion[3] * part for part in twice], _cross(quaternion, twice))
    angles, turned = numbers(props.get("rotation"), 3) or _ZERO, list(vector)
    # The viewer's order, XYZ, turns a vector about Z first.
    for angle, i, j in ((angles[2], 0, 1), (angles[1], 2, 0), (angles[0], 1, 2)):
        cos, sin = math.cos(angle), math.sin(angle)
        turned[i], turned[j] = cos * turned[i] - sin * turned[j], sin * turned[i] + cos * turned[j]
    return turned


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[j] * b[k] - a[k] * b[j] for j, k in ((1, 2), (2, 0), (0, 1))]


def _sum(*vectors: Vector) -> Vector:
    return [sum(parts) for parts in zip(*vectors, strict=True)]
