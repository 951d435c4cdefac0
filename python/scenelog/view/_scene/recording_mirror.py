"""Keeps one viewer in step with a recorded page that changes."""

from collections.abc import Iterable
from typing import Any

from ..._data.graph import SceneGraph
from ..._native import PAGE_LIST_KEYS, PAGE_LISTS, Graph
from .client import RECORDER, is_recording_older, older_cameras, older_scenery
from .edits import Item, Tree, add, edits, update
from .elements import Element, Event, to_elements
from .page import recorded_core
from .tensors import changed_fields, converted, mesh_layout

_CAMERAS = ["SceneCamera", "PerspectiveCamera", "OrthographicCamera"]
_CAMERAS += ["SceneCameraControl", "OrbitControls"]
# The default `up`. It is always sent, because a page keeps the last one that it was given.
_UP = [0, 1, 0]


class RecordingMirror:
    """Sends only what changes, so a large mesh goes once and the camera stays where it was put."""

    def __init__(self, scenery: Iterable[Element] = (), cameras: Iterable[Element] = ()) -> None:
        """`cameras` take the place of the app's. `scenery` goes with them if the app has none."""
        self._scenery, self._cameras = list(scenery), list(cameras)
        self._root: Element = {}
        # The names of all the fields that the page may have been given.
        self._root_fields: set[str] = set()
        self._tree = Tree({name: [] for name in PAGE_LISTS})
        # Both are keyed by node. `_children` also covers the root and its lists.
        self._items: dict[str, Item] = {}
        self._children: dict[str, list[str]] = {}
        # The layout that each mesh first had, by its key on the page.
        self._layouts: dict[str, int] = {}

    def replace(self, graph: SceneGraph) -> Event:
        """The event that makes the viewer show `graph`, whatever it showed."""
        self._read(graph, {})
        data = {**dict.fromkeys(self._root_fields, _undefined()), **self._root}
        data.update({name: [i.nested() for i in items] for name, items in self._tree.lists.items()})
        return {"etype": "SET", "data": data}

    def update(self, graph: SceneGraph, changed_keys: Iterable[str]) -> list[Event]:
        """The events for a graph that differs from the last one only in these nodes."""
        if not self._children or (core := recorded_core(graph)) is None:
            return [self.replace(graph)]
        keys = set(changed_keys)
        if RECORDER not in keys and (patched := self._patch(core, keys)) is not None:
            return patched
        root, tree = self._root, self._tree
        self._read(graph, {key: item for key, item in self._items.items() if key not in keys})
        fields = changed_fields(root, self._root)
        fields.update(dict.fromkeys(root.keys() - self._root.keys(), _undefined()))
        events: list[Event] = [{"etype": "SET", "data": fields}] if fields else []
        return events + edits(tree, self._tree)

    def _patch(self, graph: Graph, keys: set[str]) -> list[Event] | None:
        """Takes in new values and appended elements, without a walk of the graph.

        None, with nothing changed, if there is more than that.
        """
        patched, appended = [], []
        for key in sorted(keys & self._children.keys()):
            item, children, old = self._items.get(key), graph.children(key), self._children[key]
            if children is None or children[: len(old)] != old:
                return None
            element = self._element(graph, key)
            if item and (patch := self._tree.patch(item, element)) is not None:
                patched.append((item, element, patch))
                siblings, to = item.children, self._tree.address(item)
            elif key == graph.root_key() and self._has_fields(_fields(element)):
                siblings, to = self._tree.lists["children"], "children"
            else:
                return None
            if len(children) > len(old):
                if to is None:
                    return None
                appended.append((key, siblings, to, children[len(old) :]))
        fresh = self._new_items(graph, [key for *_, tops in appended for key in tops])
        if fresh is None:
            return None

        for item, element, _ in patched:
            item.element = element
        patches = [patch for *_, patch in patched if patch]
        events = [update(patches)] if patches else []
        self._items.update(fresh)
        self._children.update((key, graph.children(key) or []) for key in fresh)
        for holder, siblings, to, tops in appended:
            self._children[holder] += tops
            if items := [fresh[key] for key in tops if key in fresh]:
                siblings += items
                self._tree.index(items)
                events.append(add(items, to))
        return events

    def _has_fields(self, fields: Element) -> bool:
        root = self._root
        return root.keys() == fields.keys() and not changed_fields(root, fields)

    def _new_items(self, graph: Graph, tops: list[str]) -> dict[str, Item] | None:
        """Items for these nodes and all in them. None if a key of theirs is in use."""
        fresh: dict[str, Item] = {}
        keys = set()
        stack: list[tuple[str | None, str]] = [(None, top) for top in reversed(tops)]
        while stack:
            parent, key = stack.pop()
            if (children := graph.children(key)) is None:
                continue
            item = Item(key, self._element(graph, key))
            is_known = key in self._children or key in fresh
            if is_known or item.key in self._tree.counts or item.key in keys:
                return None
            if item.key is not None:
                keys.add(item.key)
            fresh[key] = item
            stack.extend((key, child) for child in reversed(children))
            if parent is not None:
                fresh[parent].children.append(item)
        return fresh

    def _element(self, graph: Graph, node_key: str) -> Any:
        """A node's element, with its arrays in the form that its component needs."""
        element = graph.element(node_key)
        if isinstance(element, dict):
            tag = str(element.get("tag"))
            element = {name: converted(tag, name, value) for name, value in element.items()}
        # A mesh with another layout gets another key, which makes the viewer build it afresh.
        if (layout := mesh_layout(element)) is not None and "key" in element:
            key = str(element["key"])
            if self._layouts.setdefault(key, layout) != layout:
                element["key"] = f"{key}/{layout}"
        return element

    def _read(self, graph: SceneGraph, unchanged: dict[str, Item]) -> None:
        lists: dict[str, list[Item]] = {name: [] for name in PAGE_LISTS}
        self._root, self._items, self._children = _fields({}), {}, {}
        if core := recorded_core(graph):
            self._children = {key: [] for key in PAGE_LIST_KEYS}
            for name, parent, key in core.elements():
                self._children[key] = core.children(key) or []
                old = unchanged.get(key)
                item = Item(key, old.element if old else self._element(core, key))
                if key == graph.root_key:
                    self._root = _fields(item.element)
                elif parent is None:
                    if not (self._cameras and name == "bgChildren" and _is_camera(item.element)):
                        lists[name].append(self._items.setdefault(key, item))
                elif parent in self._items:
                    self._items[parent].children.append(self._items.setdefault(key, item))
        else:
            lists["children"] = _viewer_items(to_elements(graph))
        if core and is_recording_older(graph):
            lists["bgChildren"] = lists["bgChildren"] or _viewer_items(older_scenery())
            if not (self._cameras or any(_is_camera(i.element) for i in lists["bgChildren"])):
                lists["bgChildren"] += _viewer_items(older_cameras(self._root))
        if self._cameras:
            background = lists["bgChildren"] or _viewer_items(self._scenery)
            lists["bgChildren"] = background + _viewer_items(self._cameras)
        self._tree = Tree(lists)
        self._root_fields.update(self._root)


def _fields(root: Element) -> Element:
    """The page's own fields."""
    return {"tag": "Scene", "up": _UP, **{k: v for k, v in root.items() if k not in PAGE_LISTS}}


def _viewer_items(elements: list[Element]) -> list[Item]:
    """Items for elements that are not the recorder's."""
    return [Item(f"$viewer/{element['key']}", element) for element in elements]


def _is_camera(element: Any) -> bool:
    return isinstance(element, dict) and element.get("tag") in _CAMERAS


def _undefined() -> Any:
    """JavaScript's `undefined`, which lets a default show again."""
    from msgpack import ExtType

    return ExtType(0, b"\0")
