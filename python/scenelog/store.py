"""`GraphStore`: vuer.rtc's data store, kept safe on disk if it is given a path."""

import contextlib
import functools
import math
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, overload

from . import _native
from ._data.graph import SceneGraph
from ._data.messages import CRDTMessage, RecordLike
from ._data.results import Appended, McapReport, PruneReport, Receipt, Retention, Synced
from ._data.state import ClientState as ClientState  # vuer.rtc.store has it too
from ._data.state import Snapshot
from ._store.episodic import Episodic
from ._store.files import export_mcap
from ._store.syncing import Syncing, checked_interval, checked_url
from ._store.times import Time, milliseconds
from ._store.watching import SendCallback, StateChangeCallback
from ._store.workers import WORKER
from ._warnings import pass_on_warnings, warner
from .errors import ClosedError, ScenelogError, StoreNotFoundError

__all__ = ["GraphStore", "SendCallback", "StateChangeCallback", "create_graph"]


class GraphStore(Episodic):
    """A scene graph, its history, and one session that edits it. `create_graph` has the arguments.

    A write that returns survives a kill or a power cut; only `edit`, `append_deferred` and calls
    with `wait=False` return sooner. Any thread may call any method. Callbacks run on the calling
    thread, after the change and with no lock held, so they may use the store. With `remote`, a
    thread of the store's own also calls the subscribers.
    """

    def __init__(
        self,
        session_id: str | None,
        on_send: SendCallback | None = None,
        on_state_change: StateChangeCallback | None = None,
        initial_snapshot: RecordLike | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        read_only: bool = False,
        retention: Retention | None = None,
        checkpoint_seconds: float | None = None,
        arrays: Literal["lists", "numpy"] | None = None,
        remote: str | os.PathLike[str] | None = None,
        latest: bool = False,
        sync_seconds: float | None = None,
    ) -> None:
        if read_only and path is None:
            raise ValueError("read_only needs a path")
        if session_id is None and (path is None or read_only):
            session_id = _native.generate_uuid()
        if not isinstance(session_id, str | None):
            raise TypeError(f"session_id must be a str, not {type(session_id).__name__}")
        if path is None and session_id and session_id.endswith(".scenelog"):
            warnings.warn(f"{session_id!r} is taken as a session id; use path=", stacklevel=3)
        if latest and remote is None:
            raise ValueError("latest needs a remote")
        interval = checked_interval(sync_seconds, remote)
        url = None if remote is None else checked_url(remote)
        target = None if url is None else _native.Remote(url, bool(latest), interval)
        path = None if path is None else os.path.expanduser(path)
        self._path, self._is_worker_ending = path, False
        self._streaming: list[int] = []  # The threads that are in `append_stream`.
        self._core = _native.open(
            session_id,
            path,
            read_only,
            initial_snapshot,
            retention,
            checkpoint_seconds,
            arrays,
            on_send is not None,
        )
        super().__init__(self._core.session_id(), on_send, on_state_change, read_only)
        # Also runs at exit, so that a script that forgets to close loses no deferred append.
        self._finalizer = weakref.finalize(self, _close, self._core, path is not None)
        if read_only and path is not None:
            self._origin = os.path.realpath(path), self.info().store_id, self._session_id
            _READERS.add(self)
            pass_on_warnings(self._core)
        if target is not None:
            self._keep_synced(target, warner())
        if path is not None or target is not None:
            WORKER.watch(self)

    @functools.cached_property
    def _core(self) -> _native.Store:  # type: ignore[override]
        """Reopens a read-only store in a forked child. Any other store has set this attribute."""
        if not self._finalizer.alive:
            return self._inherited_core
        reopened = _reopen(*self._origin)
        reopened._finalizer.detach()
        self._finalizer.detach()
        self._finalizer = weakref.finalize(self, _close, reopened._core, True)
        return reopened._core

    @property
    def session_id(self) -> str:
        """The session that edits are made in."""
        return self._session_id

    @property
    def graph(self) -> SceneGraph:
        """A copy of the current graph, pending edits included. It costs the same for any size."""
        return SceneGraph._from_core(self._core.graph())

    def edit(self, op: RecordLike) -> None:
        """Adds an edit to the pending ones. It shows in `graph` now, and is stored by `commit`.

        After `MalformedError` or `CannotApplyError`, nothing has been added. An insert neither
        moves a node nor brings a removed one back, as `node.move` and `node.replace` do. The first
        that tries either gives a `ScenelogWarning`. A dict of the form `{"$tensor": ...}` is read
        as a tensor only with `arrays="numpy"`.
        """
        self.edit_batch([op])

    def edit_batch(self, ops: Iterable[RecordLike]) -> None:
        """Adds all of `ops` to the pending edits, or none."""
        self._core.edit(ops)
        self._call_subscribers()
        pass_on_warnings(self._core)

    def cancel_edits(self) -> None:
        """Drops this thread's pending edits, or all if it has none. What was received stays."""
        self._core.cancel()
        self._call_subscribers()

    def has_pending_edits(self) -> bool:
        """Whether any edit waits for a commit."""
        return self._core.pending_count() > 0

    def commit(
        self,
        description: str | None = None,
        *,
        timestamp: Time | None = None,
        wait: bool = True,
    ) -> CRDTMessage | None:
        """Stores the pending edits as one message, and passes it to `on_send`. None if none.

        It takes this thread's edits, with any earlier ones that they depend on. From a thread that
        has none, it takes all. The message holds the same large `bytes` objects as the edits did.

        Args:
            description: Is kept in this store's history; it is not part of the message.
            timestamp: The message's time, such as a sensor's; now by default. A number counts
                milliseconds since the Unix epoch.
            wait: With False, the commit is queued, and this returns None before it is durable. It
                stays in `graph`, and is stored in its order within milliseconds; any other read
                waits for that. The next write after that, or `flush` or `close`, passes it to
                `on_send` and tells the subscribers.
        """
        fields = self._author(self._core.commit, description, milliseconds(timestamp), wait)
        return self._finish_commit(fields, wait)

    def log(
        self,
        key: str,
        properties: Mapping[str, object],
        *,
        timestamp: Time | None = None,
        wait: bool = True,
    ) -> CRDTMessage | None:
        """Stores one sample: a message of its own that sets these properties of the node `key`.

        It creates the node if that is missing or removed, with the tag "$log" and no parent, or
        with those of its pending insert. Pending edits stay pending. Values may be numbers, text,
        bytes such as a JPEG, lists, dicts or arrays, and are copied before this returns. Arrays
        stay tensors, unless the store has `arrays="lists"` or an `on_send`.

        The keywords are those of `commit`. With `wait=False` the sample shows in `graph` once it
        is durable, and any other read waits for that.
        """
        if type(timestamp) is not float:
            timestamp = milliseconds(timestamp)
        if wait or self._on_send or self._subscribers or self._is_worker_ending:
            fields = self._author(self._core.log, key, properties, timestamp, wait, True)
            return self._finish_commit(fields, wait)
        self._core.log(key, properties, timestamp, False, False)
        return None

    def mark(
        self, label: str, *, timestamp: Time | None = None, wait: bool = True
    ) -> CRDTMessage | None:
        """Stores a label for this moment, which `marks` lists. The keywords are those of `commit`.

        It is a message of its own, so it travels with the others. Pending edits stay pending.
        Without a `timestamp` it takes the last one that this open store was given, unless that was
        the wall clock's.
        """
        fields = self._author(self._core.mark, label, milliseconds(timestamp), wait)
        return self._finish_commit(fields, wait)

    def undo(self, *, timestamp: Time | None = None) -> CRDTMessage | None:
        """Commits any pending edits, then undoes this session's last commit that is not undone.

        Returns the meta message, which also goes to `on_send`; None if there is nothing to undo.
        `timestamp` is as in `mark`.
        """
        committed, undone = self._author(self._core.undo, milliseconds(timestamp))
        try:
            self._publish(committed)
        finally:
            message = self._publish(undone)
        return message

    def redo(self, *, timestamp: Time | None = None) -> CRDTMessage | None:
        """Brings back what was undone last. None if nothing was, or if a commit has come since.

        `timestamp` is as in `mark`.
        """
        return self._publish(self._author(self._core.redo, milliseconds(timestamp)))

    def can_undo(self) -> bool:
        """Whether `undo` has anything to undo."""
        return self._core.can_undo()

    def can_redo(self) -> bool:
        """Whether `redo` has anything to bring back."""
        return self._core.can_redo()

    def receive(self, msg: RecordLike) -> Receipt:
        """Stores a peer's message. The echo of one of this store's own acknowledges it.

        A duplicate changes nothing. Another message under a stored id raises `ConflictError`.
        """
        return self.append(msg)

    def append(self, msg: RecordLike) -> Receipt:
        """The same as `receive`, which is vuer's name for it."""
        return self.append_batch([msg])[0]

    def append_batch(self, messages: Iterable[RecordLike]) -> list[Receipt]:
        """Receives all of `messages` or none, with one sync."""
        receipts = [Receipt._from_core(fields) for fields in self._core.append_batch(messages)]
        self._notify()
        pass_on_warnings(self._core)
        return receipts

    def append_stream(self, messages: Iterable[RecordLike]) -> Appended:
        """Receives any number of messages, a batch at a time, and returns once all are durable.

        This is the way to take in another replica's work: however late it is, what sorts after it
        is replayed once. After a bad message, or an exception from `messages`, those before are
        stored, and it is safe to give them all again.

        `messages` may read this store, but cannot write to it or close it. It should not wait long,
        since checkpoints wait for it, and what it gave may not be durable before it ends.
        """
        self._streaming.append(threading.get_ident())
        try:
            appended = Appended(*self._core.append_stream(messages))
        finally:
            self._streaming.remove(threading.get_ident())
            self._notify()
        pass_on_warnings(self._core)
        return appended

    def append_deferred(self, msg: RecordLike) -> None:
        """Queues a message to be received, and returns before it is durable.

        It is stored, and shows in `graph`, within milliseconds, and at the latest when `flush` or
        any other write returns. Subscribers are called by that later call, not by this one.
        """
        self._core.append_deferred(msg)
        self._has_unannounced = True
        if self._is_worker_ending:
            self._core.flush()
        pass_on_warnings(self._core)

    def flush(self) -> None:
        """Returns when every deferred message and commit is durable.

        Raises `ConflictError` if one of them was refused; the others are stored.
        """
        self._has_unannounced = False
        self._core.flush()
        self._notify()
        pass_on_warnings(self._core)

    @overload
    def ack(self, msg_id: str) -> bool: ...
    @overload
    def ack(self, msg_id: Mapping[str, int]) -> int: ...
    def ack(self, msg_id: str | Mapping[str, int]) -> int:
        """Takes a message out of the outbox. Returns whether it was there.

        Given a peer's `have()`, takes out all that the peer holds, in one commit, and returns how
        many were there.
        """
        core = self._core
        acked = core.ack_all(msg_id) if isinstance(msg_id, Mapping) else core.ack(msg_id)
        self._notify()
        return acked

    def get_unacked_messages(self) -> list[CRDTMessage]:
        """The outbox: this session's messages that no peer has acknowledged, oldest first."""
        return [CRDTMessage._from_core(fields) for fields in self._core.outbox()]

    def has_pending_messages(self) -> bool:
        """Whether the outbox holds anything."""
        return self.get_pending_count() > 0

    def get_pending_count(self) -> int:
        """How many messages the outbox holds."""
        return self._core.outbox_count()

    def init_from_server(
        self, snapshot: RecordLike, journal: Iterable[RecordLike]
    ) -> list[Receipt]:
        """Takes a server's snapshot and messages. The local messages that it lacks stay.

        Returns a receipt for each of those. One that is `behind_base`, or has a note, may have
        another effect on the server.
        """
        kept = self._core.init_from_server(snapshot, journal)
        self._cut = None
        self._notify()
        pass_on_warnings(self._core)
        return [Receipt._from_core(fields) for fields in kept]

    def sync(self, url: str | os.PathLike[str], *, latest: bool = False) -> Synced:
        """Sends the remote what it lacks, and takes what this store lacks.

        What is sent leaves its outbox. The store remembers its remote, and from then on no prune
        folds an entry that has not been sent. After `RemoteError` or Ctrl-C, what was exchanged
        stays so, and it is safe to call this again.

        Args:
            url: `s3://BUCKET/PREFIX`, `gs://`, `az://` or a folder. Credentials come from the
                service's usual environment variables.
            latest: An empty store starts from the remote's latest snapshot, without the history
                before it.
        """
        self._check_not_streaming("sync")
        remote = _native.Remote(checked_url(url), bool(latest), None)
        self._core.check_open()
        try:
            synced = Synced._from_core(remote.sync(self._core, math.inf))
        finally:
            self._notify()
        pass_on_warnings(self._core)
        return synced

    def forget_remote(self) -> bool:
        """Ends any sync in the background, and forgets the remote. Returns whether there was one.

        Retention no longer waits for it, and another can take its place. A store that has been
        pruned can then sync only with an empty remote.
        """
        self._check_not_streaming("forget the remote of")
        self._stop_syncing()
        return self._core.forget_remote()

    def checkpoint(self) -> None:
        """Checkpoints now, rather than on the schedule. That shortens the next open."""
        self._core.checkpoint()
        self._announce()
        pass_on_warnings(self._core)

    def compact(self) -> Snapshot:
        """Checkpoints, and moves acknowledged entries from the state's journal to its snapshot.

        Only that view changes: history and undo lose nothing. To free space, use `prune`. The
        journal grows back after a restart, or when an undo or a late message reaches behind it.
        """
        self.checkpoint()
        self._move_cut()
        self._notify()
        return self.get_snapshot()

    def prune(self, retention: Retention) -> PruneReport:
        """Folds the entries that `retention` does not keep into the base, and frees their space.

        The graph stays the same, but they can no longer be undone, listed or sent to a peer.
        """
        report = PruneReport(*self._core.prune(retention))
        self._notify()
        pass_on_warnings(self._core)
        return report

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Copies all that is stored to a new store at `path`. Returns the copy's position."""
        return self._core.backup(os.path.expanduser(path))

    def export_mcap(self, path: str | os.PathLike[str]) -> McapReport:
        """Writes all that is durable to an MCAP file for Foxglove or Rerun, whole or not at all.

        It replaces any file at `path`. `scenelog import` makes a store from the file again.
        """
        return export_mcap(self._core, path)

    def close(self) -> None:
        """Flushes and closes the store. `graph` stays readable, and a second call does nothing.

        Pending edits are not stored, and a warning says so. With `remote`, it first syncs for at
        most 10 seconds, and warns if entries remain unsent.
        """
        # The core would refuse too, but by then the finalizer would be spent.
        self._check_not_streaming("close")
        try:
            if (self._has_unannounced or self._unsent) and self._finalizer.alive:
                self.flush()
            if self._finalizer.alive and (syncing := self._syncing):
                syncing.finish()
                syncing.notify_if_changed()
        finally:
            self._finalizer()

    def __enter__(self) -> "GraphStore":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
            return
        try:
            # The outbox keeps what cannot be sent, and the block's own exception matters more.
            with contextlib.suppress(Exception):
                if self._has_deferred_commits and self._finalizer.alive:
                    self.flush()
        finally:
            if self._finalizer.detach():
                _finish_and_close(self._core, self._syncing)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a read-only store is that store opened again, without callbacks."""
        if self._path is None:
            raise TypeError(
                "a store in memory cannot be pickled or copied, since both would write as one "
                "session; copy its graph or its state, or backup() it and open that read-only"
            )
        if not self._is_read_only:
            raise TypeError(
                "a store that is open for writing cannot be pickled or copied, since both would "
                "write as one session; pass its path, and open it with create_graph there"
            )
        if not self._finalizer.alive:
            raise ClosedError("the store is closed")
        return _reopen, self._origin

    def __repr__(self) -> str:
        where = "in memory" if self._path is None else f"at {os.fspath(self._path)!r}"
        return f"<GraphStore {where}, session {self._session_id!r}>"

    def _check_not_streaming(self, verb: str) -> None:
        if threading.get_ident() in self._streaming:
            raise ScenelogError(f"a stream cannot {verb} the store that it is being appended to")

    def _keep_synced(self, remote: _native.Remote, warn: Callable[[str], None]) -> None:
        """Starts the sync in the background, and closes the store if that fails."""
        try:
            self._syncing = Syncing(self, self._core, remote, warn)
        except BaseException:
            self._finalizer()
            raise
        self._finalizer.detach()
        on_disk = self._path is not None
        self._finalizer = weakref.finalize(self, _close, self._core, on_disk, self._syncing)
        self._syncing.watch()

    def _stop_syncing(self) -> None:
        syncing, self._syncing = self._syncing, None
        if syncing:
            syncing.stop()

    def _finish_commit(self, fields: object, is_durable: bool) -> CRDTMessage | None:
        if is_durable:
            return self._publish(fields)
        self._has_unannounced = self._has_deferred_commits = True
        if self._is_worker_ending:
            self._core.flush()
        self._announce()
        pass_on_warnings(self._core)
        return None

    def _leave_parent(self) -> None:
        """Runs in a forked child, which has neither this read-only store's files nor threads."""
        if "_core" in vars(self):
            self._inherited_core: _native.Store = vars(self).pop("_core")

    def _end_with_worker(self, is_last_use: bool) -> None:
        """Closes the store, unless another thread may use it. Then it stops deferring writes."""
        self._is_worker_ending = True
        if is_last_use:
            self._finalizer()
        elif self._finalizer.alive:
            self._core.flush()


_READERS: "weakref.WeakSet[GraphStore]" = weakref.WeakSet()


def _after_fork() -> None:
    for reader in _READERS:
        reader._leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _reopen(path: str, store_id: int, session_id: str) -> GraphStore:
    store = GraphStore(session_id, path=path, read_only=True)
    if store.info().store_id != store_id:
        store.close()
        raise StoreNotFoundError(f"another store has taken the place of the one at {path!r}")
    return store


def _finish_and_close(core: _native.Store, syncing: Syncing | None) -> int:
    """Returns how many pending edits were not stored."""
    try:
        if syncing:
            syncing.finish()
    finally:
        pending = core.close()
    return pending


def _close(core: _native.Store, on_disk: bool, syncing: Syncing | None = None) -> None:
    has_pending_edits = _finish_and_close(core, syncing)
    pass_on_warnings(core)
    if has_pending_edits and on_disk:
        warnings.warn("the store was closed with edits that were not committed", stacklevel=4)


def create_graph(
    session_id: str | None = None,
    on_send: SendCallback | None = None,
    on_state_change: StateChangeCallback | None = None,
    initial_snapshot: RecordLike | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    read_only: bool = False,
    retention: Retention | None = None,
    checkpoint_seconds: float | None = None,
    arrays: Literal["lists", "numpy"] | None = None,
    remote: str | os.PathLike[str] | None = None,
    latest: bool = False,
    sync_seconds: float | None = None,
) -> GraphStore:
    """Opens the store at `path`, creating or recovering it. Without a path, it is in memory.

    Args:
        session_id: Names this editor. The same id resumes its sequence, its outbox and its undo
            history. Each replica needs an id of its own. The default is one of the store's own,
            which lasts until the machine restarts, and which no copy of the folder shares.
        on_send: Called with each message that this session writes, once it is durable.
        on_state_change: Called with the state after each change.
        initial_snapshot: What a new store starts from. One that exists keeps what it has.
        path: The store's folder. Any number of processes may write to it, each in its own session.
        read_only: Changes no byte, keeps no writer out, and sees the store as it is now, beside
            a live writer too. `refresh` and `follow` bring what comes later. It can be pickled,
            copied and used in a forked child, each of which opens it again.
        retention: Prunes in the background. By default all history is kept. Other writers of the
            store must give the same, or none.
        checkpoint_seconds: The longest that a change waits for a checkpoint; 30 by default.
        arrays: By default an array of 10,000 elements or more is stored as a tensor, and comes back
            as an array, unless there is an `on_send`. With "numpy", so is every array in a set or
            in a node's properties. With "lists", all become lists.
        remote: Syncs with this URL or folder in the background, as `sync` does once. Neither this
            call nor a write waits for the network; `close` does, for at most 10 seconds.
        latest: As in `sync`.
        sync_seconds: The longest pause between two rounds of that sync; 1 by default.
    """
    return GraphStore(**locals())
