"""A hand-made node's placement, as `SceneGraph.world_matrix` reads it."""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

from ... import _native
from ..._data.graph import SceneGraph, SceneNode, placement_properties
from ...errors import MalformedError
from .tensors import listed


def placement(node: SceneNode) -> dict[str, Any]:
    """The properties that place a node. The core leaves out those that others override, because
    the client would obey whichever it was given last.

    A node whose placement cannot be read is hidden, or the client would draw it at the origin.
    """
    try:
        found = _native.Graph.placement(node.key, placement_properties(node))
    except MalformedError as error:
        _warn_once(f"{error}; it is hidden while that lasts")
        return {"visible": False}
    items = (item for part in found.values() for item in part if not isinstance(item, str))
    return found if all(map(math.isfinite, items)) else {"visible": False}


@lru_cache(maxsize=1024)
def _warn_once(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def is_sheared(matrix: Sequence[float]) -> bool:
    """Whether a position, a turn and a scale cannot stand for these 16 numbers."""
    return any(
        abs(sum(p * q for p, q in zip(a, b, strict=True))) > 1e-4 * math.hypot(*a) * math.hypot(*b)
        for a, b in combinations((matrix[0:3], matrix[4:7], matrix[8:11]), 2)
    )


def up_axis(graph: SceneGraph) -> str | None:
    """The axis that the root's property `up` points along, if that is "y" or "z"."""
    root = graph.get_node(graph.root_key)
    up: Any = listed(root.properties.get("up")) if root else None
    if not numbers(up, 3) or len(up) != 3:
        return None
    x, y, z = up
    return "z" if x == y == 0 < z else "y" if x == z == 0 < y else None


def numbers(value: Any, count: int) -> Sequence[float] | None:
    """The first `count` items of a list, if they are finite numbers."""
    items = value[:count] if isinstance(value, list) else []
    usable = all(
        isinstance(item, int | float) and not isinstance(item, bool) and math.isfinite(item)
        for item in items
    )
    return items if usable and len(items) == count else None
