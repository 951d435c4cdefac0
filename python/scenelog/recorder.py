"""`record`: stores all that a vuer app shows, and all that its page sends back."""

import atexit
import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _native
from ._data.results import Retention
from ._recorder.numbering import is_numbered, next_path, number_in, with_number
from ._recorder.recording import Recording
from ._recorder.tap import Tap
from ._store.syncing import checked_interval, checked_url
from ._warnings import warner
from .errors import ClosedError, MalformedError, ScenelogError, StorageError
from .store import GraphStore, create_graph

__all__ = ["Recorder", "record"]

_MAX_LABEL_BYTES = 64 << 10


class Recorder:
    """Records one vuer app until it is closed. `record` makes one.

    Any thread may call any method. The program's end closes it, and so does a `with` block.
    """

    def __init__(self, app: Any, path: str, open_recording: Callable[[str], Recording]) -> None:
        self._app, self._path, self._open = app, path, open_recording
        self._pid, self._is_closed = os.getpid(), False
        self._numbers = itertools.count(1)
        # This is held while a path is chosen and its store opens, so the event loop must avoid it.
        self._opening = threading.Lock()
        # The first opens now, so that a bad path fails here. The last stays open for `store`.
        self._recordings = [open_recording(next_path(path) if is_numbered(path) else path)]
        self._is_first_claimed = False
        self._claimed: set[Recording] = set()
        self._original, app.downlink = app.downlink, self._downlink
        # Only the order of marks depends on this private method of vuer's.
        self._original_proxy: Any = getattr(app, "_proxy", None)
        if self._original_proxy:
            app._proxy = self._proxy
        # Stores close at exit too, by an earlier handler, which runs later.
        atexit.register(self.close)
        # A multiprocessing worker ends without those handlers.
        util = sys.modules.get("multiprocessing.util")
        self._at_worker_end = util and util.Finalize(None, self._flush_quietly, exitpriority=0)

    @property
    def store(self) -> GraphStore:
        """The store; with `{n}` in the path, that of the newest connection.

        It is another object once a failed write has made the recorder reopen it.
        """
        return self._recordings[-1].store

    def mark(self, label: str) -> None:
        """Stores a label for this moment, after the events so far. It does not wait for the disk.

        A label may take at most 64 KiB. With `{n}` in the path, every open store gets it.
        """
        self._check_open()
        if not isinstance(label, str):
            raise TypeError(f"label must be a str, not {type(label).__name__}")
        if len(label.encode()) > _MAX_LABEL_BYTES:
            raise MalformedError("a label may take at most 64 KiB")
        for recording in self._recordings[:]:
            recording.mark(label)

    def flush(self) -> None:
        """Returns when all that the recorder has seen is durable, and shows in `store`.

        That includes the events which the app has given vuer, and vuer has yet to send.
        Raises `StorageError` if it cannot be written now. The recorder goes on trying.
        """
        self._check_open()
        for recording in self._recordings[:]:
            recording.flush()

    def close(self) -> None:
        """Flushes, and closes the store. The app goes on unrecorded. A second call does nothing."""
        if self._pid != os.getpid():
            return
        with self._opening:
            self._is_closed = True
        if self._app.downlink == self._downlink:
            self._app.downlink = self._original
        if getattr(self._app, "_proxy", None) == self._proxy:
            self._app._proxy = self._original_proxy
        for recording in self._recordings[:]:
            recording.close()
        atexit.unregister(self.close)
        if self._at_worker_end:
            self._at_worker_end.cancel()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Recorder at {self._path!r}>"

    def _check_open(self) -> None:
        if self._pid != os.getpid():
            raise ClosedError("record was called before this process was forked; call it here")
        if self._is_closed:
            raise ClosedError("the recorder is closed")

    def _flush_quietly(self) -> None:
        with contextlib.suppress(ClosedError, StorageError):
            self.flush()

    async def _downlink(self, request: Any, socket: Any) -> Any:
        """Stands in for `Vuer.downlink`, which runs for as long as one connection is open."""
        import asyncio

        recording = self._recordings[-1]
        try:
            self._check_open()
            if is_numbered(self._path):
                recording = await asyncio.to_thread(self._claim)
        except (ScenelogError, ValueError) as error:
            if not self._is_closed:
                recording.warn(f"a connection is not recorded: {error}")
            return await self._original(request, socket)

        connection = next(self._numbers)
        try:
            return await self._original(request, await recording.begin(connection, socket))
        finally:
            recording.end(connection)
            self._claimed.discard(recording)
            if recording is not self._recordings[-1] and not self._is_closed:
                self._close_finished_soon()

    def _proxy(self, ws_id: Any) -> Any:
        """Stands in for `Vuer._proxy`, which makes a connection's session."""
        session = self._original_proxy(ws_id)
        if isinstance(tap := self._app.ws.get(ws_id), Tap):
            tap.outgoing = session.uplink_queue
        return session

    def _claim(self) -> Recording:
        """A store for one connection."""
        with self._opening:
            self._check_open()
            if self._is_first_claimed:
                self._recordings.append(self._open(next_path(self._path)))
            self._is_first_claimed, recording = True, self._recordings[-1]
            self._claimed.add(recording)
        if recording.remote:
            # The connection must not wait for another's last round.
            self._close_finished_soon()
        else:
            self._close_finished()
        return recording

    def _close_finished_soon(self) -> None:
        threading.Thread(target=self._close_finished, name="scenelog-close").start()

    def _close_finished(self) -> None:
        for recording in self._recordings[:-1]:
            if recording not in self._claimed:
                recording.close()
                with contextlib.suppress(ValueError):
                    self._recordings.remove(recording)


def record(
    app: Any,
    path: str | os.PathLike[str],
    *,
    restore: bool = False,
    retention: Retention | None = None,
    session_id: str | None = None,
    queue_bytes: int = 64 << 20,
    remote: str | os.PathLike[str] | None = None,
    sync_seconds: float | None = None,
) -> Recorder:
    """Records a vuer app into the store at `path`, which is created or continued.

    Call it before the app starts. The event loop never waits for the disk, and trouble gives a
    `ScenelogWarning` while the app goes on. If a filter makes that an error, it is printed instead.
    The recorder's messages enter no outbox, so they never hold retention back.

    Args:
        app: A `vuer.Vuer`.
        path: The store's folder. It holds the scene of the oldest open connection. With `{n}` or
            `{n:03}` in it, each connection gets a new store, numbered after those that exist.
        restore: First sends each page that connects the recorded scene, and has vuer number new
            components after those in it.
        retention: Prunes in the background. By default all history is kept.
        session_id: The session of the program's own edits to `Recorder.store`, as in
            `create_graph`.
        queue_bytes: How much may wait for the disk, before events are merged.
        remote: Syncs with this URL or folder in the background, as in `create_graph`. It is for
            one recorder at a time. If `path` has `{n}`, this must too.
        sync_seconds: As in `create_graph`.
    """
    if not callable(getattr(app, "downlink", None)) or isinstance(app, type):
        raise TypeError(f"app must be a vuer.Vuer, not {type(app).__name__}")
    path = os.path.normpath(_native.Store.absolute_path(os.path.expanduser(path)))
    if restore and is_numbered(path):
        raise ValueError("with {n} in the path every store is new, so there is nothing to restore")
    url = None if remote is None else checked_url(remote)
    interval = checked_interval(sync_seconds, remote)
    if url:
        # A bad URL must leave no store behind.
        _native.Remote(with_number(url, 1), False, interval)
    if url and is_numbered(url) != is_numbered(path):
        raise ValueError("each store needs its own remote: put {n} in both path and remote")
    if queue_bytes < 1:
        raise ValueError("queue_bytes must be 1 or more")
    warn = warner()

    def open_store(path: str) -> GraphStore:
        return create_graph(session_id, path=path, retention=retention)

    def open_recording(folder: str) -> Recording:
        def remote_of(store: GraphStore) -> _native.Remote | None:
            own = url
            if url and is_numbered(url):
                # A number comes again once its folder is deleted, and on every other machine.
                own = with_number(url, number_in(path, folder), f"-{store.info().store_id:016x}")
            return _native.Remote(own, False, interval) if own else None

        return Recording(folder, open_store, int(queue_bytes), warn, bool(restore), remote_of)

    recorder = Recorder(app, path, open_recording)
    if getattr(app, "ws", None):
        warn("pages that connected before the call of record are not recorded; reload them")
    return recorder
