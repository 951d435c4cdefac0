"""Serves vuer's web client on loopback, and feeds it a show.

vuer's own server would also publish the working folder to any origin, and drops events when more
than 100 wait.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path

import msgpack
from aiohttp import WSMsgType, hdrs, web
from aiohttp.typedefs import Handler

from ..errors import ScenelogError
from ._show import Show
from ._workspace import rebased

_HOST = "127.0.0.1"
_CLIENT = Path(str(files("vuer") / "client_build"))


@contextlib.asynccontextmanager
async def serve(show: Show, port: int) -> AsyncIterator[str]:
    """Serves until the block ends. Gives the page's address."""

    async def index(request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        if not socket.can_prepare(request):
            return web.FileResponse(_CLIENT / "index.html")
        await socket.prepare(request)
        await _converse(socket, show, f"http://{request.host}")
        return socket

    app = web.Application(middlewares=[_only_our_page])
    app.router.add_get("/", index)
    app.router.add_static("/assets", _CLIENT / "assets")
    if show.workspace:
        app.router.add_static("/workspace", show.workspace)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, _HOST, port).start()
        yield f"http://{_HOST}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


@web.middleware
async def _only_our_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Other sites in the user's browser can reach loopback too, also under a name of their own."""
    own = f"http://{request.host}"
    if request.url.host not in (_HOST, "localhost") or request.headers.get(hdrs.ORIGIN, own) != own:
        raise web.HTTPForbidden(text="This viewer answers only its own page, on loopback.\n")
    return await handler(request)


async def _converse(socket: web.WebSocketResponse, show: Show, origin: str) -> None:
    # The client speaks first, once it is ready.
    if (await socket.receive()).type != WSMsgType.BINARY:
        return
    feeding = asyncio.create_task(_feed(socket, show, origin))
    try:
        async for _ in socket:
            pass
    finally:
        feeding.cancel()


async def _feed(socket: web.WebSocketResponse, show: Show, origin: str) -> None:
    try:
        async for event in show.events():
            if show.workspace:
                event = rebased(event, origin)
            await socket.send_bytes(msgpack.packb({**event, "ts": time.time() * 1000}))
    except ConnectionError:
        pass
    # The last two are for a scene that nests too deep.
    except (ScenelogError, ValueError, RecursionError) as error:
        print(f"error: cannot show the scene: {error}", file=sys.stderr)
