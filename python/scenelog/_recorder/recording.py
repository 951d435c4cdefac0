"""One store that is being recorded into."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .. import _native
from ..errors import ScenelogError, StorageError
from ..store import GraphStore
from .tap import Tap
from .versions import Client

# How long the first page of a new store waits for the scene that it is to be restored to.
_RESTORE_SECONDS = 10.0

_T = TypeVar("_T")


async def in_thread(call: Callable[[], _T]) -> _T:
    """Unlike `asyncio.to_thread`, it leaves no thread behind, and needs none of the app's pool."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1, "scenelog-connect")
    try:
        return await asyncio.wrap_future(pool.submit(call))
    finally:
        pool.shutdown(wait=False)


@dataclass
class Settings:
    """What the recordings of one recorder have in common. The core reads the first six."""

    queue_bytes: int
    vuer: str | None
    shipped: Client
    named: Client
    file_prefix: str | None
    skip: list[str]
    app: Any
    restore: bool
    warn: Callable[[str], None]
    open_store: Callable[[str], GraphStore]
    remote_of: Callable[[str, GraphStore], _native.Remote | None]
    # Whether no recorder had written the store when `record` opened it. A forked child inherits it.
    is_new: bool | None = None
    # The `Host` headers of the pages so far.
    hosts: set[str] = field(default_factory=set)


class Recording:
    """The core's threads do the work, and never take the GIL. A thread here gives their warnings,
    and lets them try again after a failed write. Another reads the files that the scene names.
    """

    def __init__(self, path: str, settings: Settings) -> None:
        self.path, self._settings, self.warn = path, settings, settings.warn
        # The remote recorders' sequences when the first page connected. None before that.
        self._others: dict[str, int] | None = None
        self._has_warned_of_others, self._starting = False, threading.Lock()
        self.store = self._open()
        if settings.is_new is None:
            settings.is_new = not any(id.startswith("recorder-") for id in self.store.have())
        self._core = _native.Recorder(self.store._core, settings)
        # One for each open connection, oldest first.
        self._taps: dict[int, Tap] = {}
        self._lock, self._is_closed = threading.RLock(), False
        self._watcher = threading.Thread(target=self._watch, name="scenelog-watch", daemon=True)
        self._watcher.start()

    def prepare(self) -> None:
        """Does what a new connection needs of the store, so the event loop must not call it."""
        with self._starting:
            if self._others is None:
                self._start()
        # A store that has failed is reopened later, and must not cost the connection.
        with contextlib.suppress(ScenelogError):
            if not self._core.claim_scene(self.store._core):
                self._warn_of_others("another recorder has a page open", "a store")

    async def begin(self, tap: Tap, is_late: bool = False) -> None:
        """A page that `is_late` has been drawn on already, and so cannot be restored."""
        restore = self._settings.restore and not is_late
        tap.begin(self._core, restore, is_late)
        self._taps[tap.connection] = tap
        if restore:
            tap.first = await in_thread(lambda: self._core.restoring_frame(tap.connection))
        if tap.first and self._settings.shipped.version is None:
            # An older page sends no `INIT`, so there is nothing to wait for.
            await tap.send_first()

    def end(self, connection: int) -> None:
        if (tap := self._taps.pop(connection, None)) is not None:
            tap.release_marks()
            self._core.end(connection)
            if not self._taps:
                self._core.release_scene()

    def end_before(self, deadline: float) -> None:
        """Stores what it can by that time. It may have interrupted any other call."""
        self._end_all()
        self._core.flush(max(0.0, deadline - time.monotonic()))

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
            if (cause := self._core.flush(math.inf)) is None:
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
                self._end_all()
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

    def _end_all(self) -> None:
        # All at once, so that the recorder does not switch to another open connection.
        taps, self._taps = self._taps, {}
        for tap in taps.values():
            tap.release_marks()
        self._core.end_all()
        self._core.release_scene()

    def _open(self) -> GraphStore:
        store = self._settings.open_store(self.path)
        self.remote = self._settings.remote_of(self.path, store)
        if self.remote:
            store._keep_synced(self.remote, self.warn)
            if self._others is not None:
                self._watch_other_recorders(store)
        return store

    def _start(self) -> None:
        """Continues from what other processes and the remote have brought so far."""
        settings, store, restoring = self._settings, self.store, None
        if self.remote and settings.restore and settings.is_new:
            # The sync in the background meets the same trouble, and warns of it.
            with contextlib.suppress(ScenelogError):
                self.remote.sync(store._core, _RESTORE_SECONDS)
        # Counting messages waits for the disk, and reading the graph does not.
        others, graph = self._other_recorders(store) if self.remote else {}, store.graph
        if settings.restore:
            from .restore import stored_scene

            restoring = stored_scene(graph, self.warn)
        self._core.start_from(graph._to_core(), restoring)
        self._others = others
        if self.remote:
            self._watch_other_recorders(store)
        if prefix := settings.file_prefix:
            threading.Thread(
                None, self._store_files, "scenelog-files", [prefix], daemon=True
            ).start()

    def _store_files(self, prefix: str) -> None:
        from .assets import Files

        files = Files(self._settings.app, prefix, self._settings.hosts, self.warn)
        while named := self._core.next_address():
            address, timestamp = named
            try:
                for name, data in files.new_files(address):
                    self._core.store_file(name, data, timestamp)
            except Exception as error:
                # If this thread ended, every flush would wait for it.
                self.warn(f"the recording lacks the file at {address!r}: {error!r}")
            self._core.finish_address()

    def _watch_other_recorders(self, store: GraphStore) -> None:
        def check(_: object) -> None:
            if not self._has_warned_of_others and self._other_recorders(store) != self._others:
                self._warn_of_others("the remote has brought another recorder's events", "a remote")

        store.subscribe(check)

    def _warn_of_others(self, cause: str, need: str) -> None:
        if not self._has_warned_of_others:
            self._has_warned_of_others = True
            mixed = "the stored scene mixes two pages"
            self.warn(f"{cause}, so {mixed}; give each recorder {need} of its own")

    def _other_recorders(self, store: GraphStore) -> dict[str, int]:
        return {id: n for id, n in store.have().items() if self._core.is_remote_recorder(id)}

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
                if not os.path.isdir(self.path):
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
