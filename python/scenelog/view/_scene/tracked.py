"""Draws what a headset tracked: the hands, the controllers and the head.

Each is a mesh of thin bars. Poses are WebXR's: 4 x 4 matrices by columns, in the world, facing -Z.
"""

from collections.abc import Iterator
from itertools import count, pairwise, takewhile
from typing import Any

from ..._data.graph import SceneGraph, SceneNode
from ..._native import PAGE_LIST_KEYS
from .page import is_recorded

# The list whose elements are placed in the world, whatever the page's own placement is.
_HOLDER = PAGE_LIST_KEYS[0]
_COLORS = {"left": "#3b5bdb", "right": "#e8590c", "head": "#2f9e44"}
_JOINTS = 25
# The wrist, then four joints of the thumb, and five of each other finger.
_FINGERS = [range(1, 5), *(range(first, first + 5) for first in range(5, _JOINTS, 5))]
_BONES = [bone for finger in _FINGERS for bone in pairwise([0, *finger])]
# The tip and the four corners of a pyramid, and its edges.
_CORNERS = [(0, 0, 0), (-1, -1, -1), (1, -1, -1), (1, 1, -1), (-1, 1, -1)]
_EDGES = [*((0, corner) for corner in range(1, 5)), *pairwise([1, 2, 3, 4, 1])]
# In metres. A head opens forwards like a camera, and a controller points forwards.
_HEAD, _CONTROLLER = (0.1, 0.065, 0.12), (0.025, 0.025, -0.11)
_THICKNESS = 0.005
# The triangles of a bar with three sides. Its corners are three at one end, and three at the other.
_BAR = [
    0,
    2,
    1,
    3,
    4,
    5,
    *(c for a, b in pairwise([0, 1, 2, 0]) for c in (a, b, b + 3, a, b + 3, a + 3)),
]


def with_tracked_input(graph: SceneGraph) -> SceneGraph:
    """A recording's scene with a node for each of those. No node of `graph` may have been read."""
    meshes = dict(_meshes(graph.copy())) if is_recorded(graph) else {}
    if not (meshes and graph.has_node(_HOLDER)):
        return graph
    for key, properties in meshes.items():
        graph.set_node(SceneNode(key, "TriMesh", created_at=0, updated_at=0, properties=properties))
    graph.nodes[_HOLDER].children += meshes
    return SceneGraph._from_core(graph._to_core())


def _inputs(graph: SceneGraph, etype: str) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """For each connection's node of this type: its suffix, its connection, and its value."""
    suffixes = (f"@{number}" if number > 1 else "" for number in count(1))
    for suffix in takewhile(lambda suffix: graph.has_node(f"$input/{etype}{suffix}"), suffixes):
        properties = graph.nodes[f"$input/{etype}{suffix}"].properties
        if isinstance(value := properties.get("value"), dict):
            yield suffix, properties.get("connection"), value


def _meshes(graph: SceneGraph) -> Iterator[tuple[str, dict[str, Any]]]:
    # By connection. An app without vuer's `Head` takes the pose of a headset's camera for it.
    headsets, heads = set(), {}
    for etype in ("HAND_MOVE", "BODY_MOVE", "CONTROLLER_MOVE"):
        for suffix, connection, value in _inputs(graph, etype):
            headsets.add(str(connection))
            for side in ("left", "right"):
                if etype == "CONTROLLER_MOVE":
                    key, mesh = "controller", _pyramid(value.get(side), _CONTROLLER)
                else:
                    key, mesh = "hand", _hand(value, side)
                if mesh:
                    yield f"scenelog/{side} {key}{suffix}", {**mesh, "color": _COLORS[side]}
    for _, connection, value in _inputs(graph, "CAMERA_MOVE"):
        if str(connection) in headsets and isinstance(camera := value.get("camera"), dict):
            heads[str(connection)] = camera.get("matrix")
    heads.update({str(own): value.get("matrix") for _, own, value in _inputs(graph, "HEAD_MOVE")})
    for number, matrix in enumerate(heads.values(), 1):
        if mesh := _pyramid(matrix, _HEAD):
            yield "scenelog/head" + f"@{number}" * (number > 1), {**mesh, "color": _COLORS["head"]}


def _floats(value: Any, count: int) -> Any:
    """None unless `value` is just so many finite numbers."""
    import numpy as np

    try:
        array = np.array(value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        return None
    # vuer draws vertices as 16-bit floats.
    return array if array.size == count and (abs(array) < 1e4).all() else None


def _hand(value: dict[str, Any], side: str) -> dict[str, Any] | None:
    for name in (side, f"{side}Hand"):
        if (matrices := _floats(value.get(name), 16 * _JOINTS)) is not None:
            return _bars(matrices.reshape(_JOINTS, 16)[:, 12:15], _BONES)
    # vuer 0.0.32 has the wrist's matrix alone, and the joints as points.
    points = _floats(value.get(f"{side}Landmarks"), 3 * _JOINTS)
    return None if points is None else _bars(points.reshape(_JOINTS, 3), _BONES)


def _pyramid(matrix: Any, size: tuple[float, float, float]) -> dict[str, Any] | None:
    import numpy as np

    if (numbers := _floats(matrix, 16)) is None:
        return None
    columns = numbers.reshape(4, 4)[:, :3]
    return _bars(np.multiply(_CORNERS, size) @ columns[:3] + columns[3], _EDGES)


def _bars(points: Any, pairs: list[tuple[int, int]]) -> dict[str, Any] | None:
    """A mesh with a bar between each pair of points. None for a pose of zeros, which is no pose."""
    import numpy as np

    if not points.any():
        return None
    ends = (points - points[0])[np.array(pairs)]
    along = ends[:, 1] - ends[:, 0]
    along[~along.any(axis=1)] = 1, 0, 0
    along /= np.linalg.norm(along, axis=1, keepdims=True).clip(1e-30)
    across = np.cross(along, np.eye(3)[abs(along).argmin(axis=1)])
    other = np.cross(along, across)
    ring = np.stack([across, 0.87 * other - across / 2, -0.87 * other - across / 2], axis=1)
    vertices = ends[:, :, None] + _THICKNESS * ring[:, None]
    faces = np.add.outer(6 * np.arange(len(pairs)), _BAR)
    return {
        "position": points[0].tolist(),
        "vertices": vertices.astype("<f2").tobytes(),
        "faces": faces.astype("<u4").tobytes(),
        "materialType": "basic",
    }
