"""Nodes and graphs."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

from .. import _native
from .messages import VectorClock
from .records import Record, now, same_fields

# The properties that place a node, and all the paths under which the core looks for them.
PARTS = ("position", "quaternion", "rotation", "scale", "matrix")
_PLACEMENT = (*PARTS, "transform", *(f"transform.{part}" for part in PARTS))


@dataclass
class SceneNode(Record):
    """One node of a graph. `children` holds keys, and times are in milliseconds."""

    _kind = "SceneNode"

    key: str
    tag: str
    name: str = ""
    children: list[str] = field(default_factory=list)
    clock: VectorClock = field(default_factory=dict)
    lamport_time: int = 0
    created_at: float = field(default_factory=now)
    updated_at: float = field(default_factory=now)
    deleted_at: float | None = None
    properties: dict[str, Any] = field(default_factory=dict)

    def __eq__(self, other: object) -> Any:
        return same_fields(SceneNode, self, other)

    def get_property(self, path: str, default: Any = None) -> Any:
        """The property `path`, or `default`. Paths are flat keys: `a.b` is not inside `a`."""
        return self.properties.get(path, default)

    def set_property(self, path: str, value: Any) -> None:
        """Sets a property of this object alone. To change a store, use its `edit`."""
        self.properties[path], self.updated_at = value, now()

    def is_deleted(self) -> bool:
        """Whether the node is a tombstone."""
        return self.deleted_at is not None

    def copy(self) -> "SceneNode":
        """A node that shares nothing with this one."""
        return deepcopy(self)


class _LazyNodes(MutableMapping[str, SceneNode]):
    """The nodes of a graph in the core. Each becomes a Python object when it is first read."""

    def __init__(self, core: _native.Graph) -> None:
        self._core = core
        # The nodes that have been read. The program may have changed them, so they take priority.
        self._objects: dict[str, SceneNode] = {}

    def __getitem__(self, key: str) -> SceneNode:
        if key in self._objects:
            return self._objects[key]
        if key not in self:
            raise KeyError(key)
        return self._objects.setdefault(key, SceneNode(*self._core.node(key)))

    def __setitem__(self, key: str, node: SceneNode) -> None:
        self._objects[key] = node

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._objects.pop(key, None)
        self._core = self._core.without(key)

    def __contains__(self, key: object) -> bool:
        return key in self._objects or (isinstance(key, str) and key in self._core)

    def __iter__(self) -> Iterator[str]:
        return iter(self._core.keys() + self._added())

    def __len__(self) -> int:
        return len(self._core) + len(self._added())

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_LazyNodes":
        nodes = _LazyNodes(self._core)
        nodes._objects = deepcopy(self._objects, memo)
        return nodes

    def copy(self) -> dict[str, SceneNode]:
        return dict(self)

    def _added(self) -> list[str]:
        return [key for key in list(self._objects) if key not in self._core]

    def _core_graph(
        self, root_key: str | None = None, arrays: str | None = "lists"
    ) -> _native.Graph:
        root_key = self._core.root_key() if root_key is None else root_key
        return self._core.with_nodes(root_key, list(self._objects.values()), arrays)


@dataclass
class SceneGraph(Record):
    """A scene: nodes by key, tombstones included, and which of them is the root.

    A graph from a store is the caller's own copy: it costs the same for any size, later edits do
    not show in it, and changing it does not change the store.
    """

    _kind = "SceneGraph"

    nodes: MutableMapping[str, SceneNode] = field(default_factory=dict)
    root_key: str = "scene"

    def get_node(self, key: str) -> SceneNode | None:
        """The node with this key, even if it is a tombstone."""
        return self.nodes.get(key)

    def set_node(self, node: SceneNode) -> None:
        """Adds a node, or replaces the one with its key."""
        self.nodes[node.key] = node

    def remove_node(self, key: str) -> SceneNode | None:
        """Takes a node out and returns it. No tombstone is left, and its parent still lists it."""
        return self.nodes.pop(key, None)

    def has_node(self, key: str) -> bool:
        """Whether a node, or a tombstone, has this key."""
        return key in self.nodes

    def get_children(self, key: str) -> list[SceneNode]:
        """The children of the node `key`, in order."""
        keys = self.nodes[key].children if key in self.nodes else []
        return [child for child in map(self.nodes.get, keys) if child is not None]

    def world_matrix(self, key: str) -> list[list[float]]:
        """The 4 x 4 matrix, by rows, that takes the coordinates of the node `key` to the world's.

        It is what three.js makes of its own and its ancestors' `position`, `quaternion` or
        `rotation`, and `scale`. The last column is where the node is. A node that is removed or
        unattached stands in the world by itself. Raises `KeyError` if there is no such node, and
        `MalformedError` if one of those placements cannot be read.
        """
        core, objects = self._core_and_objects()
        if key not in self.nodes:
            raise KeyError(key)
        chain: dict[str, dict[str, Any] | None] = {}
        link: str | None = key
        while link is not None and link not in chain:
            chain[link] = placement_properties(objects[link]) if link in objects else None
            link = None if link == self.root_key else _parent(core, objects, link)
        return core.world_matrix(list(chain.items()))

    def copy(self) -> "SceneGraph":
        """A graph that shares nothing with this one."""
        return deepcopy(self)

    def to_dict(self) -> dict[str, Any]:
        """vuer's dict form. It shares nothing with this object."""
        return self._to_core().to_dict()

    def content_hash(self) -> str:
        """64 hex digits, the same for equal graphs on any machine."""
        return self._to_core().content_hash()

    def diff(self, after: "SceneGraph") -> "list[NodeChange]":
        """The nodes that differ between this graph and `after`, sorted by key."""
        return [NodeChange._from_core(item) for item in self._to_core().diff(after._to_core())]

    @classmethod
    def _from_core(cls, fields: _native.Graph) -> "SceneGraph":
        return cls(_LazyNodes(fields), fields.root_key())

    def _to_core(self) -> _native.Graph:
        if isinstance(self.nodes, _LazyNodes):
            return self.nodes._core_graph(self.root_key)
        return _native.Graph.of(self.root_key, self.nodes.values())

    def _texts(self, keys: list[str] | None = None) -> list[Any]:
        """The runs of the texts of the nodes `keys`, or of all, as a snapshot lists them."""
        stored = self.nodes._core.texts(keys) if isinstance(self.nodes, _LazyNodes) else []
        edited = vars(self).get("_edited_texts", {})
        own = (text for key in (edited if keys is None else keys) for text in edited.get(key, ()))
        return [*(text for text in stored if text[0] not in edited), *own]

    def _set_texts(self, keys: Iterable[str], texts: list[Any]) -> None:
        """They are no field, so that the graph stays vuer's dataclass."""
        edited = vars(self).setdefault("_edited_texts", {})
        edited.update({key: [] for key in keys})
        for text in texts:
            edited[text[0]].append(text)

    def _core_and_objects(self) -> tuple[_native.Graph, Mapping[str, SceneNode]]:
        if isinstance(self.nodes, _LazyNodes):
            return self.nodes._core, self.nodes._objects
        return _native.Graph.of(self.root_key, []), self.nodes


def placement_properties(node: SceneNode) -> dict[str, Any]:
    """The properties that say where the node is. The others may be too large to copy."""
    return {path: node.properties[path] for path in _PLACEMENT if path in node.properties}


def _parent(core: _native.Graph, objects: Mapping[str, SceneNode], key: str) -> str | None:
    """The core knows a node's parent, unless the program has changed the children in `objects`."""
    parent = core.parent(key)
    if parent is not None and (parent not in objects or key in objects[parent].children):
        return parent
    return next((other for other, node in objects.items() if key in node.children), None)


def create_empty_graph(root_key: str = "scene") -> SceneGraph:
    """A graph with only a root, as a new store has."""
    root = _native.Graph.with_root(root_key).node(root_key)
    return SceneGraph({root_key: SceneNode(*root)}, root_key)


@dataclass(frozen=True)
class NodeChange:
    """A node that differs between two graphs.

    `before` and `after` are None where it is absent, and may be tombstones. `paths` names the
    properties that differ.
    """

    key: str
    kind: Literal["added", "removed", "changed"]
    before: SceneNode | None
    after: SceneNode | None
    paths: list[str]

    @classmethod
    def _from_core(cls, fields: Any) -> "NodeChange":
        key, kind, before, after, paths = fields
        return cls(key, kind, before and SceneNode(*before), after and SceneNode(*after), paths)
