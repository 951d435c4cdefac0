"""Hearing of a store's changes: callbacks, and keeping up with another process."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, SupportsIndex

from .. import _native
from .._data.messages import CRDTMessage
from .._data.results import Entry
from .._data.state import ClientState
from .._warnings import pass_on_warnings
from ..errors import ClosedError, UnconfirmedError
from .client_state import Compactable, LiveState
from .history import checked_position
from .syncing import Syncing

StateChangeCallback = Callable[[ClientState], None]
SendCallback = Callable[[CRDTMessage], None]

# The seconds for which `follow` waits in the core, where Ctrl-C cannot reach it.
_POLL_SECONDS = 0.2


class Watchable(Compactable):
    """The part of `GraphStore` that tells of changes."""

    def __init__(
        self,
        session_id: str,
        on_send: SendCallback | None,
        on_state_change: StateChangeCallback | None,
        read_only: bool,
    ) -> None:
        self._session_id, self._on_send, self._is_read_only = session_id, on_send, read_only
        self._subscribers = [on_state_change] if on_state_change else []
        self._has_deferred_commits = self._has_unannounced = False
        self._syncing: Syncing | None = None
        # Once there are deferred commits, all messages go to `on_send` through this, in order.
        self._unsent: deque[CRDTMessage] = deque()
        self._taking, self._sending = threading.RLock(), threading.Lock()

    def get_state(self) -> ClientState:
        """The store as a `ClientState` that follows it. Reading `journal` reads history."""
        return LiveState(self, self._session_id)

    def subscribe(self, callback: StateChangeCallback) -> Callable[[], None]:
        """Calls `callback` with the state after each change. Returns a function that stops it."""
        if not self._subscribers and (syncing := self._syncing):
            syncing.note_notified()
        self._subscribers.append(callback)

        def unsubscribe() -> None:
            with contextlib.suppress(ValueError):
                self._subscribers.remove(callback)

        return unsubscribe

    def refresh(self) -> bool:
        """Brings a read-only store up to date with its writer. Returns whether anything changed."""
        has_changed = self._core.refresh()
        if has_changed:
            self._notify()
        pass_on_warnings(self._core)
        return has_changed

    def follow(
        self, start: SupportsIndex | None = None, *, timeout: float | None = None
    ) -> Iterator[Entry]:
        """Each entry after the position `start`, by default the present one, once it is durable.

        A read-only store is refreshed as this goes, through its writer's checkpoints, prunes and
        restarts, so `graph` and `position` may be a few entries further on: to resume, give the
        last entry's position. It ends when this store is closed, or after `timeout` seconds without
        an entry. Raises `PrunedError` if a prune overtakes it.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError("timeout must be 0 or more")
        follower = self._core.follow(self.position if start is None else checked_position(start))
        return self._follow(follower, math.inf if timeout is None else timeout)

    def _follow(self, follower: _native.Follower, timeout: float) -> Iterator[Entry]:
        deadline, seen = time.monotonic() + timeout, self._version()
        while True:
            try:
                batch = follower.take(min(max(deadline - time.monotonic(), 0), _POLL_SECONDS))
            except ClosedError:
                return
            pass_on_warnings(self._core)
            # An ack, a prune or another base brings no entry.
            if self._is_read_only and self._subscribers:
                before, seen = seen, self._version()
                if batch or before[0] != seen[0] or before[1].diff(seen[1]):
                    self._notify()
            if batch:
                yield from map(Entry._from_core, batch)
                deadline = time.monotonic() + timeout
            elif time.monotonic() >= deadline:
                return

    def _version(self) -> tuple[tuple[int, int], _native.Graph]:
        info = self.info()
        return (info.unacknowledged, info.folded), self._core.graph()

    def _author(self, write: Callable[..., Any], *arguments: object) -> Any:
        """Runs a write of this session, which becomes a deferred one if it is not confirmed."""
        try:
            return write(*arguments)
        except UnconfirmedError:
            self._has_unannounced = self._has_deferred_commits = True
            raise

    def _take_committed(self) -> bool:
        """Whether deferred commits have become durable since the last call."""
        if not self._has_deferred_commits:
            return False
        with self._taking:
            has_any, messages = self._core.take_committed(self._on_send is not None)
            self._unsent.extend(map(CRDTMessage._from_core, messages))
        return has_any

    def _announce(self) -> None:
        if self._take_committed() or self._unsent:
            self._notify()

    def _call_subscribers(self) -> None:
        if self._subscribers and (syncing := self._syncing):
            syncing.note_notified()
        for callback in self._subscribers[:]:
            callback(self.get_state())

    def _notify(self, written: CRDTMessage | None = None) -> None:
        """Runs after a write: tells the subscribers, and sends what is durable, in its order."""
        self._take_committed()
        if written and self._on_send and self._has_deferred_commits:
            self._unsent.append(written)
            written = None
        try:
            self._call_subscribers()
        finally:
            if written and self._on_send:
                self._on_send(written)
            self._send_unsent()

    def _send_unsent(self) -> None:
        # If a call further up or another thread is already sending, it sends these too.
        while self._unsent and self._on_send and self._sending.acquire(blocking=False):
            try:
                while self._unsent:
                    self._on_send(self._unsent.popleft())
            finally:
                self._sending.release()

    def _publish(self, fields: object) -> CRDTMessage | None:
        if fields is None:
            self._announce()
            return None
        message = CRDTMessage._from_core(fields)
        self._notify(message)
        pass_on_warnings(self._core)
        return message
