"""Replicas with `remote=url`, a process each: sync_fleet.py URL REPLICAS SECONDS FOLDER.

Prints the p99 of the seconds from a commit until every replica has it. It runs under tests/with_s3.
"""

import itertools
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from scenelog import Operation, create_graph

HERTZ = 100
PATIENCE = 120


def replica(
    url: str, names: list[str], key: str, commits: int, folder: str, start: float
) -> tuple[list[float], dict[str, list[float]]]:
    """When it made each commit, and when it first saw each of everybody's."""
    committed: list[float] = []
    seen: dict[str, list[float]] = {name: [] for name in names}
    with create_graph(session_id=key, path=f"{folder}/{key}", remote=url) as store:
        store.edit(Operation(key=key, otype="node.insert", path="", tag="Box"))
        for tick in itertools.count():
            time.sleep(max(0, start + tick / HERTZ - time.monotonic()))
            if tick < commits:
                committed.append(time.monotonic())
                position = [math.sin(tick / HERTZ), math.cos(tick / HERTZ), tick / HERTZ]
                store.edit(Operation(key=key, otype="vector3.set", path="position", value=position))
                store.commit()
            have, now = store.have(), time.monotonic()
            for name, times in seen.items():
                times += [now] * (have.get(name, 0) - len(times))
            if all(len(times) == commits for times in seen.values()):
                break
            if now > committed[-1] + PATIENCE:
                sys.exit("messages are missing")
    return committed, seen


def main(url: str, replicas: str, seconds: str, folder: str) -> None:
    os.environ["AWS_ENDPOINT_URL"] = os.environ["SCENELOG_TEST_S3"]
    os.environ["AWS_ACCESS_KEY_ID"] = "scenelog-test"
    os.environ["AWS_SECRET_ACCESS_KEY"] = "scenelog-test-secret"
    names, commits = [f"robot{n}" for n in range(int(replicas))], HERTZ * int(seconds)
    start = time.monotonic() + 3
    with ProcessPoolExecutor(len(names), multiprocessing.get_context("fork")) as pool:
        jobs = [pool.submit(replica, url, names, key, commits, folder, start) for key in names]
        outcomes = [job.result() for job in jobs]
    delays = sorted(
        max(seen[name][index] for _, seen in outcomes) - at
        for name, (committed, _) in zip(names, outcomes, strict=True)
        for index, at in enumerate(committed)
    )
    print(delays[len(delays) * 99 // 100])


if __name__ == "__main__":
    main(*sys.argv[1:])
