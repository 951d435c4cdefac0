"""Turns a graph into the page that shows it.

A graph that the recorder wrote gives exactly the page that it was made from. The core knows the
layout, in src/record/layout.rs.
"""

from typing import Any

from ..._data.graph import SceneGraph
from ..._native import PAGE_LIST_KEYS, PAGE_LISTS, Graph
from .elements import Element, to_elements
from .placement import up_axis
from .tensors import listed


def recorded_core(graph: SceneGraph) -> Graph | None:
    """The core's copy of `graph`, if the recorder has laid a page out in it."""
    # Most other graphs need not be copied into the core for this.
    core = graph._to_core() if any(map(graph.has_node, PAGE_LIST_KEYS)) else None
    return core if core and core.is_recorded() else None


def is_recorded(graph: SceneGraph) -> bool:
    return recorded_core(graph) is not None


def to_page(graph: SceneGraph) -> Element:
    """The `data` of the `SET` that shows `graph`."""
    if (core := recorded_core(graph)) is None:
        return {"tag": "Scene", "children": to_elements(graph)}
    page: Element = {"tag": "Scene", **{name: [] for name in PAGE_LISTS}}
    made: dict[str, Any] = {}
    for name, parent, key in core.elements():
        element = made[key] = listed(core.element(key))
        if key == graph.root_key:
            page.update({field: v for field, v in element.items() if field not in PAGE_LISTS})
        elif parent is None:
            page[name].append(element)
        elif isinstance(holder := made[parent], dict):
            if not isinstance(holder.get("children"), list):
                holder["children"] = []
            holder["children"].append(element)
    return page


def to_scene(graph: SceneGraph, **options: Any) -> Any:
    """`graph` as a `vuer.schemas.DefaultScene`, ready for `session.set @ scene`.

    Children are nested, as dicts. Tombstones, and nodes that do not hang from the root, are left
    out. `options`, such as `up` and `grid`, go to `DefaultScene`. The root's `up` is the default.

    A graph that `scenelog.record` wrote gives a `Scene` that is exactly the recorded page, with the
    app's own lights and camera. `options` then overwrite its fields.
    """
    from vuer.schemas import DefaultScene, Scene

    page = to_page(graph)
    if not is_recorded(graph):
        if axis := up_axis(graph):
            options.setdefault("up", [0, 0, 1] if axis == "z" else [0, 1, 0])
        return DefaultScene(*map(_Serialized, page["children"]), **options)

    class RecordedScene(Scene):  # type: ignore[misc]
        # vuer's own takes no dicts but in `children`, and leaves out a list that is empty.
        def _serialize(self) -> dict[str, Any]:
            lists = {name: [*map(_serialized, getattr(self, name))] for name in PAGE_LISTS}
            return {**vars(self), **lists}

        serialize = _serialize

    scene = RecordedScene()
    for name, value in {**page, **options}.items():
        setattr(scene, name, value)
    return scene


class _Serialized(dict[str, Any]):
    """Older vuer takes no plain dict for a child, and calls this method `serialize`."""

    def serialize(self) -> Element:
        return dict(self)


def _serialized(child: Any) -> Any:
    method = getattr(child, "_serialize", None) or getattr(child, "serialize", None)
    return method() if method else child
