"""The types of a table's columns, in Arrow, in numpy and in the libraries that read them."""

import json
import math

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import commit, insert, put

from scenelog import Track

JPEG = b"\xff\xd8\xff\xe0" + bytes(range(256)) + b"\xff\xd9"
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]


def with_a_null(recording, values):
    """A table whose column `x` has a null, and then `values`."""
    recording.put("first", [0])
    recording.put("x", values, start=10)
    return recording.table("first x")


def arrow_column(table):
    read = pa.table(table)
    read.validate(full=True)
    assert read.schema.field("time").type == pa.float64()
    return read["x"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_keeps_its_dtype_and_shape(recording, dtype):
    values = (np.arange(120) % 7).astype(dtype).reshape(20, 2, 3)
    table = with_a_null(recording, values)
    column = arrow_column(table)
    assert column.type == pa.list_(pa.list_(pa.from_numpy_dtype(dtype), 3), 2)
    assert column.to_pylist() == [None, *values.tolist()]
    assert table["x"].dtype.kind == "f" and np.isnan(table["x"][0]).all()
    np.testing.assert_array_equal(table["x"][1:], values)
    np.testing.assert_array_equal(recording.table("x")["x"], values, strict=True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2**62 + 1], pa.int64()),
        ([1, 2.5], pa.float64()),
        ([True, False], pa.bool_()),
        (["grasp", "", "放す"], pa.string()),
        ([JPEG, JPEG * 200], pa.binary()),
        ([0.5, None], pa.float64()),
        ([[0, 0, 0], [0.5, 1, 2]], pa.list_(pa.float64(), 3)),
        ([[[1, 2]], [[3, 4]]], pa.list_(pa.list_(pa.int64(), 2), 1)),
        ([[0.5], [], [1.5, 2.5]], pa.list_(pa.float64())),
        ([[[1, 2]], [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.int64(), 2))),
        ([["a", "b"]], pa.list_(pa.string(), 2)),
        (
            [{"at": [0.5, 1.5], "hand": {"open": True}, "name": "left"}],
            pa.struct(
                {
                    "at": pa.list_(pa.float64(), 2),
                    "hand": pa.struct({"open": pa.bool_()}),
                    "name": pa.string(),
                }
            ),
        ),
    ],
)
def test_values_get_the_arrow_type_that_fits_them_all(recording, values, expected):
    # Each is written 16 times in a row, so that a checkpoint can make columns of it.
    values = [value for value in values for _ in range(16)]
    column = arrow_column(with_a_null(recording, values))
    assert (column.type, column.to_pylist()) == (expected, [None, *values])


def test_a_member_that_a_dict_lacks_is_null(recording):
    recording.put("x", [{"hip": 0.5, "q": [1, 2]}] * 16 + [{"knee": 1}] * 16)
    hip, knee = {"hip": 0.5, "q": [1, 2], "knee": None}, {"hip": None, "q": None, "knee": 1}
    assert arrow_column(recording.table("x")).to_pylist() == [hip] * 16 + [knee] * 16
    member = recording.table({"x": ("scene", "x", "q", 1), "whole": ("scene", "x")})
    assert arrow_column(member).to_pylist() == [2] * 16 + [None] * 16


@pytest.mark.parametrize("other", ["text", True, [1, 2], {"a": 1}])
def test_values_with_no_type_in_common_are_json(recording, other):
    values = [1.5] * 16 + [other] * 16
    table = with_a_null(recording, values)
    first, *texts = arrow_column(table).to_pylist()
    assert (first, [json.loads(text) for text in texts]) == (None, values)
    assert table["x"].tolist() == [None, *values]


def test_floats_keep_their_bits_and_nan_is_not_null(recording):
    values = np.array([-0.0, math.nan, math.inf, 5e-324] * 5)
    recording.put("x", values.tolist())
    table = recording.table("x")
    column = arrow_column(table)
    assert column.null_count == 0
    assert column.to_numpy().tobytes() == table["x"].tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("value", "null"),
    [(3, math.nan), (True, math.nan), ([1, 2], [math.nan] * 2), ("a", None), ({"a": 1}, None)],
)
def test_in_numpy_a_null_is_nan_or_none(recording, value, null):
    table = with_a_null(recording, [value] * 20)
    np.testing.assert_array_equal(table["x"], np.array([null] + [value] * 20), strict=True)
    np.testing.assert_array_equal(table["time"], 10.0 * np.arange(21), strict=True)


def test_every_library_reads_the_same_table(recording):
    recording.put("n", [0])
    recording.put("q", np.arange(60, dtype=np.float32).reshape(20, 3), start=10)
    recording.put("hand", [{"grip": n / 2} for n in range(20)], start=10)
    recording.put("image", [JPEG], start=10)
    table = recording.table("n q hand image")
    expected = {
        "time": list(range(0, 210, 10)),
        "n": [0] * 21,
        "q": [None, *np.arange(60).reshape(20, 3).tolist()],
        "hand": [None, *({"grip": n / 2} for n in range(20))],
        "image": [None] + [JPEG] * 20,
    }
    assert pa.table(table).to_pydict() == expected
    assert pl.DataFrame(table).to_dict(as_series=False) == expected
    assert pl.DataFrame(table).schema["q"] == pl.Array(pl.Float32, 3)
    assert pa.table(pd.DataFrame.from_arrow(table)).to_pydict() == expected
    with duckdb.connect() as database:
        database.register("run", table)
        assert pa.table(database.sql("from run")).to_pydict() == expected
        assert database.sql("select sum(q[1]), max(hand.grip) from run").fetchall() == [(570, 9.5)]


@pytest.mark.parametrize("frame", [JPEG * 4000, np.ones((1000, 1000), np.uint8)], ids=type)
def test_frames_come_in_batches_of_bounded_size(recording, frame):
    recording.put("x", [frame] * 2, step=1000)
    reader = pa.RecordBatchReader.from_stream(recording.table("x", rate=100))
    rows, sizes = zip(*((batch.num_rows, batch.nbytes) for batch in reader), strict=True)
    assert sum(rows) == 101 and sum(sizes) > 100_000_000
    assert max(sizes) < 40_000_000


def test_tracks_have_a_type_and_a_shape_and_can_be_columns(store):
    assert store.tracks() == []
    hand = {"right": [0.5] * 400, "state": {"open": True}}
    properties = {"q": np.zeros((100, 100), np.float32), "n": 1, "frame": JPEG, "hand": hand}
    commit(store, insert("robot", **properties), put("scene", "ragged", [["a"], ["b", "c"]]))
    commit(store, put("scene", "mixed", [1, "a"]), put("scene", "none", None))
    assert set(store.tracks()) == {
        Track("robot", "q", (), "float32", (100, 100)),
        Track("robot", "n", (), "int64", ()),
        Track("robot", "frame", (), "bytes", ()),
        Track("robot", "hand", (), "object", ()),
        Track("robot", "hand", ("right",), "float64", (400,)),
        Track("robot", "hand", ("state",), "object", ()),
        Track("robot", "hand", ("state", "open"), "bool", ()),
        Track("scene", "ragged", (), "string", (2, None)),
        Track("scene", "mixed", (), "mixed", (2,)),
        Track("scene", "none", (), "null", ()),
    }
    table = store.table({".".join([it.path, *it.keys]): it for it in store.tracks()})
    last = pa.table(table).to_pylist()[-1]
    assert (last["hand"], last["hand.right"], last["none"]) == (hand, hand["right"], None)
