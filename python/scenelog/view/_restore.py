"""The scene that `record(restore=True)` sends a page: what an earlier run of the app stored."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

from .._data.graph import SceneGraph
from .._native import PAGE_LISTS
from ._scene.elements import Element
from ._scene.page import is_recorded, to_page

# vuer's counter never reaches a longer number.
_MAX_DIGITS = 18


def stored_scene(graph: SceneGraph, warn: Callable[[str], None]) -> bytes | None:
    """The frame that makes a page show `graph`, unless that is empty.

    From now on, vuer gives no component a key that is in it.
    """
    import msgpack

    page = to_page(graph)
    if not is_recorded(graph) and not page["children"]:
        return None
    try:
        frame: bytes = msgpack.packb({"etype": "SET", "data": page})
    except ValueError as error:
        warn(f"the stored scene cannot be restored: {error}")
        return None
    _count_from(_highest_number(page) + 1)
    return frame


def _highest_number(page: Element) -> int:
    highest, stack = -1, [item for name in PAGE_LISTS for item in page.get(name, ())]
    while stack:
        if isinstance(element := stack.pop(), dict):
            key, children = element.get("key"), element.get("children")
            if isinstance(key, str) and key.isdecimal() and len(key) <= _MAX_DIGITS:
                highest = max(highest, int(key))
            stack.extend(children if isinstance(children, list) else ())
    return highest


def _count_from(least: int) -> None:
    """vuer numbers components without a key from 0 in each process. This raises its counter."""
    module: Any = sys.modules.get("vuer.schemas.html_components")
    if least and hasattr(module, "element_counter"):
        module.element_counter = itertools.count(max(least, next(module.element_counter)))
