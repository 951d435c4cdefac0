"""Time several processes that write one store: write_together.py COMMITS ROUNDS FOLDER.

Each commit is one pose, and is durable. It prints the medians of: the seconds for a commit from a
lone writer, from the owner beside an idle client, and from that client; the commits a second of 16
processes, and of as many on SQLite (WAL, synchronous=FULL); and the seconds from the owner's kill
to a client's next commit, with an empty journal and with one that is about to be checkpointed.
"""

import multiprocessing
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scenelog import GraphStore, create_graph

FORK = multiprocessing.get_context("fork")
PROCESSES = 16
POSE = np.arange(7.0)
# Just under the default for a checkpoint.
FULL_JOURNAL = 49_000


def commit(store: GraphStore, count: int) -> float:
    start = time.perf_counter()
    for n in range(count):
        store.log(store.session_id, {"pose": POSE + n})
    return (time.perf_counter() - start) / count


def obey(path: Path, pipe: Any) -> None:
    """An owner that makes as many commits as it is told to."""
    with create_graph("owner", path=path) as store:
        pipe.send(None)
        while count := pipe.recv():
            pipe.send(commit(store, count))


def start_owner(path: Path) -> tuple[Any, Any]:
    ours, theirs = FORK.Pipe()
    (owner := FORK.Process(target=obey, args=(path, theirs))).start()
    ours.recv()
    return owner, ours


def alone_and_in_turns(folder: Path, count: int) -> list[float]:
    """Short turns, so that a disk whose speed drifts treats all alike."""
    owner, pipe = start_owner(folder / "shared")
    with create_graph(path=folder / "lone") as lone, create_graph(path=folder / "shared") as client:
        turns = []
        for _ in range(10):
            pipe.send(count // 10)
            turns.append([pipe.recv(), commit(client, count // 10), commit(lone, count // 10)])
        assert client.position == 2 * lone.position
    pipe.send(0)
    owner.join()
    owners, clients, lones = map(statistics.median, zip(*turns, strict=True))
    return [lones, owners, clients]


def write_store(folder: Path, count: int, go: Any) -> None:
    with create_graph(path=folder / "store") as store:
        go.wait()
        commit(store, count)
        go.wait()


def write_sqlite(folder: Path, count: int, go: Any) -> None:
    database = sqlite3.connect(folder / "log.sqlite", timeout=600, isolation_level=None)
    database.execute("PRAGMA synchronous = FULL")
    go.wait()
    for n in range(count):
        database.execute("INSERT INTO log VALUES (?, ?)", (time.time(), (POSE + n).tobytes()))
    go.wait()


def rate(write: Callable[[Path, int, Any], None], folder: Path, count: int) -> float:
    go = FORK.Barrier(PROCESSES + 1)
    writers = [FORK.Process(target=write, args=(folder, count, go)) for _ in range(PROCESSES)]
    for writer in writers:
        writer.start()
    go.wait(60)
    start = time.perf_counter()
    go.wait(600)
    seconds = time.perf_counter() - start
    for writer in writers:
        writer.join()
    return PROCESSES * count / seconds


def crowd(folder: Path, count: int) -> list[float]:
    database = sqlite3.connect(folder / "log.sqlite")
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE log (time REAL, pose BLOB)")
    database.close()
    rates = [rate(write, folder, count // 4) for write in (write_store, write_sqlite)]
    with create_graph(path=folder / "store", read_only=True) as store:
        rows = sqlite3.connect(folder / "log.sqlite").execute("SELECT count(*) FROM log").fetchone()
        assert store.position == rows[0] == PROCESSES * (count // 4)
    return rates


def hand_over(path: Path, journal: int) -> float:
    owner, _ = start_owner(path)
    with create_graph(path=path) as store:
        for n in range(journal):
            store.log("arm", {"pose": POSE + n}, wait=n % 10 == 0)
        store.flush()
        start = time.perf_counter()
        owner.kill()
        commit(store, 1)
        seconds = time.perf_counter() - start
        assert store.position == journal + 1
    owner.join()
    return seconds


def main(count: int, rounds: int, folder: Path) -> None:
    samples = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=folder) as name:
            own = Path(name)
            kills = [hand_over(own / str(journal), journal) for journal in (0, FULL_JOURNAL)]
            samples.append([*alone_and_in_turns(own, count), *crowd(own, count), *kills])
    print(*map(statistics.median, zip(*samples, strict=True)))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
