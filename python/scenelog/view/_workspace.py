"""Points an app's addresses of its own files at the viewer, and tells of files that it lacks."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_MAX_WARNINGS = 20
_LONGEST_NAME = 200
_PREFIX = re.compile(r"(https?://[^/]+)?/workspace/")


def rebased(value: Any, origin: str) -> Any:
    """`value`, with every address under a `/workspace/` moved to `origin`."""
    if isinstance(value, str):
        prefix = _PREFIX.match(value)
        return f"{origin}/workspace/{value[prefix.end() :]}" if prefix else value
    if isinstance(value, dict):
        return {name: rebased(item, origin) for name, item in value.items()}
    if _may_hold_addresses(value):
        return [rebased(item, origin) for item in value]
    return value


class MissingFiles:
    """Warns once of each file, for all pages. The client only leaves such a model out."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._reported: set[str] = set()
        self._lock = threading.Lock()

    def check(self, value: Any) -> None:
        """Warns of the addresses in `value` that the folder has nothing for."""
        if len(self._reported) <= _MAX_WARNINGS:
            for name in _names(value):
                if not (self._folder and os.path.exists(f"{self._folder}/{name}")):
                    self.warn(name)

    def warn(self, name: str) -> None:
        """`name` is what follows `/workspace/`."""
        address = f"/workspace/{name[:_LONGEST_NAME]}{'...' * (len(name) > _LONGEST_NAME)}"
        with self._lock:
            if name in self._reported or len(self._reported) > _MAX_WARNINGS:
                return
            self._reported.add(name)
            if len(self._reported) > _MAX_WARNINGS:
                text = "more files under /workspace/ are missing, and are not listed"
            elif self._folder:
                text = f"the scene refers to {address!r}, which is not in {str(self._folder)!r}"
            else:
                text = f"the scene refers to {address!r}; name its workspace with --assets DIR"
            print(f"warning: {text}", file=sys.stderr)


def _names(value: Any) -> Iterator[str]:
    """The file that each address under a `/workspace/` asks for."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            if prefix := _PREFIX.match(item):
                yield unquote(re.split("[?#]", item[prefix.end() :], maxsplit=1)[0])
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif _may_hold_addresses(item):
            stack.extend(reversed(item))


def _may_hold_addresses(value: Any) -> bool:
    # A list that begins with a number may be very long, and holds no address.
    return isinstance(value, list) and bool(value) and not isinstance(value[0], int | float)
