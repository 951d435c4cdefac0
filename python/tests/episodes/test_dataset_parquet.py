"""Which episodes a dataset takes, and the dataset as Parquet."""

import base64
import shutil

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support.episodes import (
    COLUMNS,
    EPOCH,
    WITH_CAMERA,
    decoded,
    encoded,
    picture,
    read_table,
    record,
    write_store,
)

import scenelog
from scenelog import create_graph, export_dataset


def numbers(out):
    """Each episode's number, as `record` was given it."""
    return [row["q"][0] for row in read_table(out).to_pylist() if row["frame_index"] == 0]


def test_stores_that_share_a_session_id_become_one_table(tmp_path, out):
    paths = [write_store(tmp_path / str(n), ticks=10 + n) for n in range(12)]
    shown = []
    report = export_dataset(paths, out, COLUMNS, rate=20, progress=lambda *own: shown.append(own))
    lengths = [10 + n for n in range(12) for _ in range(2)]
    assert (report.episodes, report.rows, report.left_out) == (24, sum(lengths), [])
    assert shown[-1] == (report.rows, report.rows) and shown == sorted(shown)
    assert report.stalest == {"q": scenelog.Gap(50, str(paths[0]), 0)}
    table = read_table(out)
    own_columns = ["episode_index", "episode_id", "frame_index", "time"]
    assert table.column_names == [*own_columns, "q", "task"]
    assert table.schema.field("q").type == pa.list_(pa.float32(), 2)
    expected = [
        (
            index,
            tick,
            EPOCH + 60_000 * (index % 2) + 50 * tick,
            [index % 2, tick],
            f"task {index % 2}",
        )
        for index, length in enumerate(lengths)
        for tick in range(length)
    ]
    assert pl.read_parquet(out).drop("episode_id").rows() == expected


def test_duckdb_reads_the_exports_of_several_machines_as_one_table(tmp_path, out):
    for machine, labels in ("a", {"success": True}), ("b", {"operator": "b"}):
        store = write_store(tmp_path / machine, 3, **labels)
        export_dataset(store, out.with_name(machine), COLUMNS, rate=20)
    query = f"""
        SELECT task, count(DISTINCT episode_id), count(*), count(success), max(q[1])
        FROM read_parquet('{out.parent}/*/*.parquet', union_by_name = true) GROUP BY ALL ORDER BY 1
    """
    assert duckdb.sql(query).fetchall() == [("task 0", 4, 80, 40, 2), ("task 1", 2, 40, 20, 1)]


def test_it_takes_the_complete_episodes_unless_told_otherwise(path, out):
    with create_graph(path=path) as store:
        for number in range(4):
            record(store, number, success=number % 2 == 0, level=number // 2)
        store.episodes()[0].discard()
        with pytest.raises(RuntimeError), store.episode(success=True):
            store.log("arm", {"q": np.array([4, 0], np.float32)})
            raise RuntimeError
        store.episode()
        for at, (options, expected) in enumerate(
            [
                ({}, [1, 2, 3]),
                ({"where": {"success": False}}, [1, 3]),
                ({"where": {"success": False, "level": 1.0}}, [3]),
                ({"states": ["discarded", "interrupted"]}, [0, 4]),
            ]
        ):
            export_dataset(path, out / str(at), COLUMNS, rate=20, **options)
            assert numbers(out / str(at)) == expected
    with pytest.raises(scenelog.MalformedError, match="none of the stores' 6"):
        export_dataset(path, out / "none", COLUMNS, rate=20, where={"sucess": True})


def test_an_episode_that_two_replicas_have_is_taken_once(tmp_path, path, out):
    twin = shutil.copytree(write_store(path), tmp_path / "twin")
    with create_graph(path=twin) as store:
        record(store, 2)
    with pytest.warns(scenelog.ScenelogWarning, match="twin.*episode [01].*already"):
        export_dataset([path, twin], out, COLUMNS, rate=20)
    assert numbers(out) == [0, 1, 2]


def test_an_episode_that_any_replica_has_judged_unfit_is_left_out(tmp_path, path, out):
    twin = shutil.copytree(write_store(path, 3, success=True), tmp_path / "twin")
    with create_graph(path=twin) as store:
        store.episodes()[0].discard()
        store.episodes()[1].set(success=False)
    with pytest.warns(scenelog.ScenelogWarning):
        report = export_dataset([path, twin], out, COLUMNS, rate=20, where={"success": True})
    assert numbers(out) == [2]
    assert ["otherwise" in own.reason for own in report.left_out] == [True, True, False]


def test_images_are_their_encoded_bytes_and_arrays_lose_nothing(path, out):
    jpeg, random = encoded(picture(1)), np.random.default_rng(0)
    files = {
        "jpeg": jpeg,
        "imencode": np.frombuffer(jpeg, np.uint8),
        "url": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode(),
    }
    arrays = {
        "rgba": random.integers(0, 256, (30, 40, 4), np.uint8),
        "grey": random.integers(0, 256, (30, 40), np.uint8),
        "millimetres": random.integers(0, 65536, (30, 40), np.uint16),
        "metres": np.where(np.eye(30, 40), np.inf, random.random((30, 40))).astype(np.float32),
    }
    first = random.integers(0, 256, (3, 30, 40), np.uint8)
    with create_graph(path=path) as store, store.episode():
        store.log("head", {**files, **arrays, "first": first, "other": b"no image"})
    columns = {name: ("head", name) for name in [*files, *arrays, "first", "other"]}
    export_dataset(path, out, columns, rate=20)
    (row,) = read_table(out).to_pylist()
    assert [row[name] for name in [*files, "other"]] == [jpeg] * 3 + [b"no image"]
    for name, array in {**arrays, "first": first.transpose(1, 2, 0)}.items():
        np.testing.assert_array_equal(decoded(row[name]), array, strict=True)


def test_every_file_has_one_schema(path, out):
    with create_graph(path=path) as store:
        frame = lambda tick: encoded(picture(tick)) + bytes(300_000)  # noqa: E731
        record(store, 0, q=lambda tick: [0, tick], frame=frame, Q="a label", time=1)
        record(store, 1, q=lambda tick: [0.5, tick], frame=frame, time="noon")
    export_dataset(path, out, WITH_CAMERA, rate=20)
    assert len(list(out.iterdir())) == 2
    frame = pl.read_parquet(out).filter(frame_index=1)
    assert frame.select("q", "episode_Q", "episode_time").rows() == [
        ([0, 1], "a label", "1"),
        ([0.5, 1], None, '"noon"'),
    ]


def test_a_list_of_points_may_have_any_length(path, out):
    write_store(path, 1, q=lambda tick: np.ones((tick + 1, 3), np.float32))
    export_dataset(path, out, COLUMNS, rate=20)
    assert list(map(len, read_table(out)["q"].to_pylist())) == list(range(1, 21))
