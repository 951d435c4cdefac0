"""Keeps one viewer in step with a hand-made graph that changes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..._data.graph import SceneGraph, SceneNode
from .client import is_client_older
from .elements import SHAPES, Element, Event, holder_of_children, parts, to_elements, unused, walk
from .tensors import changed_fields, mesh_layout, sendable

# These go back to a default when a property goes. Others, such as `Movable`, keep its last value.
# So does an older `VuerGroup`.
_STATELESS = SHAPES if is_client_older() else {"VuerGroup", *SHAPES}


@dataclass
class _Shown:
    """A node as the viewer has it. `children` also names those that do not show."""

    children: list[str]
    parts: list[Element]


class GraphMirror:
    """Sends the values that change, and the nodes that are appended or go.

    The viewer cannot reorder elements or take a property away, so that takes a SET of the whole
    scene. An element that could hold on to what it has lost gets a new key too, which makes the
    viewer build it afresh.
    """

    def __init__(self) -> None:
        self._shown: dict[str, _Shown] = {}
        # Children that do not show are here too: one may come back with no change above it.
        self._parents: dict[str, str] = {}
        self._is_tree = True
        self._rebuilds: Counter[str] = Counter()
        self._new_keys: dict[str, str] = {}
        # The element keys that were generated, rather than taken from a node.
        self._made_keys: set[str] = set()

    def replace(self, graph: SceneGraph) -> Event:
        """The event that makes the viewer show `graph`."""
        old, self._shown, self._parents = self._shown, {}, {}
        self._is_tree, self._made_keys = True, set()
        self._remember(graph, graph.root_key)
        for key in old.keys() & self._shown.keys():
            self._rebuilds.update(_stale(old[key].parts, self._shown[key].parts))
        self._new_keys = {key: unused(graph, f"{key}/{n}") for key, n in self._rebuilds.items()}
        self._made_keys.update(self._new_keys.values())
        elements = self._rekeyed(to_elements(graph))
        return {"etype": "SET", "data": {"tag": "Scene", "children": elements}}

    def update(self, graph: SceneGraph, changed_keys: Iterable[str]) -> list[Event]:
        """The events for a graph that differs from the last one only in these nodes."""
        watched = (key for key in changed_keys if key in self._parents or key == graph.root_key)
        nodes = {key: _live_node(graph, key) for key in sorted(watched)}
        now = {
            key: _Shown(node.children, parts(graph, node))
            for key, node in nodes.items()
            if node and key in self._shown
        }
        flipped = [key for key, node in nodes.items() if (node is None) == (key in self._shown)]
        fits = all(_can_become(self._shown[key].parts, new.parts) for key, new in now.items())
        if not fits or graph.root_key in flipped:
            return [self.replace(graph)]

        holders = {key for key, new in now.items() if new.children != self._shown[key].children}
        holders.update(self._parents[key] for key in flipped)
        before = {key: self._shown[key] for key in now}
        events = self._update_children(graph, sorted(holders), nodes) if holders else []
        if events is None:
            return [self.replace(graph)]
        patches: list[Element] = []
        # A node that `_update_children` has removed or sent whole needs no patch.
        for key in (key for key, old in before.items() if self._shown.get(key) is old):
            patches += filter(None, map(_patch, before[key].parts, now[key].parts))
            self._shown[key] = now[key]
        return [*events, upsert(self._rekeyed(patches))] if patches or not events else events

    def _update_children(
        self, graph: SceneGraph, holders: list[str], changed: dict[str, SceneNode | None]
    ) -> list[Event] | None:
        """Removes and appends the children of these nodes. None if that is not enough."""

        def shows(key: str) -> bool:
            is_known = key in self._parents and key not in changed
            return key in self._shown if is_known else _live_node(graph, key) is not None

        removed, appended = [], {}
        for holder in holders:
            if node := _live_node(graph, holder):
                old = [key for key in self._shown[holder].children if key in self._shown]
                new = [key for key in node.children if shows(key)]
                staying = set(new).intersection(old)
                if new[: len(staying)] != [key for key in old if key in staying]:
                    return None
                removed += [key for key in old if key not in staying]
                appended[holder] = new[len(staying) :]
        if not self._is_tree:
            return None

        keys = [self._key_of(self._shown[key].parts[0]) for key in removed]
        events: list[Event] = [{"etype": "REMOVE", "data": {"keys": keys}}] if keys else []
        for holder in appended:
            for key in self._shown[holder].children:
                del self._parents[key]
        for key in removed:
            self._forget(key)
        for holder, tops in [item for item in appended.items() if item[0] in self._shown]:
            self._adopt(holder, graph.nodes[holder].children)
            for top in tops:
                self._remember(graph, top)
            if added := [element for top in tops for element in to_elements(graph, top)]:
                own = self._shown[holder].parts
                to = self._key_of(holder_of_children(own)) if own else "children"
                events.append({"etype": "ADD", "data": {"nodes": self._rekeyed(added), "to": to}})
        return events if self._is_tree else None

    def _remember(self, graph: SceneGraph, top: str) -> None:
        for _, node in walk(graph, top):
            own = parts(graph, node)
            self._is_tree &= node.key not in self._shown and node.key not in self._made_keys
            self._shown[node.key] = _Shown(node.children, own)
            self._made_keys.update(part["key"] for part in own if part["key"] != node.key)
            self._adopt(node.key, node.children)

    def _adopt(self, holder: str, children: list[str]) -> None:
        for key in children:
            self._is_tree &= key not in self._parents
            self._parents[key] = holder

    def _forget(self, top: str) -> None:
        stack = [top]
        while stack:
            if shown := self._shown.pop(stack.pop(), None):
                stack += shown.children
                for key in shown.children:
                    self._parents.pop(key, None)

    def _key_of(self, part: Element) -> str:
        """The key that the viewer knows this element by."""
        key: str = part["key"]
        return self._new_keys.get(key, key)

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


def _live_node(graph: SceneGraph, key: str) -> SceneNode | None:
    node = graph.get_node(key)
    return None if node is None or node.is_deleted() else node


def _can_become(old: list[Element], new: list[Element]) -> bool:
    """Whether new values are all that these elements need."""
    return len(old) == len(new) and all(
        (a["tag"], a["key"]) == (b["tag"], b["key"]) and not _has_lost(a, b)
        for a, b in zip(old, new, strict=True)
    )


def _has_lost(old: Element, new: Element) -> bool:
    is_whole = old.keys() <= new.keys() and mesh_layout(old) == mesh_layout(new)
    return not is_whole or _has_stale_rotation(old, new)


def _has_stale_rotation(old: Element, new: Element) -> bool:
    """The client keeps an old Euler order, and dropping `rotation` or `quaternion` resets both."""
    has_swapped = any("rotation" in a and "quaternion" in b for a, b in ((old, new), (new, old)))
    return has_swapped or len(old.get("rotation", ())) > max(3, len(new.get("rotation", ())))


def _stale(old: list[Element], new: list[Element]) -> list[str]:
    """The keys of the elements that would go on showing what they have lost."""
    before = {(part["tag"], part["key"]): part for part in old}
    pairs = ((before.get((part["tag"], part["key"]), part), part) for part in new)
    return [
        b["key"]
        for a, b in pairs
        if (_has_stale_rotation if b["tag"] in _STATELESS else _has_lost)(a, b)
    ]


def _patch(old: Element, new: Element) -> Element | None:
    fields = changed_fields(old, new)
    return sendable({"tag": new["tag"], "key": new["key"], **fields}) if fields else None
