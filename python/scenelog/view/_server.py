"""Serves the timeline and vuer's web client on loopback, and gives each page a player.

vuer's own server would also publish the working folder to any origin, and drops events when more
than 100 wait.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path

import msgpack
from aiohttp import WSMsgType, hdrs, web
from aiohttp.typedefs import Handler

from .._data.graph import SceneNode
from ..errors import ScenelogError
from ._playback.controls import Controls
from ._playback.options import Options
from ._playback.player import Player
from ._scene.graph_mirror import Event
from ._workspace import MissingFiles, rebased

_HOST = "127.0.0.1"
_CLIENT = Path(str(files("vuer") / "client_build"))
_STATIC = Path(__file__).with_name("static")
_TAP = '<head><script src="/timeline/tap.js"></script>'
_STYLES = "style-src 'self' 'unsafe-inline'"
_SCRIPTS = "script-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"
# Every page of vuer's starts with this loader.
_OWN_LOADER = "contrib-loader-mujoco"


@contextlib.asynccontextmanager
async def serve(options: Options, port: int) -> AsyncIterator[str]:
    """Serves until the block ends. Gives the page's address."""
    timeline = (_STATIC / "index.html").read_text(encoding="utf-8")
    client = (_CLIENT / "index.html").read_text(encoding="utf-8").replace("<head>", _TAP, 1)
    missing = MissingFiles(options.workspace)

    async def index(request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        if socket.can_prepare(request):
            await socket.prepare(request)
            await _serve_socket(socket, options, f"http://{request.host}", missing)
            return socket
        # vuer's client runs only at the root, so the timeline's frame asks for it there.
        if "framed" in request.query or request.query.get("hideUI") == "true":
            policy = {"Content-Security-Policy": await asyncio.to_thread(content_policy, options)}
            return web.Response(text=client, content_type="text/html", headers=policy)
        return web.Response(text=timeline, content_type="text/html")

    async def note_missing(request: web.Request, response: web.StreamResponse) -> None:
        # Only the browser knows which files a model names in turn.
        if response.status == 404 and request.path.startswith("/workspace/"):
            missing.warn(request.path.removeprefix("/workspace/"))

    app = web.Application(middlewares=[_only_our_page])
    app.on_response_prepare.append(note_missing)
    app.router.add_get("/", index)
    app.router.add_static("/assets", _CLIENT / "assets")
    app.router.add_static("/timeline", _STATIC)
    if options.workspace:
        app.router.add_static("/workspace", options.workspace)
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
    # Not `request.url`, which aiohttp 3.10 cannot build with a recent yarl.
    own, host = f"http://{request.host}", request.host.partition(":")[0].lower()
    if host not in (_HOST, "localhost") or request.headers.get(hdrs.ORIGIN, own) != own:
        raise web.HTTPForbidden(text="This viewer answers only its own page, on loopback.\n")
    response = await handler(request)
    if not (response.prepared or request.path.startswith("/assets/")):
        # The next viewer on this port may have another folder, or be another release.
        response.headers[hdrs.CACHE_CONTROL] = "no-cache"
    return response


async def _serve_socket(
    socket: web.WebSocketResponse, options: Options, origin: str, missing: MissingFiles
) -> None:
    def pack(events: list[Event]) -> list[bytes]:
        missing.check(events)
        events = rebased(events, origin) if options.workspace else events
        return [msgpack.packb({**event, "ts": time.time() * 1000}) for event in events]

    async def draw(events: list[Event]) -> None:
        for frame in await asyncio.to_thread(pack, events):
            await socket.send_bytes(frame)

    async def play() -> None:
        try:
            await Player(options, controls, draw, socket.send_json).run()
        except ConnectionError:
            pass
        except Exception:
            # Nothing awaits this task, so a bug would otherwise freeze the page in silence.
            logging.getLogger(__name__).exception("the player has stopped")

    controls, playing = Controls(), None
    try:
        async for message in socket:
            if message.type == WSMsgType.TEXT:
                controls.receive(message.data)
            # vuer's client speaks first, once it is ready.
            elif message.type == WSMsgType.BINARY and not playing:
                playing = asyncio.create_task(play())
    finally:
        if playing:
            playing.cancel()


def content_policy(options: Options) -> str:
    """The Content-Security-Policy that keeps vuer's client from fetching what it does not need.

    Left alone, it loads a font and its MuJoCo plug-in from the internet, and waits for the font.
    """
    with contextlib.suppress(ScenelogError), options.open() as store:
        # Tombstones keep their tags, and so tell of earlier scenes.
        if any(map(_needs_plugin, store.graph.nodes.values())):
            return _STYLES
    return f"{_STYLES}; {_SCRIPTS}"


def _needs_plugin(node: SceneNode) -> bool:
    is_added_loader = node.tag == "ContribLoader" and node.key != _OWN_LOADER
    return is_added_loader or node.tag.startswith("MuJoCo")
