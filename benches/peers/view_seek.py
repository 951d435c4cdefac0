"""Time the viewer's seeks: view_seek.py ENTRIES ROBOTS SEEKS FOLDER.

Each of ROBOTS has ENTRIES entries at 100 Hz, so 360000 make an hour. They recorded at the same
time, and were merged afterwards. An entry sets the position and the quaternion of 15 nodes. The
store is built in FOLDER, unless it is there already. The viewer runs as a process of its own, and
is asked over its socket for SEEKS random times. A seek lasts from sending the command until the
whole scene has arrived. It prints the median and the worst, in milliseconds. Building the store,
opening the page and checking each scene are not counted.
"""

import asyncio
import contextlib
import json
import math
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import msgpack

from scenelog import Operation, create_graph

START = 1.76e12


def pose(tick: int, link: int) -> tuple[list[float], list[float]]:
    angle = tick / 300 + link
    sin, cos = math.sin(angle), math.cos(angle)
    return [link + sin, cos, sin * cos], [0.6 * sin, 0.0, 0.8 * sin, cos]


def keys(robot: int) -> list[str]:
    return [f"robot{robot}/link{link}" for link in range(15)]


def record(path: Path, robot: int, entries: int) -> None:
    with create_graph(f"robot{robot}", path=path) as store:
        ops = [Operation(key, "node.insert", "", tag="Box") for key in keys(robot)]
        for tick in range(1, entries + 1):
            for link, key in enumerate(keys(robot)):
                place, turn = pose(tick, link)
                ops.append(Operation(key, "vector3.set", "position", place))
                ops.append(Operation(key, "quaternion.set", "quaternion", turn))
            store.edit_batch(ops)
            store.commit(timestamp=START + 10 * tick, wait=False)
            ops = []


@contextlib.contextmanager
def viewer(folder: Path, entries: int, robots: int) -> Iterator[str]:
    """Gives the address of a viewer of that store."""
    if not (path := folder / f"view-{entries}-{robots}.scenelog").exists():
        record(path, 0, entries)
        for robot in range(1, robots):
            record(other := path.with_suffix(f".{robot}"), robot, entries)
            with create_graph(path=path) as store, create_graph(path=other) as source:
                store.append_stream(entry.msg for entry in source.history())
    command = [sys.executable, "-m", "scenelog.view", str(path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


async def seek_times(address: str, robots: int, ticks: list[int]) -> list[float]:
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
        places: dict[str, Any] = {}

        async def arrival(id: int) -> float:
            """When the status came that answers this command. Its scene comes before it."""
            while True:
                data = (await socket.receive(timeout=120)).data
                if isinstance(data, bytes):
                    event = msgpack.unpackb(data)["data"]
                    nodes = event.get("children", event.get("nodes", []))
                    places.update((node["key"], node.get("position")) for node in nodes)
                    continue
                now = time.perf_counter()
                await socket.send_json({"drawn": True})
                if json.loads(data)["heard"] == id:
                    return now

        await socket.send_json({"id": 1, "scene": True})
        await arrival(1)
        times = []
        for id, tick in enumerate(ticks, 2):
            start = time.perf_counter()
            await socket.send_json({"id": id, "time": START + 10 * tick})
            times.append(1000 * (await arrival(id) - start))
            links = (each for robot in range(robots) for each in enumerate(keys(robot)))
            assert places == {key: pose(tick, link)[0] for link, key in links}
        return times


def main(entries: int, robots: int, seeks: int, folder: Path) -> None:
    ticks = random.Random(1).choices(range(1, entries + 1), k=seeks)
    with viewer(folder, entries, robots) as address:
        times = asyncio.run(seek_times(address, robots, ticks))
    print(statistics.median(times), max(times))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
