"""Time one table at 30 Hz, of ten streams at mixed rates: read_table.py SECONDS ROUNDS FOLDER.

Each sample is a message of its own. It prints the median seconds, opening included: of `table` as
a pyarrow Table, of the whole process of `scenelog table` as Parquet, of pandas' `merge_asof` from a
Parquet file for each stream, and of Rerun's dataframe query from an .rrd file. Rerun is given the
ticks, and the others work them out. Data that an earlier run left in FOLDER is used again.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shared

os.environ["RERUN_ANALYTICS_ENABLED"] = "false"
import rerun  # noqa: E402

RATE = 30
# Each stream's rate in Hz, and the length of its vectors.
STREAMS = {
    "force": (1000, 6),
    "joints": (500, 7),
    "torques": (250, 7),
    "imu": (200, 10),
    "head": (120, 16),
    "base": (100, 3),
    "wrist": (90, 16),
    "gaze": (60, 4),
    "target": (30, 2),
    "gripper": (10, 1),
}
# Times are whole 64ths of a millisecond. Those are exact both as floats and as Rerun's nanoseconds,
# so that all agree on which side of a tick a sample lies.
GRID = 64
RERUN_CHUNK_ROWS = 4096

# The times and the values of each stream.
Streams = dict[str, tuple[Any, Any]]


def generate(seconds: int) -> Streams:
    random, streams = np.random.default_rng(1), {}
    for name, (rate, width) in STREAMS.items():
        count = seconds * rate
        periods = np.arange(count) + random.uniform(-0.2, 0.2, count)
        # All start together, so that no cell is null.
        periods[0] = 0
        times = np.round(periods * 1000 / rate * GRID) / GRID
        waves = np.sin(np.outer(times, random.uniform(0.0002, 0.002, width)))
        streams[name] = shared.EPOCH_MS + times, waves + random.normal(0, 0.001, waves.shape)
    return streams


def ticks_between(first: float, last: float) -> Any:
    return first + np.arange(int((last - first) * RATE / 1000) + 1) * 1000 / RATE


def nanoseconds(times: Any) -> Any:
    since = np.round((times - shared.EPOCH_MS) * 1e6).astype(np.int64)
    return (int(shared.EPOCH_MS) * 10**6 + since).astype("datetime64[ns]")


def commits(streams: Streams) -> Iterator[tuple[float, list[shared.Record]]]:
    yield shared.EPOCH_MS, shared.inserts(streams)
    names, rows = list(streams), [iter(values) for _, values in streams.values()]
    times = [times for times, _ in streams.values()]
    sources = np.repeat(np.arange(len(names)), list(map(len, times)))
    merged = np.concatenate(times)
    order = np.argsort(merged, kind="stable")
    for stamp, n in zip(merged[order].tolist(), sources[order].tolist(), strict=True):
        yield stamp, [shared.op("array.set", names[n], "value", next(rows[n]).tolist())]


def write(streams: Streams, folder: Path) -> None:
    shared.write_store(folder / "store", shared.messages(commits(streams)))
    recording = rerun.RecordingStream("benchmark")
    recording.save(folder / "run.rrd")
    for name, (times, values) in streams.items():
        # pandas is far quicker with a column for each component than with lists.
        parts = {f"{name}.{index}": part for index, part in enumerate(values.T)}
        pq.write_table(pa.table({"time": times, **parts}), folder / f"{name}.parquet")
        for start in range(0, len(times), RERUN_CHUNK_ROWS):
            rows = slice(start, start + RERUN_CHUNK_ROWS)
            index = rerun.TimeColumn("time", timestamp=nanoseconds(times[rows]))
            recording.send_columns(name, [index], rerun.Scalars.columns(scalars=values[rows]))
    recording.flush()
    recording.disconnect()


def by_table(folder: Path) -> pa.Table:
    with shared.open_store(folder) as store:
        return pa.table(store.table({name: (name, "value") for name in STREAMS}, rate=RATE))


def by_command(folder: Path) -> bytes:
    columns = [word for name in STREAMS for word in ("-c", name, name, "value")]
    return shared.command("table", folder / "store", *columns, f"--rate={RATE}", "--format=parquet")


def by_pandas(folder: Path) -> pd.DataFrame:
    frames = [pd.read_parquet(folder / f"{name}.parquet") for name in STREAMS]
    first, last = min(f["time"].iat[0] for f in frames), max(f["time"].iat[-1] for f in frames)
    ticks = pd.DataFrame({"time": ticks_between(first, last)})
    aligned = [pd.merge_asof(ticks, frame, on="time").drop(columns="time") for frame in frames]
    return pd.concat([ticks, *aligned], axis=1)


def by_rerun(folder: Path, ticks: Any) -> pa.Table:
    store = rerun.chunk.RrdReader(folder / "run.rrd").stream().collect()
    return store.reader("time", fill_latest_at=True, using_index_values=ticks).to_arrow_table()


def main(seconds: int, rounds: int, folder: Path) -> None:
    streams = generate(seconds)
    folder = shared.written(folder / f"table-{seconds}", partial(write, streams))
    ticks = ticks_between(shared.EPOCH_MS, max(times[-1] for times, _ in streams.values()))
    latest = [values[times.searchsorted(ticks, "right") - 1] for times, values in streams.values()]

    def is_right(table: pa.Table, times: Any = ticks, column: str = "{}") -> bool:
        flat = (table[column.format(name)].combine_chunks().flatten() for name in STREAMS)
        found = (numbers.to_numpy().reshape(len(table), -1) for numbers in flat)
        return np.array_equal(table["time"], times) and all(map(np.array_equal, found, latest))

    stamps = nanoseconds(ticks)
    contestants = [
        (partial(by_table, folder), is_right),
        (partial(by_command, folder), lambda file: is_right(pq.read_table(pa.BufferReader(file)))),
        (
            partial(by_pandas, folder),
            lambda f: np.array_equal(f, np.column_stack([ticks, *latest])),
        ),
        (
            partial(by_rerun, folder, stamps),
            lambda table: is_right(table.sort_by("time"), stamps, "/{}:Scalars:scalars"),
        ),
    ]
    print(*shared.race(rounds, contestants))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
