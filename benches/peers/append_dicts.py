"""Time `append_stream` of dicts that are already in memory: append_dicts.py COUNT ROUNDS FOLDER.

The messages are those of `Poses` in benches/common/generate.rs, with 1,000 nodes. It prints the
median seconds from opening a new store until that is closed.
"""

import math
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import shared

from scenelog import create_graph

NODES = 1000


def commits(count: int) -> Iterator[tuple[float, list[shared.Record]]]:
    yield shared.EPOCH_MS + 1, shared.inserts(f"n{node}" for node in range(NODES))
    for n in range(2, count + 1):
        position = [math.sin(n * 0.001), math.cos(n * 0.001), n * 0.001]
        yield shared.EPOCH_MS + n, [shared.op("vector3.set", f"n{n % NODES}", "position", position)]


def sample(messages: list[shared.Record], folder: Path) -> float:
    start = time.perf_counter()
    with create_graph(path=folder / "store") as store:
        store.append_stream(messages)
    seconds = time.perf_counter() - start
    with shared.open_store(folder) as store:
        assert store.position == len(messages)
        graph = store.graph
        for op in (message["ops"][0] for message in messages[1:][-NODES:]):
            assert graph.get_node(op["key"]).properties["position"] == op["value"]
        given = [message["ops"][0]["value"] for message in messages[1::NODES]]
        assert store.series("n2", "position").values.tolist() == given
    return seconds


def main(count: int, rounds: int, folder: Path) -> None:
    messages, samples = list(shared.messages(commits(count))), []
    folder.mkdir(parents=True, exist_ok=True)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=folder) as name:
            samples.append(sample(messages, Path(name)))
    print(statistics.median(samples))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
