"""The commands `table`, `tracks` and `series`, and their output in the libraries that read it."""

import csv
import io
import json
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import insert, put

# Starting the command is slow, so a test that does not depend on the layout runs on only one.
once = pytest.mark.parametrize("recording", [True], indirect=True, ids=["checkpoint"])


@pytest.fixture
def run(recording, path):
    """Runs a command on the recording, beside its writer. Returns its output, or else its error."""

    def run(command, words="", fails=False):
        recording.settled()
        line = [sys.executable, "-m", "scenelog", command, path, *words.split()]
        done = subprocess.run(line, capture_output=True, timeout=120)
        assert (done.returncode > 0) == fails, done.stderr
        return done.stderr.decode() if fails else done.stdout

    return run


def rows(output):
    return list(csv.reader(io.StringIO(output.decode())))


def test_csv_has_a_column_for_each_number(recording, run):
    recording.write([(0, insert("arm"))])
    pose = {"position": [1, 2, 3], "q": np.array([[0.5, 1.5]]), "joints": {"hip": 1, "knee": 2}}
    pose["hand"] = {"right": [4, 5]}
    recording.put("n", [7])
    recording.write((10 + n, *(put("arm", *item) for item in pose.items())) for n in range(20))
    words = "-c n scene n -c p arm position -c q arm q -c j arm joints -c h arm hand"
    header, first, *rest = rows(run("table", f"{words} -c r arm hand right 1"))
    assert ",".join(header) == "time,n,p.x,p.y,p.z,q.0,q.1,j.hip,j.knee,h,r"
    assert first == ["0.0", "7"] + [""] * 9
    cells = ["7", "1", "2", "3", "0.5", "1.5", "1", "2", '{"right":[4,5]}', "5"]
    assert rest == [[f"{10 + n}.0", *cells] for n in range(20)]


@once
def test_no_two_columns_of_csv_have_one_name(recording, run):
    recording.put("q", [[1, 2]])
    recording.put("n", [7])
    assert "q.0" in run("table", "-c q scene q -c q.0 scene n", fails=True)


@once
def test_csv_guards_text_that_looks_like_a_formula(recording, run):
    texts = ["=1+1", "+1", "-x", "@a", 'a,"b"\nc', "放す"]
    recording.write((n, put("scene", "t", t), put("scene", "n", -1)) for n, t in enumerate(texts))
    header, *body = rows(run("table", "-c =t scene t -c n scene n"))
    assert header == ["time", "'=t", "n"]
    guarded = [f"'{text}" for text in texts[:4]] + texts[4:]
    assert [row[1:] for row in body] == [[text, "-1"] for text in guarded]


@once
def test_the_options_choose_the_rows_as_in_python(recording, run):
    recording.put("x", range(40))
    recording.put("y", range(16), start=5, step=25)
    for words, options in [
        ("--rate 30 --max-age 8", {"rate": 30, "max_age": 8}),
        ("--on y --from-time 100 --to-time 300", {"on": "y", "start_time": 100, "end_time": 300}),
        ("--from-time 900", {"start_time": 900}),
    ]:
        output = io.BytesIO(run("table", f"-c x scene x -c y scene y {words}"))
        expected = pd.DataFrame.from_arrow(recording.table("x y", **options))
        read = pd.read_csv(output, engine="pyarrow")
        pd.testing.assert_frame_equal(read, expected, check_dtype=False, check_exact=True)


READERS = {
    "pyarrow": pq.read_table,
    "polars": pl.read_parquet,
    "pandas": pd.read_parquet,
    "duckdb": lambda file: duckdb.read_parquet(str(file)),
}


def test_every_library_reads_the_parquet_file(recording, run, tmp_path):
    values = {
        "q": np.array([0.5, 1.5, 2.5], np.float32),
        "grid": np.ones((2, 2), np.uint8),
        "hand": {"at": [0.5, 1.5], "open": True},
        "image": b"\xff\xd8\xff\xd9",
        "text": "=放す",
    }
    recording.write(
        (10 * n, *(put("scene", *item) for item in values.items()), put("scene", "some", [0.5] * n))
        for n in range(20)
    )
    names, file = [*values, "some"], tmp_path / "table.parquet"
    words = " ".join(f"-c {name} scene {name}" for name in names)
    # Every second row is null, in the fixed-size lists too.
    file.write_bytes(run("table", f"{words} --rate 200 --max-age 1 --format parquet"))
    expected = pa.table(recording.table(" ".join(names), rate=200, max_age=1))
    assert expected["q"].null_count == 19
    for name, read in READERS.items():
        assert pa.table(read(file)).to_pydict() == expected.to_pydict(), name
    assert pq.read_schema(file).field("q").type.value_type == pa.float32()

    file.write_bytes(run("table", f"{words} --from-time 900 --format parquet"))
    assert pq.read_table(file).shape == (0, 1 + len(names))


@once
def test_a_wrong_call_says_what_is_wrong(recording, run):
    recording.put("joints", [1, 2])
    for words, text in [
        ("-c q scene joint", "the nearest is"),
        ("-c q scene joints -c q scene joints", "already has a column"),
        ("-c q scene joints --rate -1", "above 0"),
        ("-c q scene joints --rate 1 --on q", "cannot be used with"),
    ]:
        assert text in run("table", words, fails=True)


@once
def test_tracks_lists_properties_and_members(recording, run):
    recording.write([(0, insert("=arm"))])
    recording.put("hand", [{"right": [0.5] * 4}] * 20, node="=arm")
    assert rows(run("tracks")) == [
        ["node", "property", "keys", "type", "shape"],
        ["'=arm", "hand", "", "object", ""],
        ["'=arm", "hand", '["right"]', "float64", "[4]"],
    ]
    member = json.loads(run("tracks", "--json").splitlines()[-1])
    source = {"node": "=arm", "property": "hand", "keys": ["right"]}
    assert member == {**source, "type": "float64", "shape": [4]}


def test_series_takes_members(recording, run):
    recording.put("hand", [{"right": [n, n + 0.5]} for n in range(20)] + [{"left": 1}])
    header, *body = rows(run("series", "scene hand right"))
    assert header == ["position", "time", "value_0", "value_1"]
    assert body == [[str(n + 1), f"{10 * n}.0", str(n), f"{n}.5"] for n in range(20)]
    lines = run("series", "scene hand right 1 --json").splitlines()
    assert [json.loads(line)["value"] for line in lines] == [n + 0.5 for n in range(20)]
