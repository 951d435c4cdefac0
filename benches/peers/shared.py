"""What several scripts share: messages, data that is written once, and taking turns."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from scenelog import GraphStore, create_graph

EPOCH_MS = 1_760_000_000_000.0

Record = dict[str, Any]
# A call to time, and one that says whether its result is right.
Contestant = tuple[Callable[[], Any], Callable[[Any], bool]]


def op(otype: str, key: str, path: str, value: Any) -> Record:
    return {"key": key, "otype": otype, "path": path, "value": value}


def inserts(keys: Iterable[str]) -> list[Record]:
    return [{"key": key, "otype": "node.insert", "path": "", "tag": "Box"} for key in keys]


def messages(commits: Iterable[tuple[float, list[Record]]]) -> Iterator[Record]:
    """One session's messages, from each one's timestamp and operations."""
    for n, (stamp, ops) in enumerate(commits, 1):
        yield {
            "id": f"sim:{n}",
            "sessionId": "sim",
            "clock": {"sim": n},
            "lamportTime": n,
            "timestamp": stamp,
            "ops": ops,
        }


def write_store(path: Path, stream: Iterable[Record], **options: Any) -> None:
    with create_graph(path=path, **options) as store:
        store.append_stream(stream)
        store.checkpoint()


def open_store(folder: Path) -> GraphStore:
    return create_graph(path=folder / "store", read_only=True)


def written(folder: Path, write: Callable[[Path], None]) -> Path:
    """`folder`, which `write` fills unless an earlier run has."""
    if not folder.exists():
        # An interrupted run must leave nothing that passes for the whole data.
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def command(*arguments: str | Path) -> bytes:
    """The output of $SCENELOG_COMMAND, or else of `python -m scenelog`, which starts slower."""
    binary = os.environ.get("SCENELOG_COMMAND")
    program = [binary] if binary else [sys.executable, "-m", "scenelog"]
    return subprocess.run([*program, *arguments], stdout=subprocess.PIPE, check=True).stdout


def race(rounds: int, contestants: list[Contestant]) -> list[float]:
    """The median seconds of each. A round starts one contestant later than the last.

    A first round is not counted, since it pays for lazy imports and fills the page cache.
    """
    samples: list[list[float]] = [[] for _ in contestants]
    for first in range(rounds + 1):
        for turn in range(len(contestants)):
            index = (first + turn) % len(contestants)
            read, is_right = contestants[index]
            start = time.perf_counter()
            result = read()
            samples[index].append(time.perf_counter() - start)
            assert is_right(result), f"contestant {index + 1} gave a wrong result"
            # Otherwise the next contestant would pay to free it.
            del result
    return [statistics.median(seconds[1:]) for seconds in samples]


def proc_field(file: str, name: str) -> int:
    """A number from a file in /proc/self."""
    fields = (line.split() for line in Path("/proc/self", file).read_text().splitlines())
    return next(int(words[1]) for words in fields if words[0] == f"{name}:")
