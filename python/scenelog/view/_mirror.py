"""Keeps one viewer in step with a graph that changes."""

from collections.abc import Iterable
from typing import Any

from .._graph import SceneGraph
from ._elements import parts, to_elements, walk
from ._tensors import sendable

Event = dict[str, Any]


class Mirror:
    """Remembers the outline of what a viewer shows: all but the properties' values.

    The viewer's UPSERT only adds and overwrites. It carries new values; any change of outline
    takes a SET of the whole scene.
    """

    def __init__(self) -> None:
        self._outlines: dict[str, object] = {}

    def replace(self, graph: SceneGraph) -> Event:
        """The event that makes the viewer show `graph`."""
        # Children that do not show are watched too: one may come back with no change above it.
        keys = {graph.root_key}.union(*(node.children for _, node in walk(graph)))
        self._outlines = {key: _outline(graph, key) for key in keys}
        return {"etype": "SET", "data": {"tag": "Scene", "children": to_elements(graph)}}

    def update(self, graph: SceneGraph, changed_keys: Iterable[str]) -> Event:
        """The same, for a graph that differs from the last one only in these nodes."""
        keys = sorted(key for key in changed_keys if key in self._outlines)
        if any(_outline(graph, key) != self._outlines[key] for key in keys):
            return self.replace(graph)
        nodes = [graph.nodes[key] for key in keys if self._outlines[key]]
        return upsert([sendable(part) for node in nodes for part in parts(graph, node)])


def upsert(elements: list[Any]) -> Event:
    """The event that overwrites properties of elements that the viewer has."""
    return {"etype": "UPSERT", "data": {"nodes": elements}}


def _outline(graph: SceneGraph, key: str) -> object:
    node = graph.get_node(key)
    if node is None or node.is_deleted():
        return None
    return node.children, [(part["tag"], part["key"], set(part)) for part in parts(graph, node)]
