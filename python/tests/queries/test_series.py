"""Getting data out: series, filtered history, clips and world matrices."""

import json
import math
import warnings
from datetime import datetime, timezone

import numpy as np
import pytest
from support import add, commit, count, insert, message, put, run_python

import scenelog
from scenelog import Operation


def series_of(*values):
    with scenelog.create_graph("me", arrays="numpy") as store:
        for value in values:
            commit(store, put("scene", "p", value))
        return store.series("scene", "p")


def at(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc)


def test_a_trajectory_follows_the_law_and_leaves_out_what_is_undone(store):
    def step(by):
        return Operation("hand", "vector3.add", "position", [by, 0, 0])

    store.append(message(1, insert("hand", position=[0, 1, 2])))
    store.append(message(2, step(0.5), lamport=10))
    store.append(message(3, step(100), lamport=11))
    store.append(message(1, step(1), step(1), session="late", lamport=5, timestamp=7.0))
    store.append(message(4, Operation("_meta", "meta.undo", "_meta", target_msg_id="peer:3")))

    series = store.series("hand", "position")
    assert len(series) == 3
    assert series.positions.tolist() == [1, 4, 2] and series.positions.dtype == np.int64
    assert series.times.tolist() == [1000, 7, 2000]
    assert series.values.tolist() == [[0, 1, 2], [2, 1, 2], [2.5, 1, 2]]
    assert series.columns == {}
    series.values[0] += 1
    assert store.series("hand", "position", 1, 2).values.tolist() == [[2.5, 1, 2]]


@pytest.mark.parametrize(
    ("values", "dtype", "shape"),
    [
        ([1, 2**60], "int64", (2,)),
        ([1, 2.5], "float64", (2,)),
        ([True, False], "bool", (2,)),
        ([[[1, 2]], [[3, 4.5]]], "float64", (2, 1, 2)),
        ([np.full((2, 3), 7, np.uint8)] * 4, "uint8", (4, 2, 3)),
        ([np.ones(3, np.float32), [1, 2, 3]], "float64", (2, 3)),
        ([], "float64", (0,)),
    ],
)
def test_values_of_one_numeric_shape_are_one_array(values, dtype, shape):
    stacked = series_of(*values).values
    assert (stacked.dtype, stacked.shape) == (dtype, shape)
    assert stacked.tolist() == [np.asarray(value).tolist() for value in values]


@pytest.mark.parametrize(
    "values",
    [
        [json.loads("[" * 70 + "]" * 70)],
        ["a", "b"],
        [[1], [1, 2]],
        [1, [1]],
        [1, True],
        [b"jpeg"],
        [{"a": "text"}],
    ],
)
def test_other_values_are_a_list(values):
    series = series_of(*values)
    assert (series.values, series.columns) == (values, {})


def test_a_dict_of_numbers_has_a_column_for_each_name():
    joints = [{"hip": 0.5}, {"knee": 1, "hip": 0.25}, {"hip": None}]
    series = series_of(*joints)
    assert series.values == joints
    assert list(series.columns) == ["hip", "knee"]
    np.testing.assert_array_equal(series.columns["hip"], [0.5, 0.25, math.nan])
    np.testing.assert_array_equal(series.columns["knee"], [math.nan, 1, math.nan])


def test_further_keys_lead_into_a_value(recording):
    right = np.arange(8000.0).reshape(20, 400) / 8
    grids = np.arange(120, dtype=np.int16).reshape(20, 2, 3)
    recording.put("hand", [{"right": row, "state": {"0": "open"}} for row in right.tolist()])
    recording.put("grid", grids)
    store = recording.settled()
    for path, expected in [
        (("hand", "right"), right),
        (["hand", "right", np.int64(399)], right[:, 399]),
        (("grid",), grids),
        (("grid", 1), grids[:, 1]),
    ]:
        values = store.series("scene", path).values
        assert (values.dtype, values.tolist()) == (expected.dtype, expected.tolist())
    assert store.series("scene", ("grid", 1, 2)).values.tolist() == grids[:, 1, 2].tolist()
    assert store.series("scene", ("hand", "state", "0"), 2, 4).values == ["open"] * 2


def test_samples_without_the_member_are_left_out(recording):
    recording.put("p", [{"a": [1.5]}] * 16 + [{"b": 1}, 3, {"a": []}] + [{"a": [2.5, 0]}] * 16)
    store = recording.settled()
    series = store.series("scene", ("p", "a", 0))
    assert series.values.tolist() == [1.5] * 16 + [2.5] * 16
    assert series.positions.tolist() == [*range(1, 17), *range(20, 36)]
    assert series.times.tolist() == (10 * (series.positions - 1)).tolist()
    assert len(store.series("scene", ("p", "absent"))) == 0
    for path in [(), (0,), ("p", 0.5), ("p", None)]:
        with pytest.raises(TypeError):
            store.series("scene", path)


def test_without_numpy_all_are_lists(path):
    with scenelog.create_graph("me", path=path) as store:
        store.append(message(1, put("scene", "p", [1, 2]), put("scene", "j", {"a": 0.5})))
    script = """
import sys
sys.modules["numpy"] = None
import scenelog
store = scenelog.create_graph(path=sys.argv[1], read_only=True)
print(store.series("scene", "p"), store.series("scene", "j").columns)
"""
    expected = "Series(positions=[1], times=[1000.0], values=[[1, 2]]) {'a': [0.5]}\n"
    assert run_python("-c", script, path).stdout == expected


def test_the_ends_are_positions_times_or_marks(store):
    for second in range(1, 7):
        store.edit(add())
        store.commit(timestamp=1000 * second)
        if second in (2, 4):
            store.mark(f"at {second}", timestamp=1000 * second)

    def counts(*ends):
        return store.series("scene", "count", *ends).values.tolist()

    assert counts(1, 4) == [2, 3]
    assert counts(at(2), at(5)) == [2, 3, 4, 5]
    assert counts("at 2", "at 4") == counts(*store.marks()) == [3, 4]
    assert counts(np.int64(7)) == [6]
    assert counts(8) == []
    with pytest.raises(scenelog.OutOfRangeError, match="past the end"):
        counts(2000)
    with pytest.raises(scenelog.MalformedError, match="at 3"):
        counts("at 3")
    with pytest.raises(TypeError, match="start_time"):
        counts(2000.0)


def test_times_count_deferred_commits_and_may_lie_before_a_prune(path, tmp_path):
    with scenelog.create_graph("me", path=path) as store:
        for second in range(100):
            store.edit(add())
            store.commit(timestamp=1000 * second, wait=False)
        assert store.clip(tmp_path / "a", at(10), at(90)).entries == 81
        store.prune(scenelog.Retention(entries=50, fold_unacknowledged=True))
        assert len(store.series("scene", "count", at(10))) == 50
        with pytest.raises(scenelog.PrunedError):
            store.clip(tmp_path / "b", at(10))
        with pytest.warns(scenelog.ScenelogWarning, match="only a scene"):
            store.clip(tmp_path / "b", at(500))


def test_history_is_filtered_by_node_and_path(store):
    commit(store, insert("arm", x=1), insert("leg"))
    commit(store, put("arm", "y", 1), put("leg", "x", 1))
    commit(store, put("leg", "y", 1))

    def positions(*ends, **filters):
        return [entry.position for entry in store.history(*ends, **filters)]

    assert positions(node="arm") == positions(path="x") == [1, 2]
    assert positions(node="arm", path="x") == [1]
    assert positions(2, node=["arm", "leg"], path={"y", "z"}) == [3]
    assert positions(node=[]) == []


def test_a_clip_starts_and_ends_in_the_source_s_scenes(store, tmp_path):
    for _ in range(6):
        commit(store)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert store.clip(tmp_path / "a", 2, 5) == scenelog.Clipped(entries=3, lead_in=0)
    with scenelog.create_graph(path=tmp_path / "a") as clip:
        assert clip.graph_at(0) == store.graph_at(2)
        assert [count(frame.graph) for frame in clip.playback()] == [3, 4, 5]

    store.undo()
    with pytest.warns(scenelog.ScenelogWarning, match="behind the start"):
        assert store.clip(tmp_path / "b", 6) == scenelog.Clipped(entries=2, lead_in=1)
    with scenelog.create_graph(path=tmp_path / "b") as clip:
        assert (count(clip.graph_at(1)), clip.graph) == (6, store.graph)
    with pytest.raises(scenelog.StoreExistsError):
        store.clip(tmp_path / "b")


def test_a_world_matrix_follows_the_graph_and_changes_to_its_nodes(store):
    arm = insert("arm", position=[1, 0, 0], rotation=[0, 0, math.pi / 2], scale=2)
    commit(store, arm, insert("hand", "arm", position=np.array([1.0, 0, 0])))
    graph = store.graph
    expected = [[0, -2, 0, 1], [2, 0, 0, 2], [0, 0, 2, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(graph.world_matrix("hand"), expected, atol=1e-15)
    assert graph.copy().world_matrix("hand") == graph.world_matrix("hand")

    graph.get_node("arm").properties["position"] = [1, 0, 5]
    assert graph.world_matrix("hand")[2][3] == 5
    graph.get_node("arm").children.clear()
    assert [row[3] for row in graph.world_matrix("hand")] == [1, 0, 0, 1]
    with pytest.raises(KeyError):
        graph.world_matrix("foot")
