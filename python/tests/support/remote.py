"""A stand-in for the viewer's page and vuer's, on a real socket."""

import contextlib
import json

import aiohttp
import msgpack

from scenelog.view._server import serve

from .plain_page import PlainPage


class Remote:
    """`events` has all that was sent for vuer's page, and `statuses` all for the viewer's."""

    def __init__(self, socket):
        self.socket, self.page, self.sent = socket, PlainPage(), 0
        self.events, self.statuses, self.tracks = [], [], {}
        self.lists = {"marks": [], "episodes": [], "pauses": []}

    async def send(self, **command):
        self.sent += 1
        await self.socket.send_json({**command, "id": self.sent})

    async def next_status(self):
        """Leaves it to the caller to say that the scene is drawn."""
        while isinstance(data := (await self.socket.receive(timeout=60)).data, bytes):
            event = msgpack.unpackb(data)
            del event["ts"]
            self.events.append(event)
            self.page.apply(event)
        self.statuses.append(status := json.loads(data))
        for name in self.lists.keys() & status:
            self.lists[name][status[name]["keep"] :] = status[name]["add"]
        self.tracks.update(("/".join(each["track"]), each) for each in status.get("tracks", ()))
        return status

    async def drawn(self):
        await self.socket.send_json({"drawn": True})

    async def until(self, condition=lambda status: True, **fields):
        """The first status that follows all commands, has these fields and meets the condition."""
        wanted = {**fields, "heard": self.sent}.items()
        while True:
            status = await self.next_status()
            await self.drawn()
            if wanted <= status.items() and condition(status):
                return status

    async def ask(self, **command):
        await self.send(**command)
        return await self.until()


@contextlib.asynccontextmanager
async def remote_at(address, **opening):
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
        remote = Remote(socket)
        await remote.send(**{"scene": True, **opening})
        yield remote


@contextlib.asynccontextmanager
async def remote_of(options, **opening):
    async with serve(options, 0) as address, remote_at(address, **opening) as remote:
        yield remote


async def events_of(options):
    """What a page is sent until the show comes to rest."""
    async with remote_of(options) as remote:
        await remote.until(mode="pause")
    return remote.events
