"""Time the reading of one trajectory: read_series.py TICKS ROUNDS FOLDER.

Each message moves 37 nodes. It prints the median seconds to get one node's positions, times and
values: from `series` with the open included, from `series` on a store that stays open, from the
whole process of `scenelog series` as CSV, and with pyarrow from a Parquet file of just those three
columns. Data that an earlier run left in FOLDER is used again.
"""

import io
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shared

from scenelog import GraphStore

KEYS = [f"link{index}" for index in range(37)]
WANTED = KEYS[20]
Columns = tuple[Any, Any, Any]


def trajectory(key: str, ticks: int) -> Columns:
    values = np.random.default_rng(KEYS.index(key)).normal(0, 0.001, (ticks, 3)).cumsum(axis=0)
    return np.arange(2, ticks + 2), shared.EPOCH_MS + 10.0 * np.arange(ticks), values


def write(ticks: int, folder: Path) -> None:
    positions, times, values = trajectory(WANTED, ticks)
    poses = np.stack([trajectory(key, ticks)[2] for key in KEYS], axis=1)

    def commits() -> Iterator[tuple[float, list[shared.Record]]]:
        yield shared.EPOCH_MS, shared.inserts(KEYS)
        for stamp, tick in zip(times.tolist(), poses, strict=True):
            moves = zip(KEYS, tick.tolist(), strict=True)
            yield stamp, [shared.op("vector3.set", key, "position", at) for key, at in moves]

    shared.write_store(folder / "store", shared.messages(commits()))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), 3)
    table = pa.table({"position": positions, "time": times, "value": vectors})
    pq.write_table(table, folder / "one.parquet")


def by_series(store: GraphStore) -> Columns:
    series = store.series(WANTED, "position")
    return series.positions, series.times, series.values


def by_opening(folder: Path) -> Columns:
    with shared.open_store(folder) as store:
        return by_series(store)


def by_pyarrow(folder: Path) -> Columns:
    positions, times, values = pq.read_table(folder / "one.parquet").columns
    flat = values.combine_chunks().flatten().to_numpy()
    return positions.to_numpy(), times.to_numpy(), flat.reshape(-1, 3)


def main(ticks: int, rounds: int, folder: Path) -> None:
    folder = shared.written(folder / f"series-{ticks}", partial(write, ticks))
    expected = trajectory(WANTED, ticks)

    def is_right(columns: Columns) -> bool:
        return all(map(np.array_equal, columns, expected))

    def is_right_csv(text: bytes) -> bool:
        rows = np.loadtxt(io.BytesIO(text), delimiter=",", skiprows=1, ndmin=2)
        return np.array_equal(rows, np.column_stack(expected))

    by_command = partial(shared.command, "series", folder / "store", WANTED, "position")
    with shared.open_store(folder) as store:
        contestants = [
            (partial(by_opening, folder), is_right),
            (partial(by_series, store), is_right),
            (by_command, is_right_csv),
            (partial(by_pyarrow, folder), is_right),
        ]
        print(*shared.race(rounds, contestants))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
