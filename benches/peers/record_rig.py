"""Run a teleoperation rig in two processes: record_rig.py SECONDS FOLDER.

The parent logs 26 joints at 120 Hz, and actions and two cameras of 40 kB at 30 Hz. Its child serves
vuer, shows the page one of those cameras, and is sent both hands at 90 Hz. It prints the share of a
core that the two take, and that share for the same rig with nothing stored; their resident memory
in the last third of the run over that in the middle third, by its peaks; and the 99th percentile of
`log(wait=False)` in seconds. The scripted headset is a third process, and is not counted.

vuer polls its queue of updates without a pause, which takes a whole core in any app and would hide
what recording costs. Here it pauses for a millisecond.
"""

import asyncio
import contextlib
import multiprocessing
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp
import msgpack
import numpy as np
import vuer.server
from aiohttp import web
from vuer import Vuer
from vuer.schemas import ImageBackground

import scenelog

FORK = multiprocessing.get_context("fork")
FRAME_BYTES = 40_000


async def every(hertz: float) -> Any:
    due = time.monotonic()
    while True:
        yield
        due += 1 / hertz
        await asyncio.sleep(max(0, due - time.monotonic()))


def serve(app: Any, listener: socket.socket) -> None:
    random = np.random.default_rng(1)
    vuer.server.sleep = lambda seconds: asyncio.sleep(max(seconds, 0.001))

    @app.spawn
    async def show(session: Any) -> None:
        async for _ in every(30):
            image = ImageBackground(src=random.bytes(FRAME_BYTES), key="view")
            session.upsert(image, to="bgChildren")

    site = web.Application()
    site.router.add_get("/", app.socket_index)
    with contextlib.redirect_stdout(None):
        web.run_app(site, sock=listener, handle_signals=False, print=None)


async def headset(address: str) -> None:
    random = np.random.default_rng(2)
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as page:

        async def send(etype: str, **fields: Any) -> None:
            await page.send_bytes(msgpack.packb({"etype": etype, "ts": time.time(), **fields}))

        async def watch() -> None:
            async for _ in page:
                pass

        await send("INIT", value={})
        watching = asyncio.create_task(watch())
        async for _ in every(90):
            left, right = random.random((2, 400), np.float32).tolist()
            await send("HAND_MOVE", key="hands", value={"left": left, "right": right})
        await watching


def usage(pids: list[int]) -> tuple[float, int]:
    """The processor seconds and the resident pages of these processes."""
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in stats)
    return ticks / os.sysconf("SC_CLK_TCK"), sum(int(stat[21]) for stat in stats)


def run(seconds: int, path: Path | None) -> tuple[float, float, float]:
    app, random, listener = Vuer(), np.random.default_rng(3), socket.create_server(("127.0.0.1", 0))
    recorder = scenelog.record(app, path) if path else None
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    server = FORK.Process(target=serve, args=(app, listener), daemon=True)
    person = FORK.Process(target=lambda: asyncio.run(headset(address)), daemon=True)
    server.start(), person.start()
    pids, pages, calls, logged = [os.getpid(), server.pid], [], np.zeros(seconds * 210), 0
    start, (before, _) = time.monotonic(), usage(pids)
    for tick in range(seconds * 120):
        samples = [("robot", {"q": random.random(26), "torque": random.random(26)})]
        if tick % 4 == 0:
            samples.append(("policy", {"action": random.random(26)}))
            samples += [(key, {"frame": random.bytes(FRAME_BYTES)}) for key in ("head", "wrist")]
        for key, sample in samples if recorder else ():
            called = time.perf_counter()
            recorder.store.log(key, sample, wait=False)
            calls[logged], logged = time.perf_counter() - called, logged + 1
        if tick % 120 == 0:
            pages.append(usage(pids)[1])
        time.sleep(max(0, start + (tick + 1) / 120 - time.monotonic()))
    share = (usage(pids)[0] - before) / (time.monotonic() - start)
    for process in (person, server):
        process.terminate(), process.join()
    if recorder:
        with recorder:
            assert len(recorder.store.series("robot", "q").times) == seconds * 120
            assert len(recorder.store.series("$input/HAND_MOVE", "arrival").times) > seconds * 80
    _, middle, last = np.array_split(pages, 3)
    return share, last.max() / middle.max(), float(np.percentile(calls, 99))


if __name__ == "__main__":
    seconds = int(sys.argv[1])
    bare = run(min(seconds, 30), None)[0]
    share, growth, slowest = run(seconds, Path(sys.argv[2], "recording"))
    print(share, bare, growth, slowest)
