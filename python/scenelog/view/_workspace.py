"""The app's own files: those that the store holds, and else those in the folder of `--assets`."""

import os
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from posixpath import normpath
from typing import Any
from urllib.parse import unquote

from .._data.graph import SceneGraph

FILE = "$file/"
_MAX_WARNINGS = 20
_LONGEST_NAME = 200
# A relative address must have a suffix, since a key or a label may begin as one does.
_START = r"(?:((?:https?:)?//[^/]+)?/|(?:\.\.?/)*(?=[^?#]*\.\w))"
_ADDRESS = re.compile(_START + r"((?:workspace|static)(?:/([^?#]*).*)?)", re.DOTALL)


def stored_file(graph: SceneGraph, name: str) -> bytes | None:
    # Only a copy keeps the node that is read, and its bytes.
    node = graph.copy().get_node(FILE + name)
    data = node.properties.get("data") if node and not node.is_deleted() else None
    return data if isinstance(data, bytes) else None


class Folder:
    """The folder of `--assets`, if there is one. It warns once of each file that is nowhere."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._reported: set[str] = set()
        self._lock = threading.Lock()

    def find(self, name: str) -> Path | None:
        with suppress(OSError, ValueError):
            if self._path:
                path = Path(os.path.realpath(self._path / name))
                if path.is_relative_to(os.path.realpath(self._path)) and path.exists():
                    return path
        return None

    def warn(self, name: str) -> None:
        """The client only leaves a missing model out."""
        shown = f"{name[:_LONGEST_NAME]}{'...' * (len(name) > _LONGEST_NAME)}"
        text = f"the scene refers to the file {shown!r}, which is not in the store"
        with self._lock:
            if name in self._reported or len(self._reported) > _MAX_WARNINGS:
                return
            self._reported.add(name)
            if len(self._reported) > _MAX_WARNINGS:
                text = "more files are missing, and are not listed"
            elif self._path:
                text += f" or in {str(self._path)!r}"
            else:
                text += "; name the app's workspace with --assets DIR"
            print(f"warning: {text}", file=sys.stderr)


class Addresses:
    """Points one page's addresses at the viewer, under `/at/POSITION/`.

    The client loads a model again only if its address changes. So the position stays until a scene
    is shown in which a file has other bytes.
    """

    def __init__(self, origin: str, folder: Folder) -> None:
        self._origin, self._folder = origin, folder
        self._position: int | None = None
        # The files that the position serves: its own, and for the rest the newest.
        self._graphs: list[SceneGraph] = []
        # These files and the folders above them.
        self._names: set[str] = set()
        # A recorder stores a file a moment after the scene that names it.
        self.are_files_coming = False

    def forget(self) -> None:
        """Makes ready for another store."""
        self._position = None

    def move(
        self, graph: SceneGraph, position: int, keys: Iterable[str], newest: SceneGraph
    ) -> bool:
        """Takes in a scene that differs from the last in `keys`. Returns whether addresses do."""
        names = [key.removeprefix(FILE) for key in keys if key.startswith(FILE)]
        if self._position is not None and not any(self._has_changed(graph, n) for n in names):
            if self._names.issuperset(names):
                return False
            self._graphs[1] = newest.copy()
        else:
            self._position, self._graphs = position, [graph.copy(), newest.copy()]
        keys = (key for each in self._graphs for key in each.nodes if key.startswith(FILE))
        self._names = set()
        for name in (key.removeprefix(FILE) for key in keys):
            self._names.update(name[:end] for end, c in enumerate(name + "/") if c == "/")
            self._names.add("")
        return True

    def _has_changed(self, graph: SceneGraph, name: str) -> bool:
        files = (stored_file(each, name) for each in self._graphs)
        served = next((data for data in files if data is not None), None)
        return served is not None and stored_file(graph, name) not in (None, served)

    def rebased(self, value: Any) -> Any:
        """`value`, with the viewer's address for each file or folder that it can serve."""
        if isinstance(value, str):
            match = _ADDRESS.fullmatch(value)
            return self._address(match) if match else value
        if isinstance(value, dict):
            return {name: self.rebased(item) for name, item in value.items()}
        # A list that begins with a number may be very long, and holds no address.
        if isinstance(value, list) and value and not isinstance(value[0], int | float):
            return [self.rebased(item) for item in value]
        return value

    def _address(self, match: re.Match[str]) -> str:
        origin, path, name = match[1], match[2], tidy_name(unquote(match[3] or ""))
        # Without an origin, `/workspace` may be a folder inside MuJoCo, and is no address.
        if not (origin or name):
            return match[0]
        if name in self._names or self._folder.find(name):
            # The client finds an OBJ's materials only if its address has no origin.
            return f"{self._origin if origin else ''}/at/{self._position}/{path}"
        if name and not self.are_files_coming:
            self._folder.warn(name)
        return match[0]


def tidy_name(name: str) -> str:
    return normpath("/" + name.replace("\\", "/")).lstrip("/")
