"""Serves the viewer's page and vuer's web client on loopback, and gives each page a player.

vuer's own server would also publish the working folder to any origin, and drops events when more
than 100 wait.
"""

import asyncio
import contextlib
import json
import logging
import mimetypes
import re
import time
from collections.abc import AsyncIterator, Awaitable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgpack
from aiohttp import WSMsgType, hdrs, web
from aiohttp.typedefs import Handler

from .._data.graph import SceneNode
from ..errors import ScenelogError
from ._playback.controls import Controls, Request
from ._playback.files import StoredFiles
from ._playback.options import Options
from ._playback.panels import Status
from ._playback.player import Player
from ._playback.plots import Plots
from ._scene.client import is_client_older
from ._workspace import FILE, Addresses, Folder, tidy_name

_HOST = "127.0.0.1"
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::([0-9]{1,5}))?", re.IGNORECASE)
_STATIC = Path(__file__).with_name("static")
_STYLES = "style-src 'self' 'unsafe-inline'"
_SCRIPTS = "script-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"
# Every page of vuer's starts with this loader.
_OWN_LOADER = "contrib-loader-mujoco"
# A store may come from anyone, so its files must not run, as a page or as a script.
_INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@contextlib.asynccontextmanager
async def serve(options: Options, port: int) -> AsyncIterator[str]:
    """Serves until the block ends. Gives the page's address."""
    page = (_STATIC / "index.html").read_text(encoding="utf-8")
    build = _client_build()
    scripts = ["tap", "older"] if is_client_older() else ["tap"]
    head = "<head>" + "".join(f'<script src="/viewer/{name}.js"></script>' for name in scripts)
    client = (build / "index.html").read_text(encoding="utf-8").replace("<head>", head, 1)
    stored, folder = StoredFiles(options), Folder(options.workspace)

    async def index(request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        if socket.can_prepare(request):
            await socket.prepare(request)
            await _serve_socket(socket, options, Addresses(f"http://{request.host}", folder))
            return socket
        # vuer's client runs only at the root, so the page's frame asks for it there.
        if "framed" in request.query or request.query.get("hideUI") == "true":
            policy = {"Content-Security-Policy": await asyncio.to_thread(content_policy, options)}
            return web.Response(text=client, content_type="text/html", headers=policy)
        return web.Response(text=page, content_type="text/html")

    async def file(request: web.Request) -> web.StreamResponse:
        name, position = tidy_name(request.match_info["name"]), request.match_info.get("position")
        headers = {**_INERT, hdrs.CONTENT_TYPE: _media_type(name)}
        data = await asyncio.to_thread(stored.read, name, int(position) if position else None)
        if data is not None:
            return web.Response(body=data, headers=headers)
        if (path := folder.find(name)) and path.is_file():
            return web.FileResponse(path, headers=headers)
        # Only the browser knows which files a model names in turn.
        folder.warn(name)
        raise web.HTTPNotFound()

    app = web.Application(middlewares=[_only_our_page])
    app.router.add_get("/", index)
    app.router.add_static("/assets", build / "assets")
    app.router.add_static("/viewer", _STATIC)
    for moment in ("", "/at/{position:[0-9]{1,18}}"):
        app.router.add_get(moment + "/{prefix:workspace|static}/{name:.+}", file)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, _HOST, port).start()
        yield f"http://{_HOST}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
        await asyncio.to_thread(stored.close)


def _client_build() -> Path:
    """vuer is not imported, since an older one may lack the libraries of its own server."""
    spec = find_spec("vuer")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'vuer'", name="vuer")
    build = Path(spec.origin).with_name("client_build")
    if not (build / "index.html").is_file():
        raise ScenelogError(f"this vuer has no web client: {str(build)!r} lacks index.html")
    return build


def _media_type(name: str) -> str:
    """Only what the browser itself decodes needs a type."""
    guess = mimetypes.guess_type("/" + name)[0] or ""
    return guess if guess.startswith(("image/", "video/", "audio/")) else "application/octet-stream"


@web.middleware
async def _only_our_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Other sites in the user's browser can reach loopback too, also under a name of their own."""
    # Not `request.url`, which aiohttp 3.10 cannot build with a recent yarl.
    own, host = f"http://{request.host}", _OWN_HOST.fullmatch(request.host)
    if not host or int(host[1] or 0) > 65535 or request.headers.get(hdrs.ORIGIN, own) != own:
        raise web.HTTPForbidden(text="This viewer answers only its own page, on loopback.\n")
    response = await handler(request)
    if not (response.prepared or request.path.startswith("/assets/")):
        # The next viewer on this port may have another folder, or be another release.
        response.headers[hdrs.CACHE_CONTROL] = "no-cache"
    return response


async def _serve_socket(
    socket: web.WebSocketResponse, options: Options, addresses: Addresses
) -> None:
    controls, plots = Controls(), Plots()
    player = Player(options, addresses)

    def turn(request: Request, has_timeline: bool) -> tuple[list[bytes], Status | None]:
        events = player.turn(request)
        frames = [msgpack.packb({**event, "ts": time.time() * 1000}) for event in events]
        return frames, player.status(controls.heard) if has_timeline else None

    async def play() -> None:
        """Makes no frame before the page has drawn the last, and then the newest that is asked for.

        So nothing stale waits in a queue, however slow the disk or the browser is.
        """
        await controls.asked.wait()
        while True:
            frames, status = await asyncio.to_thread(turn, controls.take(), controls.has_timeline)
            for frame in frames:
                await socket.send_bytes(frame)
            if status:
                controls.drawn.clear()
                await socket.send_json(status)
            await controls.drawn.wait()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(controls.asked.wait(), player.delay())

    async def plot() -> None:
        while True:
            request = await plots.take()
            await socket.send_json(await asyncio.to_thread(request.answer, player.timeline))

    tasks = [asyncio.create_task(_logged(job())) for job in (play, plot)]
    try:
        async for message in socket:
            if message.type == WSMsgType.TEXT:
                command = _command(message.data)
                plots.receive(command.pop("plot", None))
                controls.receive(command)
            # vuer's client speaks first, once it is ready.
            elif message.type == WSMsgType.BINARY and not player.shows_scene:
                controls.ask_for_scene()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.to_thread(player.close)


def _command(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(command := json.loads(text), dict):
            return command
    return {}


async def _logged(job: Awaitable[None]) -> None:
    """Nothing awaits these tasks, so a bug would otherwise freeze the page in silence."""
    try:
        await job
    except ConnectionError:
        pass
    except Exception:
        logging.getLogger(__name__).exception("the player has stopped")


def content_policy(options: Options) -> str:
    """The Content-Security-Policy that keeps vuer's client from fetching what it does not need.

    Left alone, it loads a font and its MuJoCo plug-in from the internet, and waits for the font.
    """
    with contextlib.suppress(ScenelogError), options.open() as store:
        # Tombstones keep their tags, and so tell of earlier scenes.
        nodes = store.graph.nodes
        if any(_needs_plugin(nodes[key]) for key in nodes if not key.startswith(FILE)):
            return _STYLES
    return f"{_STYLES}; {_SCRIPTS}"


def _needs_plugin(node: SceneNode) -> bool:
    is_added_loader = node.tag == "ContribLoader" and node.key != _OWN_LOADER
    return is_added_loader or node.tag.startswith("MuJoCo")
