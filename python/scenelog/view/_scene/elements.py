"""Turns a graph into the nested elements that vuer's viewer draws."""

from collections.abc import Iterator
from typing import Any

from ..._data.graph import PARTS, SceneGraph, SceneNode
from .placement import is_sheared, placement
from .tensors import completed, listed, sendable

Element = dict[str, Any]
Event = dict[str, Any]

# These place a node, so they also hold for its children.
_PLACEMENT = {*PARTS, "visible", "hide"}
# The viewer, or three.js under it, gives these its own meaning, and fails on another.
_RESERVED = {"key", "tag", "children", "ref", "_key", "_ref"}
_RESERVED |= {"id", "uuid", "parent", "geometry", "layers", "matrixWorld"}
_RESERVED |= {"matrixAutoUpdate", "matrixWorldAutoUpdate"}
# What stands for a `Mesh` that names no shape.
_MARKER = ("Sphere", [0.05, 8, 6])
# The viewer's names for its own lists. An element called `root` sends it into an endless loop.
_TAKEN_KEYS = {"", "root", "children", "bgChildren", "rawChildren", "htmlChildren"}
_GROUPS = {"Group", "VuerGroup", "group", "Scene"}
SHAPES = {
    *("Box", "Capsule", "Circle", "Cone", "Cylinder", "Dodecahedron", "Icosahedron"),
    *("Octahedron", "Plane", "Ring", "Sphere", "Tetrahedron", "Torus", "TorusKnot"),
}
# The viewer lets its user drag these, or aims them, and their children have to go along.
_CARRIERS = {"Movable", "Pivot", "Billboard", "Clickable", "Center"}
_HANDLES = {"Movable", "Pivot"}
_MODELS = {"Urdf", "Glb", "Obj", "Stl", "Dae", "Ply", "Pcd"}
# These obey every part of a placement except `matrix`.
_PLAIN = {*SHAPES, "PointCloud", "TriMesh", "Text", "Text3D", "Billboard", "Center"}


def to_elements(graph: SceneGraph, key: str | None = None) -> list[Element]:
    """The elements at the top of the scene, or the one of the node `key`."""
    top: list[Element] = []
    inside: dict[str | None, list[Element]] = {None: top}
    for parent, node in walk(graph, key):
        if not (own := parts(graph, node)):
            inside[node.key] = top
            continue
        outer, *inner = map(sendable, own)
        inside[parent].append(outer)
        if inner:
            outer["children"] = inner
        if node.children:
            inside[node.key] = holder_of_children([outer, *inner]).setdefault("children", [])
    return top


def walk(graph: SceneGraph, top: str | None = None) -> Iterator[tuple[str | None, SceneNode]]:
    """Each node from the root or `top` down, once, with its parent's key. Parents come first."""
    stack: list[tuple[str | None, str]] = [(None, graph.root_key if top is None else top)]
    seen = set()
    while stack:
        parent, key = stack.pop()
        node = graph.get_node(key)
        if node and not node.is_deleted() and key not in seen:
            seen.add(key)
            yield parent, node
            stack.extend((key, child) for child in reversed(node.children))


def parts(graph: SceneGraph, node: SceneNode) -> list[Element]:
    """The elements of one node, outermost first, without those of its children."""
    tag, props = tag_of(node), properties(node)
    placed = {name: value for name, value in props.items() if name in _PLACEMENT}
    key = unused(graph, node.key + "/node") if node.key in _TAKEN_KEYS else node.key
    group = {"tag": "VuerGroup", "key": key, **placed}
    if tag in _GROUPS:
        return [group] if placed or node.key != graph.root_key else []
    if tag in ("Text", "Text3D") and "text" in props:
        props["children"] = [str(props.pop("text"))]
    if (not node.children or tag in _CARRIERS) and _obeys(tag, placed, bool(node.children)):
        return [{"tag": tag, "key": key, **props}]
    # A group obeys any placement. The viewer's shapes drop their children, so it holds those too.
    rest = {name: value for name, value in props.items() if name not in placed}
    return [group, {"tag": tag, "key": unused(graph, key + "/self"), **rest}]


def holder_of_children(own: list[Element]) -> Element:
    """Which of a node's elements holds those of its children."""
    return own[-1] if own[-1]["tag"] in _CARRIERS else own[0]


def _obeys(tag: str, placed: dict[str, Any], has_children: bool) -> bool:
    """Whether the component itself goes where `world_matrix` has it."""
    if "Camera" in tag:
        # A camera's controls take its placement for one in the world.
        return True
    if tag in _HANDLES:
        # Their `scale` is the size of the handle alone.
        return not (has_children and "scale" in placed)
    if "matrix" in placed:
        return tag in _MODELS and not is_sheared(placed["matrix"])
    return tag in _PLAIN or tag in _MODELS or not placed.keys() & {"quaternion", "scale"}


def unused(graph: SceneGraph, key: str) -> str:
    """`key`, or one like it that no node has."""
    while graph.has_node(key):
        key += "'"
    return key


def _geometry(node: SceneNode) -> str | None:
    named = node.properties.get("geometry")
    return next((s for s in SHAPES if isinstance(named, str) and s.lower() == named.lower()), None)


def tag_of(node: SceneNode) -> str:
    """The viewer's component for the node. It has none called `Mesh`."""
    return _geometry(node) or _MARKER[0] if node.tag == "Mesh" else node.tag


def properties(node: SceneNode) -> dict[str, Any]:
    """The node's properties, named and nested as the viewer takes them."""
    props: dict[str, Any] = {}
    # `material.color` overrides the colour in `material`, whichever was written first.
    for path in sorted(node.properties, key=lambda path: path.count(".")):
        *outer, name = path.split(".")
        holder = props
        for step in outer:
            holder[step] = _copy_if_dict(holder.get(step))
            holder = holder[step]
        holder[name] = node.properties[path]
    if isinstance(props.get("transform"), dict):
        props.update(props.pop("transform"))
    elif not isinstance(props.get("transform"), str):
        props.pop("transform", None)
    # Other tensors may be large, and are converted only when they are sent.
    props.update({name: listed(props[name]) for name in props.keys() & {"visible", "hide", "args"}})
    props = {k: v for k, v in props.items() if k not in PARTS} | placement(node)
    if node.tag == "Mesh":
        props = {k: v for k, v in props.items() if k in _PLACEMENT | {"color", "material", "args"}}
        if not _geometry(node):
            props["args"] = _MARKER[1]
    if tag_of(node) in SHAPES:
        material = _copy_if_dict(props.pop("material", None))
        color = {"color": props.pop("color")} if "color" in props else {}
        props["material"] = {**color, **material} or None
        if not isinstance(props.get("args"), list):
            props["args"] = None
    props = {k: v for k, v in props.items() if k not in _RESERVED and v is not None}
    return completed(node.tag, props)


def _copy_if_dict(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {}
