"""Apps to record: vuer's own on loopback, and a stand-in that has no socket."""

import asyncio
import contextlib
import functools
import time
from types import SimpleNamespace

import aiohttp
import msgpack
from aiohttp import web

from scenelog import create_graph, record
from scenelog.view._scene.page import to_page

from .plain_page import START, VERSION, PlainPage, tidy_page


def box(key, **fields):
    return {"tag": "Box", "key": key, **fields}


def scene(*children, **fields):
    return {"etype": "SET", "data": {"tag": "Scene", "children": list(children), **fields}}


def add(*nodes, to=None):
    return {"etype": "ADD", "data": {"nodes": nodes, "to": to}}


def update(*nodes):
    return {"etype": "UPDATE", "data": {"nodes": nodes}}


def remove(*keys):
    return {"etype": "REMOVE", "data": {"keys": keys}}


def upsert(*nodes, to=None):
    return {"etype": "UPSERT", "data": {"nodes": nodes, "to": to}}


def serialized(component):
    """The method has this name from vuer 0.1, and no underscore before."""
    return (getattr(component, "_serialize", None) or component.serialize)()


def labels(store):
    return [mark.label for mark in store.marks()]


def page_of(graph):
    return tidy_page(to_page(graph))


def added(page):
    """The elements in `children`, but for those that a page starts with."""
    return [item for item in page["children"] if item not in START["children"]]


def stored(path):
    """The app's elements in `children`, and the labels of the marks."""
    with create_graph(path=path, read_only=True) as store:
        return added(page_of(store.graph)), labels(store)


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        return asyncio.run(test(*args, **kwargs))

    return run


class Wire:
    """One connection of a `StandIn`. `page` is what a client would hold."""

    def __init__(self, remote, client, host):
        self.page, self.closed, self.inbox = PlainPage(client), False, asyncio.Queue()
        self.remote, self.headers, self.applies = remote, {"Host": host}, True
        self.opened, self.ended = asyncio.Event(), asyncio.Event()

    async def send_bytes(self, frame):
        if self.applies:
            self.page.apply(msgpack.unpackb(frame, strict_map_key=False))

    async def __anext__(self):
        return SimpleNamespace(data=await self.inbox.get())

    async def send(self, *events, applies=True):
        self.applies = applies
        for event in events:
            await self.tap.send_bytes(event if isinstance(event, bytes) else msgpack.packb(event))

    async def receive(self, event):
        self.applies = True
        self.inbox.put_nowait(event if isinstance(event, bytes | str) else msgpack.packb(event))
        await anext(self.tap)

    async def end(self):
        self.ended.set()
        await self.task


class StandIn:
    """An app whose test sends the frames itself."""

    async def downlink(self, wire, tap):
        wire.tap = tap
        wire.opened.set()
        await wire.ended.wait()

    async def connect(self, remote="127.0.0.1", client=VERSION.client, host="localhost"):
        """`remote` and `host` only name the page's device, and what it calls the app's."""
        wire = Wire(remote, client, host)
        wire.task = asyncio.create_task(self.downlink(wire, wire))
        await wire.opened.wait()
        return wire


async def recorded(path, *events):
    app = StandIn()
    with record(app, path) as recorder:
        wire = await app.connect()
        await wire.receive({"etype": "HAND_MOVE", "value": 1})
        await wire.send(*events)
    return recorder.store.graph


@contextlib.asynccontextmanager
async def served(app, workspace=None):
    """Serves a `Vuer` on loopback. Its own `start` would open a socket to an outside address."""
    site = web.Application()
    site.router.add_get("/", app.socket_index)
    site.router.add_static("/assets", app.client_root / "assets")
    if workspace:
        site.router.add_static(VERSION.file_prefix, workspace)
    runner = web.AppRunner(site, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


class Client:
    """Speaks to a served app as its page does."""

    def __init__(self, socket):
        self.socket, self.page = socket, PlainPage()

    async def send(self, etype, **fields):
        ts = time.time() * 1000 / VERSION.client.ts_unit
        await self.socket.send_bytes(msgpack.packb({"etype": etype, "ts": ts, **fields}))

    async def take(self, count=1):
        for _ in range(count):
            event = msgpack.unpackb(await self.socket.receive_bytes(timeout=60))
            if event["etype"] != "GRAB_RENDER":
                self.page.apply(event)
        return event


@contextlib.asynccontextmanager
async def connected(address):
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
        client = Client(socket)
        await client.send("INIT", value={"client": "browser"})
        yield client
