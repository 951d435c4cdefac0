"""Reads the files that a store holds, for the server."""

import threading
from contextlib import suppress

from ..._data.graph import SceneGraph
from ...errors import ScenelogError
from .._workspace import stored_file
from .options import Options
from .timeline import Timeline


class StoredFiles:
    """Any thread may use it. It opens the store when the first file is asked for."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._timeline: Timeline | None = None
        # The store and position of the last request, with their graph. A model has many parts.
        self._last: tuple[tuple[int, int], SceneGraph] | None = None
        self._lock = threading.Lock()

    def read(self, name: str, position: int | None) -> bytes | None:
        """The file as it was at `position`. If it was not stored by then, the newest."""
        with self._lock, suppress(ScenelogError):
            timeline = self._timeline = self._timeline or Timeline(self._options)
            timeline.refresh()
            if position is not None:
                if not self._last or self._last[0] != (timeline.store_id, position):
                    self._last = (timeline.store_id, position), timeline.scene(position)[1]
                if (data := stored_file(self._last[1], name)) is not None:
                    return data
            return stored_file(timeline.store.graph, name)
        return None

    def close(self) -> None:
        with self._lock:
            if self._timeline:
                self._timeline.store.close()
