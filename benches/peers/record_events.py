"""Time the recorder on a vuer app's event loop: record_events.py {poses,image} SIZE COUNT FOLDER.

SIZE counts the poses of an update, or the bytes of an image.

It prints two mean times for each event, in seconds: what the recorder adds on the event loop, and
what vuer takes to serialise and send the same events. Making components and encoding the image are
not counted. Events go 2 ms or more apart, so each must wake the recorder's thread, over loopback
and without compression, to a client in another process.
"""

import asyncio
import contextlib
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from aiohttp import web
from vuer import Vuer
from vuer.events import Update
from vuer.schemas import Box, ImageBackground, Scene

import scenelog

PAUSE = 1 / 500
# Images that outran the disk would be merged, and not all stored.
MAX_BYTES_A_SECOND = 50e6
CLIENT = """
import asyncio, sys, aiohttp, msgpack

async def main():
    async with aiohttp.ClientSession() as http, http.ws_connect(sys.argv[1]) as socket:
        await socket.send_bytes(msgpack.packb({"etype": "INIT", "ts": 0}))
        async for _ in socket:
            pass

asyncio.run(main())
"""


def keys(count: int) -> list[str]:
    return [f"link{n}" for n in range(count)]


def poses(random: Any, size: int) -> Any:
    return Update(
        *(Box(key=k, position=random.random(3), quaternion=random.random(4)) for k in keys(size))
    )


def image(random: Any, size: int) -> Any:
    return Update(ImageBackground(src=random.bytes(size), key="camera"))


class Timed:
    """The socket under the recorder's tap, which counts the time of its own sends."""

    def __init__(self, socket: Any) -> None:
        self.socket, self.seconds, self.closed = socket, 0.0, False

    async def send_bytes(self, data: bytes) -> None:
        start = perf_counter()
        await self.socket.send_bytes(data)
        self.seconds += perf_counter() - start

    def __getattr__(self, name: str) -> Any:
        return getattr(self.socket, name)


async def measure(kind: str, size: int, count: int, path: Path) -> tuple[float, float]:
    make, random = {"poses": poses, "image": image}[kind], np.random.default_rng(1)
    app, done = Vuer(), asyncio.get_running_loop().create_future()
    recorder, sockets = scenelog.record(app, path), []
    recorded = app.downlink

    async def downlink(request: Any, socket: Any) -> None:
        sockets.append(Timed(socket))
        await recorded(request, sockets[0])

    @app.spawn
    async def send(session: Any) -> None:
        session.set @ Scene(
            *(Box(key=key) for key in keys(size if kind == "poses" else 0)), {"key": "camera"}
        )
        await asyncio.sleep(0.1)
        serialising = sending = sockets[0].seconds = 0.0
        for _ in range(count):
            event, start = make(random, size), perf_counter()
            session.send(event)
            # What vuer's own task would do next.
            frame, middle = session.uplink_queue.pop(), perf_counter()
            await session.socket.send_bytes(frame)
            serialising, sending = serialising + middle - start, sending + perf_counter() - middle
            await asyncio.sleep(max(PAUSE, size / MAX_BYTES_A_SECOND))
        done.set_result((sending - sockets[0].seconds, serialising + sockets[0].seconds))

    app.downlink, site = downlink, web.Application()
    site.router.add_get("/", app.socket_index)
    runner = web.AppRunner(site)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    address = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    client = await asyncio.create_subprocess_exec(sys.executable, "-c", CLIENT, address)
    assert await client.wait() == 0
    await runner.cleanup()
    with recorder:
        recorder.flush()
        assert sum(entry.description == "UPDATE" for entry in recorder.store.history()) == count
    ours, vuers = done.result()
    return ours / count, vuers / count


def main(kind: str, size: int, count: int, folder: Path) -> None:
    # vuer prints a line at each connection.
    with contextlib.redirect_stdout(None):
        times = asyncio.run(measure(kind, size, count, folder / "recording"))
    print(*times)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
