"""The scene that `record(restore=True)` sends a page: what an earlier run of the app stored."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

from .._data.graph import SceneGraph
from .._native import PAGE_LISTS
from ..view._scene.page import is_recorded, to_page
from .versions import VERSIONS

# vuer's counter never reaches a longer number.
_MAX_DIGITS = 18


def stored_scene(graph: SceneGraph, warn: Callable[[str], None]) -> bytes | None:
    """The frame that makes a page show `graph`, unless that is empty. It reserves its keys too."""
    import msgpack

    page = reserve_keys(graph)
    if not is_recorded(graph) and not page["children"]:
        return None
    try:
        frame: bytes = msgpack.packb({"etype": "SET", "data": page})
    except ValueError as error:
        warn(f"the stored scene cannot be restored: {error}")
        return None
    return frame


def reserve_keys(graph: SceneGraph) -> dict[str, Any]:
    """Returns the page that shows `graph`. From now on, vuer gives no component a key in it."""
    page = to_page(graph)
    highest, stack = -1, [item for name in PAGE_LISTS for item in page.get(name, ())]
    while stack:
        if isinstance(element := stack.pop(), dict):
            key, children = element.get("key"), element.get("children")
            if isinstance(key, str) and key.isdecimal() and len(key) <= _MAX_DIGITS:
                highest = max(highest, int(key))
            stack.extend(children if isinstance(children, list) else ())
    _count_from(highest + 1)
    return page


def _count_from(least: int) -> None:
    """vuer numbers components without a key from 0 in each process. This raises its counter."""
    module = sys.modules.get("vuer.schemas.html_components")
    # An untested version may have the counter of another row than its nearest.
    for name in {row.counter for row in VERSIONS} if least else ():
        if isinstance(counter := getattr(module, name, None), int):
            setattr(module, name, max(least, counter))
        elif counter is not None:
            setattr(module, name, itertools.count(max(least, next(counter))))
