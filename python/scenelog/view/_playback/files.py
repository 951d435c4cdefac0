"""Reads the files that a store holds, for the server."""

import threading
from contextlib import suppress

from ..._data.graph import SceneGraph
from ...errors import ScenelogError
from .._workspace import stored_file
from .options import Options
from .reader import Reader


class StoredFiles:
    """Any thread may use it. It opens the store when the first file is asked for."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._reader: Reader | None = None
        # The store and position of the last request, with their graph. A model has many parts.
        self._last: tuple[tuple[str, int], SceneGraph] | None = None
        self._lock = threading.Lock()

    def read(self, name: str, position: int | None) -> bytes | None:
        """The file as it was at `position`. If it was not stored by then, the newest."""
        with self._lock, suppress(ScenelogError):
            reader = self._reader = self._reader or Reader(self._options)
            reader.refresh()
            if position is not None:
                if not self._last or self._last[0] != (reader.store_id, position):
                    self._last = (reader.store_id, position), reader.scene(position)[1]
                if (data := stored_file(self._last[1], name)) is not None:
                    return data
            return stored_file(reader.store.graph, name)
        return None

    def close(self) -> None:
        with self._lock:
            if self._reader:
                self._reader.store.close()
