"""What vuer is given in place of a connection's socket."""

from typing import Any

from . import _native


class Tap:
    """Passes everything on to an aiohttp WebSocket, and shows the recorder each frame.

    `first` goes to the page before any other frame, and the recorder has seen it. It waits until
    either side speaks, since the page says when it is ready.
    """

    __slots__ = ("_connection", "_core", "_first", "_socket")

    def __init__(
        self, socket: Any, core: _native.Recorder, connection: int, first: bytes | None
    ) -> None:
        self._socket, self._core, self._connection, self._first = socket, core, connection, first

    async def send_bytes(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        if self._first is not None:
            await self._send_first()
        # The socket refuses anything else.
        if isinstance(data, bytes | bytearray | memoryview) and not self._socket.closed:
            self._core.sent(self._connection, bytes(data))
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
