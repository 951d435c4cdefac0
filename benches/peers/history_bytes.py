"""Compare the bytes of history with Parquet's: history_bytes.py FILE...

A file is JSON Lines of messages, an .npz of arrays with equally many rows, or a .parquet. In the
last two, each row is a message at 100 Hz, with an operation for each numeric column, and they are
stored both as lists and as tensors. All the .parquet files make one recording.

For each recording and form, it prints a line: the name, the form, the bytes of history, the bytes
of Parquet, and their ratio. Parquet has the time and a column for each component, and takes the
smaller of zstd with dictionaries and zstd with BYTE_STREAM_SPLIT. It holds only the numbers that
are set, so the comparison suits recordings of those.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shared

Messages = list[shared.Record]


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "iuf"


def from_arrays(arrays: dict[str, Any]) -> Messages:
    arrays = {name: array for name, array in arrays.items() if is_numeric(array)}
    commits = [(shared.EPOCH_MS, shared.inserts(["robot"]))]
    for n, row in enumerate(zip(*arrays.values(), strict=True)):
        ops = [
            shared.op("array.set", "robot", name, cell)
            if cell.ndim
            else shared.op("number.set", "robot", name, cell.item())
            for name, cell in zip(arrays, row, strict=True)
        ]
        commits.append((shared.EPOCH_MS + 10.0 * n, ops))
    return list(shared.messages(commits))


def recordings(files: list[Path]) -> Iterator[tuple[str, Messages, list[str]]]:
    """Each one's name, its messages, and the values of `arrays` to store it with."""
    for file in files:
        if file.suffix == ".npz":
            yield file.stem, from_arrays(dict(np.load(file))), ["lists", "numpy"]
        elif file.suffix != ".parquet":
            yield file.stem, list(map(json.loads, file.read_bytes().splitlines())), ["lists"]
    if parts := [file for file in files if file.suffix == ".parquet"]:
        table = pa.concat_tables(map(pq.read_table, parts))
        arrays = {name: np.stack(table[name].to_numpy()) for name in table.column_names}
        yield parts[0].resolve().parent.name, from_arrays(arrays), ["lists", "numpy"]


def history_bytes(messages: Messages, arrays: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shared.write_store(folder / "store", messages, arrays=arrays)
        with shared.open_store(folder) as store:
            for entry, message in zip(store.history(), messages, strict=True):
                assert entry.msg.timestamp == message["timestamp"]
                for op, given in zip(entry.msg.ops, message["ops"], strict=True):
                    value = given.get("value")
                    is_tensor = arrays == "numpy" and isinstance(value, np.ndarray)
                    assert isinstance(op.value, np.ndarray) == is_tensor
                    assert np.array_equal(op.value, value)
        files = [*folder.glob("store/history.*.vol"), *folder.glob("store/values.*.vol")]
        assert files, "the store has no volumes"
        return sum(file.stat().st_size for file in files)


def parquet_bytes(messages: Messages) -> int:
    rows = []
    for message in messages:
        row = {}
        for op in message["ops"]:
            if op["otype"].endswith(".set") and is_numeric(parts := np.ravel(op.get("value"))):
                row |= {f"{op['key']}.{op['path']}.{n}": part for n, part in enumerate(parts)}
        if row:
            rows.append({"time": message["timestamp"], **row})
    names = dict.fromkeys(name for row in rows for name in row)
    table, sizes = pa.table({name: [row.get(name) for row in rows] for name in names}), []
    for is_split in (False, True):
        file = pa.BufferOutputStream()
        encoding = {"use_dictionary": not is_split, "use_byte_stream_split": is_split}
        pq.write_table(table, file, compression="zstd", **encoding)
        data = file.getvalue()
        assert pq.read_table(pa.BufferReader(data)).equals(table)
        sizes.append(data.size)
    return min(sizes)


def main(files: list[Path]) -> None:
    for name, messages, forms in recordings(files):
        theirs = parquet_bytes(messages)
        for arrays in forms:
            ours, form = history_bytes(messages, arrays), arrays.replace("numpy", "tensors")
            print(name, form, ours, theirs, f"{ours / theirs:.3f}")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
