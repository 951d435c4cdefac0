"""A store's sync in the background, and the thread that tells the program of it."""

import atexit
import os
import re
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from .. import _native
from .._data.results import Info, Synced
from ..errors import ClosedError, RemoteError, ScenelogError

LAST_ROUND_SECONDS = 10.0
# The seconds between two looks at the store.
_POLL_SECONDS = 0.05
# How long a close waits for a callback, which may itself be waiting for the closing thread.
_CALLBACK_SECONDS = 1.0

_Version = tuple[tuple[int, int, int], _native.Graph]


class _Store(Protocol):
    _subscribers: list[Any]

    def _call_subscribers(self) -> None: ...


def checked_url(url: str | os.PathLike[str]) -> str:
    """A URL as it is, or a folder's absolute path."""
    text = os.fsdecode(url)
    if "://" in text:
        return text
    if not text:
        raise ValueError("a remote's URL must not be empty")
    if re.match(r"(s3|gs|az|file):[/\\]", text):
        raise ValueError("give a remote's URL as a str with :// in it; a Path drops a slash")
    return _native.Remote(os.path.expanduser(text), False, None).url


def checked_interval(seconds: float | None, remote: object) -> float | None:
    """The argument `sync_seconds`, if it is valid."""
    if seconds is not None and remote is None:
        raise ValueError("sync_seconds needs a remote")
    if seconds is not None and not seconds > 0:
        raise ValueError(f"sync_seconds must be more than 0, not {seconds!r}")
    return seconds


class Syncing:
    """The core's threads do the work, and never take the GIL. A thread here calls the subscribers,
    and gives the warnings that a program which makes no call would miss.

    It holds the store only while it calls them, so a store that is dropped is still closed.
    """

    def __init__(
        self,
        store: _Store,
        core: _native.Store,
        remote: _native.Remote,
        warn: Callable[[str], None],
    ) -> None:
        self._store, self._core, self._warn = weakref.ref(store), core, warn
        self._pid, self._is_ending = os.getpid(), False
        self._notified = self._version() if store._subscribers else None
        self._syncer = _native.Syncer(core, remote)
        self._watcher = threading.Thread(target=self._watch, name="scenelog-news", daemon=True)

    def watch(self) -> None:
        """Starts the thread."""
        atexit.register(self._at_exit)
        self._watcher.start()

    def note_notified(self) -> None:
        """Notes that the subscribers know the store as it is now. Watching starts with this."""
        self._notified = self._version()

    def notify_if_changed(self) -> None:
        """Calls the subscribers, if the store has changed since they last heard."""
        if self._pid != os.getpid() or (before := self._notified) is None:
            return
        now = self._version()
        # A new base may change the graph without changing any count.
        if before[0] != now[0] or before[1].diff(now[1]):
            self._notified = now
            if (store := self._store()) is not None:
                store._call_subscribers()

    def finish(self) -> None:
        """Ends with a last round. Whatever goes wrong in that gives only a warning."""
        if self._pid != os.getpid():
            return
        self._is_ending = True
        has_diverged, totals, failure = self._syncer.problems()[1], None, None
        if self._has_sent_all():
            self.stop()
            self._give_warnings()
            return
        try:
            if (totals := self._syncer.finish(LAST_ROUND_SECONDS)) is None:
                return
        except ScenelogError as error:
            failure = error
        self._end_watcher(_CALLBACK_SECONDS)
        seen = self._give_warnings()
        info = Info._from_core(self._core.info())
        left = Synced._from_core(totals) if totals else info.remote
        is_permanent = isinstance(failure, RemoteError) and not failure.is_transient
        cause = f": {failure}" if failure else ""
        if left and left.to_send:
            entries = "1 entry" if left.to_send == 1 else f"{left.to_send} entries"
            self._warn(f"the store was closed with {entries} not sent to its remote{cause}")
        elif is_permanent or left is None:
            self._warn(f"the store was closed with entries that may not have been sent{cause}")
        # The core does not warn of what its last round finds.
        if info.divergences and not has_diverged:
            text = f"the scene may differ from that of other replicas: {info.divergences[0].text}"
            if text not in seen:
                self._warn(text)

    def stop(self) -> None:
        """Ends without a last round."""
        self._is_ending = True
        self._syncer.stop()
        self._end_watcher(_CALLBACK_SECONDS)

    def _has_sent_all(self) -> bool:
        """Whether nothing is left to send, so a last round would only wait for the network."""
        try:
            self._core.flush()
        except ScenelogError as error:
            if not isinstance(error, ClosedError):
                self._warn(f"the store was closed after a failed write: {error}")
            return False
        remote = Info._from_core(self._core.info()).remote
        # An imported base has to be sent too, though it counts as no entry.
        is_known = remote is not None and remote.reached_at is not None
        is_blank = len(self._core.graph()) == 1
        return remote is not None and remote.to_send == 0 and (is_known or is_blank)

    def _version(self) -> _Version:
        # This follows every edit, which must not wait for the deferred commits before it.
        info = Info._from_core(self._core.durable_info())
        return (info.entries, info.unacknowledged, info.folded), self._core.graph()

    def _end_watcher(self, seconds: float) -> None:
        self._is_ending = True
        if self._watcher.is_alive() and self._watcher is not threading.current_thread():
            self._watcher.join(seconds)

    def _at_exit(self) -> None:
        # If a callback held the last reference, the watcher is closing the store.
        is_closing = self._store() is None
        self._end_watcher(_CALLBACK_SECONDS + (LAST_ROUND_SECONDS if is_closing else 0))

    def _give_warnings(self) -> list[str]:
        texts = self._core.take_warnings()
        for text in texts:
            self._warn(text)
        return texts

    def _watch(self) -> None:
        problems, is_new = (False, False), False
        while not self._is_ending:
            try:
                # The core warns just after a problem appears, so this runs one turn later. Other
                # warnings are left for the calls that they are about.
                if is_new:
                    self._give_warnings()
                before, problems = problems, self._syncer.problems()
                is_new = problems != before
                self.notify_if_changed()
            except Exception as error:
                if not (self._is_ending and isinstance(error, ClosedError)):
                    traceback.print_exc()
            time.sleep(_POLL_SECONDS)
        atexit.unregister(self._at_exit)
