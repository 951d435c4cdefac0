"""What vuer is given in place of a connection's socket."""

import contextlib
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from .. import _native

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Past this many, neither marks nor frames are held for a page that is slow to take its events.
_MAX_HELD = 1000
# A loop that takes longer to answer another thread is busy in the app's code, not in a send.
_LOOP_SECONDS = 1.0
# What a waiting frame takes beside its bytes.
_FRAME_BYTES = 128


class _Waiting:
    """Keeps a connection's first frames, up to `room` bytes, while its store cannot be opened."""

    def __init__(self, room: int) -> None:
        self.frames: list[tuple[bool, bytes, float]] = []
        self.room, self.lost = room, 0

    def sent(self, _: int, frame: bytes, is_sent: bool = True) -> None:
        self.room -= len(frame) + _FRAME_BYTES
        if self.room < 0:
            self.lost += 1
        else:
            self.frames.append((is_sent, frame, time.time() * 1000))

    def received(self, connection: int, frame: bytes) -> None:
        self.sent(connection, frame, is_sent=False)


class Tap:
    """Passes everything on to an aiohttp WebSocket, and shows the recorder each frame."""

    def __init__(
        self, socket: Any, connection: int, peer: str, loop: "AbstractEventLoop", room: int
    ) -> None:
        self._socket, self.connection, self._peer = socket, connection, peer
        self._opened = time.time() * 1000
        # Nothing gives it marks before `begin`.
        self._core: Any = _Waiting(room)
        self._loop, self._loop_thread = loop, threading.get_ident()
        # The frame that restores the page, which goes before any other. It waits until either side
        # speaks, if the page says when it is ready.
        self.first: bytes | None = None
        # The frames that the app has given vuer, and that vuer has yet to send.
        self.outgoing: deque[bytes] = deque()
        # The frames that are recorded and not yet sent, by their ids, in order.
        self._early: dict[int, bytes] = {}
        # Each mark, with the frame that it must follow.
        self._held: deque[tuple[list[bytes], str]] = deque()
        self._holding = threading.RLock()

    def begin(self, core: _native.Recorder, restore: bool, is_late: bool) -> None:
        """Shows the recorder the connection, and its frames so far."""
        waiting, self._core = self._core, core
        core.begin(self.connection, self._peer, self._opened, restore, is_late)
        for is_sent, frame, timestamp in waiting.frames:
            (core.sent if is_sent else core.received)(self.connection, frame, timestamp)
        if waiting.lost:
            core.mark(f"recorder: {waiting.lost} events lost")

    def mark(self, label: str) -> None:
        """Gives the recorder a mark, after the frames that the app has already given vuer."""
        self._held.append((list(self.outgoing)[-1:], label))
        self._release_due_marks()
        if len(self._held) > _MAX_HELD:
            self.catch_up()

    def catch_up(self) -> None:
        """Gives the recorder now, in order, the frames that vuer has yet to send and all marks."""
        # Without a loop the page will never get them.
        if not self.outgoing or not self._loop.is_running():
            return self.release_marks()
        # From another thread, a frame could be missed on its way from the queue to `send_bytes`.
        if threading.get_ident() != self._loop_thread:
            done = threading.Event()
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._record_early, done)
                if done.wait(_LOOP_SECONDS):
                    return None
        return self._record_early()

    def release_marks(self) -> None:
        with self._holding:
            while self._held:
                self._core.mark(self._held.popleft()[1])

    def _release_due_marks(self) -> None:
        with self._holding:
            waiting = set(map(id, list(self.outgoing))).difference(self._early)
            while self._held and waiting.isdisjoint(map(id, self._held[0][0])):
                self._core.mark(self._held.popleft()[1])

    def _record_early(self, done: threading.Event | None = None) -> None:
        with self._holding:
            is_taking = not self._socket.closed and len(self._early) < _MAX_HELD
            for frame in list(self.outgoing) if is_taking else ():
                if id(frame) not in self._early:
                    if self._held:
                        self._release_due_marks()
                    self._early[id(frame)] = frame
                    self._core.sent(self.connection, frame)
            self.release_marks()
        if done:
            done.set()

    def _take_dropped(self, sending: object) -> list[bytes]:
        """The recorded frames that vuer has since dropped from its full queue, to be sent now."""
        with self._holding:
            queued, dropped = set(map(id, list(self.outgoing))), []
            for number, frame in self._early.items():
                if frame is sending:
                    break
                if number in queued:
                    # The frame being sent is a request, which bypasses the queue.
                    return []
                dropped.append(number)
            return [self._early.pop(number) for number in dropped]

    async def send_bytes(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        dropped = self._take_dropped(data) if self._early else ()
        is_recorded = self._early.pop(id(data), None) is not None
        # The socket refuses anything else.
        is_frame = isinstance(data, bytes | bytearray | memoryview)
        if is_frame and not is_recorded and not self._socket.closed:
            self._core.sent(self.connection, bytes(data))
        if self._held:
            self._release_due_marks()
        if self.first is not None:
            await self.send_first()
        for frame in dropped:
            await self._socket.send_bytes(frame)
        return await self._socket.send_bytes(data, *args, **kwargs)

    def __aiter__(self) -> "Tap":
        return self

    async def __anext__(self) -> Any:
        message = await self._socket.__anext__()
        # vuer can read no text, and nor can the recorder, which then says so.
        frame = message.data.encode() if isinstance(message.data, str) else message.data
        if isinstance(frame, bytes | bytearray):
            self._core.received(self.connection, bytes(frame))
            if self.first is not None:
                await self.send_first()
        return message

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    async def send_first(self) -> None:
        first, self.first = self.first, None
        await self._socket.send_bytes(first)
