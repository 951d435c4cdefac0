"""Changes Python's nodes in place, by way of copies in the core."""

from collections.abc import MutableMapping
from dataclasses import fields

from .. import _native
from .._data.graph import SceneNode


def write_back(
    nodes: MutableMapping[str, SceneNode], before: _native.Graph, after: _native.Graph
) -> None:
    """Makes in `nodes` the changes from `before` to `after`.

    Node objects keep their identity, and so do the properties that did not change.
    """
    paths = {key: changed for key, *_, changed in before.diff(after)}
    # In the order of creation; a diff is in the order of keys.
    for key in filter(paths.__contains__, after.keys()):
        new = SceneNode(*after.node(key))
        node = nodes.setdefault(key, new)
        if node is new:
            continue
        changed = set(paths[key])
        kept = {path: value for path, value in node.properties.items() if path not in changed}
        # A replace also gives them a new order.
        node.properties.clear()
        node.properties.update({p: kept.get(p, value) for p, value in new.properties.items()})
        for field in fields(new):
            if field.name != "properties":
                setattr(node, field.name, getattr(new, field.name))
