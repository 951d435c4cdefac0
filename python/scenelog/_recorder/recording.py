"""One store that is being recorded into."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any

from .. import _native
from .._data.graph import SceneGraph
from ..errors import ScenelogError, StorageError
from ..store import GraphStore
from .tap import Tap

# How long the first page of a new store waits for the scene that it is to be restored to.
_RESTORE_SECONDS = 10.0


class Recording:
    """The core's threads do the work, and never take the GIL. A thread here gives their warnings,
    and lets them try again after a failed write.
    """

    def __init__(
        self,
        path: str,
        open_store: Callable[[str], GraphStore],
        queue_bytes: int,
        warn: Callable[[str], None],
        restore: bool,
        remote_of: Callable[[GraphStore], _native.Remote | None],
    ) -> None:
        self._path, self._open_store, self.warn = path, open_store, warn
        self._restore, self._remote_of = restore, remote_of
        # The other recorders' sequences when the first page connected. None before that.
        self._others: dict[str, int] | None = None
        self._has_warned_of_others, self._starting = False, threading.Lock()
        self.store = self._open()
        stored = self._stored_scene(self.store.graph)
        self._core = _native.Recorder(self.store._core, queue_bytes, stored)
        # One for each open connection, oldest first.
        self._taps: dict[int, Tap] = {}
        self._lock, self._is_closed = threading.RLock(), False
        self._watcher = threading.Thread(target=self._watch, name="scenelog-watch", daemon=True)
        self._watcher.start()

    async def begin(self, connection: int, socket: Any) -> Tap:
        import asyncio

        if self.remote and self._others is None:
            await asyncio.to_thread(self._start_from_synced, self.remote)
        self._core.begin(connection, self._restore)
        tap = Tap(socket, self._core, connection, asyncio.get_running_loop())
        self._taps[connection] = tap
        if self._restore:
            tap.first = await asyncio.to_thread(self._core.restoring_frame, connection)
        return tap

    def end(self, connection: int) -> None:
        if (tap := self._taps.pop(connection, None)) is not None:
            tap.release_marks()
            self._core.end(connection)

    def mark(self, label: str) -> None:
        taps = list(self._taps.values())
        (taps[0] if taps else self._core).mark(label)

    def flush(self) -> None:
        """Raises `StorageError` if what was seen cannot be made durable now."""
        if self._is_closed:
            return
        self._catch_up()
        # The first failure may be that of an attempt from before this call, when the disk was full.
        for _ in range(2):
            self._retry()
            if (cause := self._core.flush()) is None:
                break
        self._give_warnings()
        if cause is not None and not self._is_closed:
            raise StorageError(f"the recorder cannot write: {cause}")

    def close(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            try:
                self._catch_up()
                # Newest first, so that the recorder does not switch to another open connection.
                for connection in reversed(list(self._taps)):
                    self.end(connection)
                self.flush()
            except StorageError as error:
                self.warn(f"{error}; the last events are not stored")
                self._close_store()
            finally:
                self._is_closed = True
                self._core.stop()
                try:
                    self.store.close()
                except ScenelogError as error:
                    self.warn(f"the recorder's store was not closed cleanly: {error}")
        if self._watcher is not threading.current_thread():
            self._watcher.join()

    def _open(self) -> GraphStore:
        store = self._open_store(self._path)
        self._is_new = store.position == 0
        self.remote = self._remote_of(store)
        if self.remote:
            store._keep_synced(self.remote, self.warn)
            store.subscribe(lambda _: self._warn_of_other_recorders(store))
        return store

    def _stored_scene(self, graph: SceneGraph) -> bytes | None:
        if not self._restore:
            return None
        from ..view._restore import stored_scene

        return stored_scene(graph, self.warn)

    def _start_from_synced(self, remote: _native.Remote) -> None:
        """Continues from what the remote has brought so far, as from an earlier run."""
        with self._starting:
            if self._others is not None:
                return
            if self._restore and self._is_new:
                # The sync in the background meets the same trouble, and warns of it.
                with contextlib.suppress(ScenelogError):
                    remote.sync(self.store._core, _RESTORE_SECONDS)
            others, graph = self._other_recorders(self.store), self.store.graph
            self._core.start_from(graph._to_core(), self._stored_scene(graph))
            self._others = others

    def _warn_of_other_recorders(self, store: GraphStore) -> None:
        if self._others is None or self._has_warned_of_others:
            return
        if self._other_recorders(store) != self._others:
            self._has_warned_of_others = True
            self.warn(
                "the remote has brought another recorder's events, so the stored scene mixes two "
                "pages; give each recorder a remote of its own"
            )

    def _other_recorders(self, store: GraphStore) -> dict[str, int]:
        own = self._core.session_id
        return {id: n for id, n in store.have().items() if id.startswith("recorder-") and id != own}

    def _catch_up(self) -> None:
        for tap in list(self._taps.values()):
            tap.catch_up()

    def _watch(self) -> None:
        while self._core.wait_for_attention():
            self._give_warnings()
            self._retry()

    def _give_warnings(self) -> None:
        # With the lock, a flush returns only once the watcher has given those that it took.
        with self._lock:
            for text in self._core.take_warnings():
                self.warn(text)

    def _retry(self) -> None:
        with self._lock, contextlib.suppress(ScenelogError):
            must_reopen = self._core.must_reopen()
            if must_reopen:
                self._close_store()
                # Opening would make a new store in place of one that was deleted.
                if not os.path.isdir(self._path):
                    return
                self.store = self._open()
            if must_reopen is not None:
                self._core.resume(self.store._core)

    def _close_store(self) -> None:
        """Closes the store without a warning, because its failure has already given one."""
        self.store._stop_syncing()
        self.store._core.take_warnings()
        with contextlib.suppress(ScenelogError, Warning):
            self.store.close()
