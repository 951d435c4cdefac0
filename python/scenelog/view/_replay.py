"""Keeps one viewer in step with a recorded page that changes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._graph import SceneGraph
from ._elements import Element
from ._mirror import Event
from ._page import LISTS, is_recorded, placed, to_element, to_page

_CAMERAS = ["SceneCamera", "PerspectiveCamera", "OrthographicCamera"]
_CAMERAS += ["SceneCameraControl", "OrbitControls"]
# What a new page has. It keeps the last `up` that it was given until it is given another.
_UP = [0, 1, 0]


@dataclass
class _Shown:
    list_name: str
    children: list[str]
    element: Any


class Replay:
    """Sends new values in an `UPDATE`, and for any other change a `SET` of the lists concerned.

    What has not changed is not sent again, so the camera stays where the user has put it.
    """

    def __init__(self, stage: list[Element] | None = None, cameras: Iterable[Element] = ()) -> None:
        """`cameras` take the place of the app's. `stage` goes with them if the app has set none."""
        self._stage, self._cameras = stage or [], list(cameras)
        self._shown: dict[str, _Shown] = {}
        self._key_counts: Counter[str] = Counter()
        self._root_fields: set[str] = set()

    def replace(self, graph: SceneGraph, lists: Iterable[str] = LISTS) -> Event:
        """The event that makes the viewer show `graph`, which differs only in these lists."""
        self._remember(graph)
        page: Element = {"up": _UP, **{name: [] for name in LISTS}, **to_page(graph)}
        if self._cameras:
            own = page["bgChildren"] or self._stage
            own = [item for item in own if not (isinstance(item, dict) and _is_camera(item))]
            page["bgChildren"] = own + self._cameras
        lost, self._root_fields = self._root_fields - set(page), set(page)
        page.update(dict.fromkeys(lost, _undefined()))
        unchanged = set(LISTS).difference(lists)
        return {"etype": "SET", "data": {k: v for k, v in page.items() if k not in unchanged}}

    def update(self, graph: SceneGraph, changed_keys: Iterable[str]) -> Event:
        """The same, for a graph that differs from the last one only in these nodes."""
        if not self._shown or not is_recorded(graph):
            return self.replace(graph)
        keys = sorted(changed_keys)
        patches = {key: self._patch(graph, key) for key in keys if key in self._shown}
        lists = {name for name in LISTS if f"${name}" in keys}
        if lists or None in patches.values():
            return self.replace(graph, lists | {self._shown[key].list_name for key in patches})
        return {"etype": "UPDATE", "data": {"nodes": [*filter(None, patches.values())]}}

    def _remember(self, graph: SceneGraph) -> None:
        nodes = placed(graph) if is_recorded(graph) else ()
        self._shown = {
            node.key: _Shown(name, node.children, to_element(graph, node))
            for name, _, node in nodes
        }
        keys = (_key(shown.element) for shown in self._shown.values())
        self._key_counts = Counter(key for key in keys if key is not None)

    def _patch(self, graph: SceneGraph, key: str) -> Element | None:
        """The fields of the node that have new values. None if an `UPDATE` cannot do the job."""
        shown, node = self._shown[key], graph.get_node(key)
        if node is None or node.is_deleted() or node.children != shown.children:
            return None
        old, new = shown.element, to_element(graph, node)
        own = _key(new)
        # An `UPDATE` finds only the first element with a key, and takes no field away.
        if own is None or own != _key(old) or self._key_counts[own] > 1 or old.keys() - new.keys():
            return {} if old == new else None
        shown.element = new
        fields = {name: v for name, v in new.items() if name not in old or not _same(old[name], v)}
        return fields and {"key": own, **fields}


def _key(element: Any) -> str | None:
    key = element.get("key") if isinstance(element, dict) else None
    return key if isinstance(key, str) else None


def _same(old: Any, new: Any) -> bool:
    """Python takes `True` for 1, which the page does not."""
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)


def _is_camera(element: Element) -> bool:
    return element.get("tag") in _CAMERAS


def _undefined() -> Any:
    """JavaScript's `undefined`, which lets a default show again."""
    from msgpack import ExtType

    return ExtType(0, b"\0")
