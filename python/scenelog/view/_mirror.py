"""Keeps one viewer in step with a graph that changes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .._graph import SceneGraph
from ._elements import SHAPES, Element, parts, to_elements, unused, walk
from ._tensors import sendable

Event = dict[str, Any]
# A node's children, and the names of the properties of each of its elements, by tag and key.
_Outline = tuple[list[str], dict[tuple[str, str], set[str]]]

# These go back to a default when a property goes. Others, such as `Movable`, keep its last value.
_STATELESS = {"VuerGroup", *SHAPES}


class Mirror:
    """Remembers the outline of what a viewer shows: all but the properties' values.

    The viewer's UPSERT only adds and overwrites. It carries new values; any change of outline
    takes a SET of the whole scene. An element that could hold on to a lost property gets a new key
    too, which makes the viewer build it afresh.
    """

    def __init__(self) -> None:
        self._outlines: dict[str, _Outline | None] = {}
        self._rebuilds: Counter[str] = Counter()
        self._new_keys: dict[str, str] = {}

    def replace(self, graph: SceneGraph) -> Event:
        """The event that makes the viewer show `graph`."""
        # Children that do not show are watched too: one may come back with no change above it.
        keys = {graph.root_key}.union(*(node.children for _, node in walk(graph)))
        old, self._outlines = self._outlines, {key: _outline(graph, key) for key in keys}
        for key in keys:
            self._rebuilds.update(_stale(old.get(key), self._outlines[key]))
        self._new_keys = {key: unused(graph, f"{key}/{n}") for key, n in self._rebuilds.items()}
        elements = self._rekeyed(to_elements(graph))
        return {"etype": "SET", "data": {"tag": "Scene", "children": elements}}

    def update(self, graph: SceneGraph, changed_keys: Iterable[str]) -> list[Event]:
        """The events for a graph that differs from the last one only in these nodes."""
        keys = sorted(key for key in changed_keys if key in self._outlines)
        if any(_outline(graph, key) != self._outlines[key] for key in keys):
            return [self.replace(graph)]
        nodes = [graph.nodes[key] for key in keys if self._outlines[key]]
        elements = [sendable(part) for node in nodes for part in parts(graph, node)]
        return [upsert(self._rekeyed(elements))]

    def _rekeyed(self, elements: list[Element]) -> list[Element]:
        stack = elements[:] if self._new_keys else []
        while stack:
            element = stack.pop()
            element["key"] = self._new_keys.get(element["key"], element["key"])
            stack.extend(child for child in element.get("children", ()) if isinstance(child, dict))
        return elements


def upsert(elements: list[Any]) -> Event:
    """The event that overwrites properties of elements that the viewer has."""
    return {"etype": "UPSERT", "data": {"nodes": elements}}


def _outline(graph: SceneGraph, key: str) -> _Outline | None:
    node = graph.get_node(key)
    if node is None or node.is_deleted():
        return None
    return node.children, {(part["tag"], part["key"]): set(part) for part in parts(graph, node)}


def _stale(old: _Outline | None, new: _Outline | None) -> list[str]:
    """The keys of the elements that would go on showing a property that they have lost."""
    if old is None or new is None:
        return []
    lost = (part for part, names in new[1].items() if old[1].get(part, names) - names)
    return [key for tag, key in lost if tag not in _STATELESS]
