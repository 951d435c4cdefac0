"""`record`: stores all that a vuer app shows, and all that its page sends back."""

import atexit
import contextlib
import itertools
import mmap
import os
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _native
from ._data.results import Retention
from ._recorder import processes, versions
from ._recorder.numbering import is_numbered, next_path, number_in, with_number
from ._recorder.recording import Recording, Settings, in_thread
from ._recorder.tap import Tap
from ._store.syncing import checked_interval, checked_url
from ._warnings import warner
from .errors import ClosedError, MalformedError, ScenelogError, StorageError
from .store import GraphStore, create_graph

if TYPE_CHECKING:
    import asyncio

__all__ = ["Recorder", "record"]

_MAX_LABEL_BYTES = 64 << 10
_MAX_HOSTS = 256
_RETRY_SECONDS = 1.0
# What a forked child has of its parent's recordings. It must neither use nor drop them.
_INHERITED: list[Recording] = []


class Recorder:
    """Records one vuer app until it is closed. `record` makes one.

    Any thread may call any method. The program's end closes it, and so does a `with` block. In a
    forked child it opens the store anew at its first use, and each process flushes and closes only
    its own side.
    """

    def __init__(self, app: Any, path: str, settings: Settings) -> None:
        self._app, self._path, self._settings, self._is_closed = app, path, settings, False
        self._numbers = itertools.count(1)
        self._first_path = next_path(path) if is_numbered(path) else path
        # The number of the serving process's `store`, or 0 before any connection. Forks share it.
        self._newest = memoryview(mmap.mmap(-1, 8)).cast("Q")
        self._begin_process()
        # The first opens now, so that a bad path fails here.
        self._open(self._first_path)
        processes.OPEN.add(self)
        self._original, app.downlink = app.downlink, self._downlink
        # Only the order of marks depends on this private method of vuer's.
        self._original_proxy: Any = getattr(app, "_proxy", None)
        if self._original_proxy:
            app._proxy = self._proxy
        # Stores close at exit too, by an earlier handler, which runs later.
        atexit.register(self.close)

    @property
    def store(self) -> GraphStore:
        """The store; with `{n}` in the path, that of the newest open connection, or else the last.

        It is another object once a failed write has made the recorder reopen it.
        """
        return self._current().store

    def mark(self, label: str) -> None:
        """Stores a label for this moment, after the events so far. It does not wait for the disk.

        A label may take at most 64 KiB. With `{n}` in the path, each open connection's store
        gets it; from a process that serves no page, only `store`.
        """
        self._check_open()
        if not isinstance(label, str):
            raise TypeError(f"label must be a str, not {type(label).__name__}")
        if len(label.encode()) > _MAX_LABEL_BYTES:
            raise MalformedError("a label may take at most 64 KiB")
        for recording in self._claimed[:] or [self._current()]:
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
        with self._opening:
            self._is_closed = True
        if self._app.downlink == self._downlink:
            self._app.downlink = self._original
        if getattr(self._app, "_proxy", None) == self._proxy:
            self._app._proxy = self._original_proxy
        for recording in self._recordings[:]:
            recording.close()
        processes.OPEN.discard(self)
        atexit.unregister(self.close)
        if self._at_worker_end:
            self._at_worker_end.cancel()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Recorder at {self._path!r}>"

    def _begin_process(self) -> None:
        # The last stays open, and so does `_followed`.
        self._recordings: list[Recording] = []
        # With `{n}`: those of the open connections, oldest first, and the one that `store` gives.
        self._claimed: list[Recording] = []
        self._followed: Recording | None = None
        self._following = threading.Lock()
        # This is held while a path is chosen and its store opens, so the event loop must avoid it.
        self._opening = threading.Lock()
        self._at_worker_end: Any = None

    def _leave_parent(self) -> None:
        _INHERITED.extend(self._recordings)
        self._begin_process()

    def _end_before(self, deadline: float) -> None:
        for recording in self._recordings[:]:
            recording.end_before(deadline)

    def _open(self, path: str) -> None:
        self._recordings.append(Recording(path, self._settings))
        processes.flush_when_terminated()
        # A multiprocessing worker ends without running `atexit`.
        if not self._at_worker_end and (util := sys.modules.get("multiprocessing.util")):
            self._at_worker_end = util.Finalize(None, self._flush_quietly, exitpriority=0)

    def _unopened_path(self) -> str | None:
        """The path of the newest store, if this process has yet to open it."""
        if self._recordings and (self._followed or self._is_closed):
            return None
        number = self._newest[0]
        path = with_number(self._path, number) if number else self._first_path
        return None if self._recordings and self._recordings[-1].path == path else path

    def _current(self) -> Recording:
        if self._unopened_path():
            with self._opening:
                self._check_open()
                if path := self._unopened_path():
                    # A store that comes back may still be closing, and hold the session's id.
                    for earlier in self._recordings[:]:
                        if earlier.path == path:
                            earlier.close()
                    self._open(path)
            if len(self._recordings) > 1:
                self._close_finished_soon()
        return self._followed or self._recordings[-1]

    def _check_open(self) -> None:
        if self._is_closed:
            raise ClosedError("the recorder is closed")

    def _flush_quietly(self) -> None:
        with contextlib.suppress(ClosedError, StorageError):
            self.flush()

    async def _downlink(self, request: Any, socket: Any) -> Any:
        """Stands in for `Vuer.downlink`, which runs for as long as one connection is open."""
        import asyncio

        processes.flush_when_terminated()
        settings, headers = self._settings, getattr(request, "headers", {})
        if len(settings.hosts) < _MAX_HOSTS:
            settings.hosts.add(headers.get("Host", ""))
        # This tells one device from another, as far as a request shows it.
        peer = ascii([getattr(request, "remote", None), headers.get("User-Agent")])
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        tap = Tap(socket, next(self._numbers), peer, loop, settings.queue_bytes)
        try:
            recording, later = await in_thread(self._claim), None
        except (ScenelogError, ValueError) as error:
            if self._is_closed:
                return await self._original(request, socket)
            settings.warn(f"a connection is not recorded until its store can be opened: {error}")
            recording, later = None, loop.create_task(self._begin_later(tap, ended))

        try:
            if recording:
                await recording.begin(tap)
            return await self._original(request, tap)
        finally:
            ended.set()
            if recording := await later if later else recording:
                self._end(recording, tap)

    async def _begin_later(self, tap: Tap, ended: "asyncio.Event") -> Recording | None:
        """Tries until the store opens, for the last time when the connection has `ended`."""
        import asyncio

        while not (ended.is_set() or self._is_closed):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ended.wait(), _RETRY_SECONDS)
            with contextlib.suppress(ScenelogError, ValueError):
                recording = await in_thread(self._claim)
                await recording.begin(tap, is_late=True)
                return recording
        return None

    def _end(self, recording: Recording, tap: Tap) -> None:
        recording.end(tap.connection)
        if recording in self._claimed:
            self._claimed.remove(recording)
            self._follow_newest()
            if len(self._recordings) > 1 and not self._is_closed:
                self._close_finished_soon()

    def _proxy(self, ws_id: Any) -> Any:
        """Stands in for `Vuer._proxy`, which makes a connection's session."""
        session = self._original_proxy(ws_id)
        if isinstance(tap := self._app.ws.get(ws_id), Tap):
            tap.outgoing = session.uplink_queue
        return session

    def _claim(self) -> Recording:
        """The recording of one connection, ready for it to begin."""
        self._check_open()
        recording = self._claim_numbered() if is_numbered(self._path) else self._current()
        recording.prepare()
        return recording

    def _claim_numbered(self) -> Recording:
        with self._opening:
            self._check_open()
            if path := next_path(self._path) if self._newest[0] else self._unopened_path():
                self._open(path)
            self._claimed.append(recording := self._recordings[-1])
            self._follow_newest()
        if recording.remote:
            # The connection must not wait for another's last round.
            self._close_finished_soon()
        else:
            self._close_finished()
        return recording

    def _follow_newest(self) -> None:
        with self._following:
            for recording in self._claimed[-1:]:
                self._followed, self._newest[0] = recording, number_in(self._path, recording.path)

    def _close_finished_soon(self) -> None:
        threading.Thread(target=self._close_finished, name="scenelog-close").start()

    def _close_finished(self) -> None:
        for recording in self._recordings[:-1]:
            if recording not in self._claimed and recording is not self._followed:
                recording.close()
                with contextlib.suppress(ValueError):
                    self._recordings.remove(recording)


def record(
    app: Any,
    path: str | os.PathLike[str],
    *,
    restore: bool = False,
    assets: bool = True,
    skip: str | Iterable[str] = (),
    retention: Retention | None = None,
    session_id: str | None = None,
    queue_bytes: int = 64 << 20,
    remote: str | os.PathLike[str] | None = None,
    sync_seconds: float | None = None,
) -> Recorder:
    """Records a vuer app into the store at `path`, which is created or continued.

    Call it before the app starts, in the process that serves it or before that is forked. The event
    loop never waits for the disk, and trouble gives a `ScenelogWarning` while the app goes on. If a
    filter makes that an error, it is printed instead.
    The recorder's messages enter no outbox, so they never hold retention back.

    Args:
        app: A `vuer.Vuer`.
        path: The store's folder. It holds all input, and the scene of a headset's page or else the
            oldest. With `{n}` or `{n:03}` in it, each connection gets a new store, numbered after
            those that exist.
        restore: First sends each page that connects the recorded scene, and has vuer number new
            components after those in it.
        assets: Stores each model, image and the like that the scene names in the workspace, with
            its parts.
        skip: Leaves out each element whose key or tag matches one of these patterns, with all that
            is in it. `*` stands for any text. A pattern such as `$input/GAMEPADS` leaves out input.
        retention: Prunes in the background. By default all history is kept.
        session_id: The session of the program's own edits to `Recorder.store`, as in
            `create_graph`. A forked child has a default one instead.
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
    patterns = [skip] if isinstance(skip, str) else list(skip)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError("skip must be a str, or several")
    warn, pid = warner(), os.getpid()

    def open_store(folder: str) -> GraphStore:
        own_id = session_id if os.getpid() == pid else None
        return create_graph(own_id, path=folder, retention=retention)

    def remote_of(folder: str, store: GraphStore) -> _native.Remote | None:
        own = url
        if url and is_numbered(url):
            # A number comes again once its folder is deleted, and on every other machine.
            own = with_number(url, number_in(path, folder), f"-{store.info().store_id:016x}")
        return _native.Remote(own, False, interval) if own else None

    row = versions.nearest(vuer := versions.installed(), warn)
    settings = Settings(
        queue_bytes=int(queue_bytes),
        vuer=vuer,
        shipped=row.client,
        named=versions.NEWEST.client,
        file_prefix=row.file_prefix if assets else None,
        skip=patterns,
        app=app,
        restore=bool(restore),
        warn=warn,
        open_store=open_store,
        remote_of=remote_of,
    )
    recorder = Recorder(app, path, settings)
    if restore:
        from ._recorder.restore import reserve_keys

        # The app may make components before a page connects.
        reserve_keys(recorder.store.graph)
    if getattr(app, "ws", None):
        warn("pages that connected before the call of record are not recorded; reload them")
    return recorder
