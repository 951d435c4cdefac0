"""What vuer is given in place of a connection's socket."""

import threading
from collections import deque
from typing import Any

from . import _native

# Past this many, marks do not wait for a page that is slow to take its events.
_MAX_HELD_MARKS = 1000


class Tap:
    """Passes everything on to an aiohttp WebSocket, and shows the recorder each frame.

    `first` goes to the page before any other frame, and the recorder has seen it. It waits until
    either side speaks, since the page says when it is ready.
    """

    def __init__(
        self, socket: Any, core: _native.Recorder, connection: int, first: bytes | None
    ) -> None:
        self._socket, self._core, self._connection, self._first = socket, core, connection, first
        # The frames that the app has given vuer, and that vuer has yet to send.
        self.outgoing: deque[bytes] = deque()
        # Each mark, with the frame that it must follow.
        self._held: deque[tuple[list[bytes], str]] = deque()
        self._holding = threading.Lock()

    def mark(self, label: str) -> None:
        """Gives the recorder a mark, after the frames that the app has already given vuer."""
        self._held.append((list(self.outgoing)[-1:], label))
        self.release_marks(at_once=len(self._held) > _MAX_HELD_MARKS)

    def release_marks(self, at_once: bool) -> None:
        with self._holding:
            waiting = set() if at_once else set(map(id, list(self.outgoing)))
            while self._held and waiting.isdisjoint(map(id, self._held[0][0])):
                self._core.mark(self._held.popleft()[1])

    async def send_bytes(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        if self._first is not None:
            await self._send_first()
        # The socket refuses anything else.
        if isinstance(data, bytes | bytearray | memoryview) and not self._socket.closed:
            self._core.sent(self._connection, bytes(data))
        if self._held:
            self.release_marks(at_once=False)
        return await self._socket.send_bytes(data, *args, **kwargs)

    def __aiter__(self) -> "Tap":
        return self

    async def __anext__(self) -> Any:
        message = await self._socket.__anext__()
        # vuer can read no text, and nor can the recorder, which then says so.
        frame = message.data.encode() if isinstance(message.data, str) else message.data
        if isinstance(frame, bytes | bytearray):
            self._core.received(self._connection, bytes(frame))
            if self._first is not None:
                await self._send_first()
        return message

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    async def _send_first(self) -> None:
        first, self._first = self._first, None
        await self._socket.send_bytes(first)
