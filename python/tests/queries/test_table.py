"""Which rows a table has, which sample each cell holds, and what is refused."""

import math
from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import add, commit, insert, put, remove

import scenelog
from scenelog import MalformedError, Retention

T0 = 1_760_000_000_000
X = {"x": ("scene", "x")}


def cells(table):
    read = pa.table(table)
    read.validate(full=True)
    return read.to_pydict()


def jittered(random, period, count):
    """A sensor that starts late, and drops some samples. Whole times make ties and exact ages."""
    times = random.integers(200) + period * np.arange(count) + random.integers(period, size=count)
    times = T0 + times[random.random(count) > 0.1].astype(float)
    return pd.DataFrame({"time": times, "value": random.normal(size=len(times))})


def assert_as_of(table, streams, times, max_age):
    expected = pd.DataFrame({"time": times})
    for name, stream in streams.items():
        stream = stream.rename(columns={"value": name})
        expected = pd.merge_asof(expected, stream, on="time", tolerance=max_age)
    pd.testing.assert_frame_equal(pa.table(table).to_pandas(), expected, check_exact=True)
    np.testing.assert_array_equal(table[name], expected[name])


def test_streams_at_mixed_rates_align_as_in_pandas(recording):
    random = np.random.default_rng(1)
    periods = {"arm": 4, "hand": 11, "camera": 33, "rare": 400}
    streams = {name: jittered(random, period, 2000 // period) for name, period in periods.items()}
    # Each stream is delayed by its own amount, so arrival is not in the order of time.
    arrivals = [
        (time + 3 * periods[name], time, name, value)
        for name, stream in streams.items()
        for time, value in stream.to_numpy().tolist()
    ]
    recording.write((time, put("scene", name, value)) for _, time, name, value in sorted(arrivals))

    every = np.unique(np.concatenate([stream.time for stream in streams.values()]))
    for start, end in [(T0, T0 + 5000), (T0 + 700, T0 + 1500)]:
        within = every[(start <= every) & (every <= end)]
        ticks = within[0] + np.arange((within[-1] - within[0]) * 30 // 1000 + 1) * 1000 / 30
        frames = np.intersect1d(streams["camera"].time, within)
        for rows, times in [({}, within), ({"rate": 30}, ticks), ({"on": "camera"}, frames)]:
            for max_age in (None, 20):
                options = {"start_time": start, "end_time": end, "max_age": max_age, **rows}
                assert_as_of(recording.table(" ".join(periods), **options), streams, times, max_age)


def test_a_table_of_many_batches_aligns_as_in_pandas(path):
    random = np.random.default_rng(7)
    times = jittered(random, 4, 28_000).time.to_numpy()
    values = random.normal(size=(len(times), 5))
    is_written = random.random(values.shape) < [1, 1, 0.99, 0.97, 0.05]
    streams = {
        name: pd.DataFrame({"time": times[own], "value": column[own]})
        for name, column, own in zip("abcde", values.T, is_written.T, strict=True)
    }

    def messages():
        rows = zip(times.tolist(), values.tolist(), is_written.tolist(), strict=True)
        for n, (time, row, written) in enumerate(rows, 1):
            ops = [
                {"otype": "number.set", "key": "scene", "path": name, "value": value}
                for name, value, own in zip(streams, row, written, strict=True)
                if own
            ]
            head = {"id": f"r:{n}", "sessionId": "r", "clock": {"r": n}, "lamportTime": n}
            yield {**head, "timestamp": time, "ops": ops}

    with scenelog.create_graph("me", path=path) as store:
        store.append_stream(messages())
        for _ in range(2):
            table = store.table({name: ("scene", name) for name in streams}, rate=1000, max_age=6)
            assert_as_of(table, streams, np.arange(times[0], times[-1] + 1), 6)
            store.checkpoint()
        assert pa.table(table)["time"].num_chunks > 1


def test_the_later_entry_wins_a_tie(recording):
    for n in range(20):
        recording.put("x", [n], start=10 * n)
        recording.put("x", [100 + n], start=10 * n, session="other")
    expected = {"time": list(range(0, 200, 10)), "x": list(range(100, 120))}
    assert cells(recording.table("x")) == cells(recording.table("x", rate=100)) == expected


def test_a_table_keeps_what_the_store_held_at_the_call(recording):
    recording.put("x", range(20))
    table = recording.table("x")
    recording.put("x", ["text"] * 20, start=200)
    recording.store.prune(Retention(entries=1, fold_unacknowledged=True))
    assert table["x"].tolist() == cells(table)["x"] == list(range(20))


@pytest.mark.parametrize("per_millisecond", [1e-3, 1e3, 1e6], ids=["s", "us", "ns"])
def test_time_and_age_are_milliseconds_whatever_the_stamps_count(recording, per_millisecond):
    # Steps of whole seconds are exact as floats in every unit.
    start, step = T0 * per_millisecond, 1000 * per_millisecond
    recording.put("x", range(20), start, step)
    assert cells(recording.table("x", rate=2, max_age=100)) == {
        "time": [T0 + 500 * n for n in range(39)],
        "x": [None if n % 2 else n // 2 for n in range(39)],
    }
    date = datetime.fromtimestamp(T0 / 1000 + 4, timezone.utc)
    assert cells(recording.table("x", date, end_time=start + 6 * step))["x"] == [4, 5, 6]


@pytest.mark.parametrize("per_millisecond", [1e-3, 1, 1e6], ids=["s", "ms", "ns"])
def test_a_stream_at_the_table_s_own_rate_gives_each_sample_once(recording, per_millisecond):
    recording.write(((T0 + 10 * n) * per_millisecond, put("scene", "x", n)) for n in range(100))
    assert recording.table("x", rate=100)["x"].tolist() == list(range(100))


def test_one_sample_gives_one_row_at_any_rate(recording):
    recording.put("x", [1], T0)
    assert recording.table("x", rate=1e9)["time"].tolist() == [T0]


def test_a_simulation_that_resets_gives_one_run_after_another(recording):
    recording.write([(0, put("scene", "gravity", 9.8))])
    for run, count in enumerate([30, 25, 20]):
        recording.mark(f"start {run}", timestamp=0)
        recording.put("x", range(100 * run, 100 * run + count), step=100)
        recording.mark(f"end {run}", timestamp=100 * (count - 1))

    def runs(*numbers):
        steps = [(run, step) for run in numbers for step in range(30 - 5 * run)]
        times, values = [100 * n for _, n in steps], [100 * run + n for run, n in steps]
        return {"time": times, "x": values, "gravity": [9.8] * len(steps)}

    for rows in ({}, {"rate": 10}, {"on": "x"}):
        assert cells(recording.table("x gravity", **rows)) == runs(0, 1, 2)
        assert cells(recording.table("x gravity", "start 1", **rows)) == runs(1, 2)
        assert cells(recording.table("x gravity", "start 1", "end 1", **rows)) == runs(1)
        assert cells(recording.table("x gravity", end="end 0", **rows)) == runs(0)
    assert cells(recording.table("x", start_time=500, end_time=600))["x"] == [205, 206]
    assert cells(recording.table("x", start_time=2800))["x"] == [28, 29]


def test_a_clock_that_is_set_back_loses_no_rows(recording):
    recording.put("x", range(50), start=T0, step=100)
    recording.put("x", [n + 0.5 for n in range(50, 100)], start=T0 + 3000, step=100)
    for ends in ({}, {"start_time": T0}):
        series = recording.settled().series("scene", "x", **ends)
        read = cells(recording.table("x", rate=10, **ends))
        assert (read["time"], read["x"]) == (series.times.tolist(), series.values.tolist())
        assert (read["x"][0], read["x"][-1]) == (0, 99.5)


def test_a_writer_that_never_resets_has_each_row_once(recording):
    for run in range(3):
        recording.put("x", range(20), step=100)
        recording.write([(50 + run, put("scene", "note", run))], "operator")
    read = cells(recording.table("x note"))
    assert [time for time in read["time"] if time % 100] == [50, 51, 52]
    assert cells(recording.table("note")) == {"time": [50, 51, 52], "note": [0, 1, 2]}


def test_a_first_episode_that_ends_late_is_no_set_up(recording):
    recording.put("x", range(50), start=5000, step=100)
    recording.put("x", range(50, 60), step=100)
    assert cells(recording.table("x"))["x"] == list(range(60))


def test_a_writer_that_never_resets_stays_in_its_episode(recording):
    for run in range(3):
        recording.mark(f"start {run}", timestamp=0)
        recording.write([(0, put("scene", "goal", run))], "planner")
        for step in range(3):
            recording.put("x", [step], start=1000 * step)
            if run == 0:
                recording.put("seen", [step], start=1000 * step, session="camera")
    read = cells(recording.table("x goal seen", on="x"))
    assert (read["goal"], read["seen"]) == ([0] * 3 + [1] * 3 + [2] * 3, [0, 1] + [2] * 7)
    last = cells(recording.table("x goal seen", "start 2", on="x", max_age=10))
    assert (last["goal"], last["seen"]) == ([2, None, None], [None] * 3)


@pytest.mark.parametrize("written, then", [(0, 5050), (5000, 0)], ids=["long_ago", "earlier_run"])
def test_a_prune_makes_no_old_value_fresh(recording, written, then):
    recording.put("x", range(written // 1000 + 1), step=1000)
    recording.put("old", [7], start=written)
    recording.put("x", range(5 - written // 1000), start=1000, step=1000)
    recording.put("x", range(3), start=then, step=1000)
    recording.store.prune(Retention(entries=3, fold_unacknowledged=True))
    assert cells(recording.table("x old"))["old"] == [7] * 3
    assert cells(recording.table("x old", max_age=100))["old"] == [None] * 3


@pytest.mark.parametrize("op", [put("scene", "y", 1), add()], ids=["set", "edit"])
def test_a_clip_of_a_pruned_store_makes_no_old_value_fresh(recording, tmp_path, op):
    recording.put("old", [7], start=T0)
    recording.store.prune(Retention(entries=0, fold_unacknowledged=True))
    recording.write([(T0 + 900, op), (T0 + 1000, put("scene", "x", 1))])
    recording.settled().clip(tmp_path / "clip", 2)
    columns = {**X, "old": ("scene", "old")}
    with scenelog.create_graph("me", path=tmp_path / "clip") as clip:
        assert cells(clip.table(columns))["old"] == [7]
        assert cells(clip.table(columns, max_age=500))["old"] == [None]


def test_a_cell_never_holds_a_later_run_s_value(recording):
    recording.put("x", range(20), step=100)
    recording.mark("end", timestamp=1900)
    recording.write((100 * n, put("scene", "x", -n), put("scene", "y", n)) for n in range(20))
    first = cells(recording.table("x y", end="end"))
    assert (first["x"], first["y"]) == (list(range(20)), [None] * 20)


def test_a_mark_that_the_robot_never_saw_ends_the_same_run_as_in_a_series(recording):
    recording.put("x", range(20), step=100)
    recording.store.mark("end", timestamp=1900)
    recording.put("x", range(100, 120), step=100)
    series = recording.settled().series("scene", "x", end="end")
    assert recording.table("x", end="end")["x"].tolist() == series.values.tolist() == [*range(20)]


def test_two_robots_reset_independently(recording):
    # They take turns. One resets after 30 steps, and the other after 20 and 40.
    for step in range(0, 60, 5):
        for name, length in [("a", 30), ("b", 20)]:
            recording.put(name, range(step, step + 5), 100 * (step % length), 100, session=name)
    assert cells(recording.table("a"))["a"] == list(range(60))
    assert cells(recording.table("b"))["b"] == list(range(60))


def test_another_robot_s_later_resets_hide_nothing(recording):
    for name in "aabbb":
        recording.put(name, range(20), step=100, session=name)
    recording.put("steady", range(20), step=100, session="steady")
    for name, runs in [("a", 2), ("b", 3), ("steady", 1)]:
        assert cells(recording.table(name, rate=10))[name] == list(range(20)) * runs
        assert cells(recording.table(name, rate=10, start_time=0))[name] == list(range(20))


@pytest.mark.parametrize("session", ["robot", "editor"])
@pytest.mark.parametrize("start", [0, T0 - 3_600_000], ids=["from_zero", "an_hour_behind"])
def test_a_node_made_by_the_wall_clock_moves_by_a_sensor_s(recording, session, start):
    recording.write([(T0, insert("arm", q=-1, color="red"))], session)
    recording.put("q", range(20), start, 100, node="arm")
    columns = {"q": ("arm", "q"), "color": ("arm", "color")}
    times = [start + 100 * n for n in range(20)]
    for rows in ({}, {"rate": 10}, {"on": "q"}):
        expected = {"time": times, "q": list(range(20)), "color": ["red"] * 20}
        assert cells(recording.table(columns, **rows)) == expected


@pytest.mark.parametrize("prunes", [False, True])
def test_a_cell_holds_a_value_from_before_the_start(recording, prunes):
    recording.write([(0, insert("arm", gain=1)), (50, put("arm", "gain", 2))])
    recording.write((100 + 10 * n, add()) for n in range(40))
    if prunes:
        recording.store.prune(Retention(entries=20, fold_unacknowledged=True))
    columns = {"gain": ("arm", "gain"), "count": ("scene", "count")}
    for ends in ({"start": 22}, {"start_time": 300}):
        read = cells(recording.table(columns, **ends))
        assert (read["gain"], read["count"]) == ([2] * 20, list(range(21, 41)))
        assert cells(recording.table(columns, max_age=260, **ends))["gain"] == [2] * 2 + [None] * 18


def test_a_removed_node_is_null(recording):
    recording.write([(0, insert("arm")), (0, insert("hand", "arm"))])
    recording.write((10 * n, put("arm", "q", n), put("hand", "q", n)) for n in range(20))
    recording.write([(205, remove("hand"))])
    recording.put("q", range(20, 23), 200, node="arm")
    columns = {"arm": ("arm", "q"), "hand": ("hand", "q")}
    assert cells(recording.table(columns, rate=100))["hand"] == [*range(20), 19, None, None]
    assert cells(recording.table(columns, start_time=210))["hand"] == [None, None]


@pytest.mark.parametrize("rows", [{}, {"rate": 30}, {"on": "x"}])
def test_an_empty_range_has_no_rows_and_keeps_its_types(recording, rows):
    recording.put("x", [np.ones(3, np.float32)] * 20)
    schema = pa.table(recording.table("x")).schema
    for ends in ({"start": 20}, {"end": 0}, {"start_time": 900}, {"start_time": 1, "end_time": 9}):
        table = recording.table("x", **ends, **rows)
        assert pa.table(table) == schema.empty_table()
        assert (table["time"].shape, table["x"].shape) == ((0,), (0, 3))


@pytest.mark.parametrize(
    ("column", "nearest"),
    [
        (("robto", "joints"), "robot.*joints"),
        (("robot", "joint"), "robot.*joints"),
        (("robot", "hands", "rihgt"), "robot.*hands.*right"),
    ],
)
def test_a_column_that_nothing_wrote_names_the_nearest(recording, column, nearest):
    recording.write([(0, insert("robot", joints=[0, 0]), insert("lamp", color="red"))])
    recording.put("hands", [{"left": 0.5, "right": 1.5}] * 20, node="robot")
    with pytest.raises(MalformedError, match=f"mine.*nearest is.*{nearest}"):
        recording.table({"mine": column})


@pytest.mark.parametrize(
    ("columns", "options", "error", "text"),
    [
        (X, {"rate": 30, "on": "x"}, MalformedError, "not both"),
        *[(X, {"rate": rate}, MalformedError, "rate") for rate in (0, -1, math.nan, math.inf)],
        (X, {"rate": 1e10}, MalformedError, "billion rows"),
        (X, {"rate": "30"}, TypeError, "rate"),
        (X, {"on": "y"}, MalformedError, r'\["x"\]'),
        (X, {"on": "time"}, MalformedError, r'\["x"\]'),
        *[(X, {"max_age": age}, MalformedError, "max_age") for age in (-1, math.nan)],
        (X, {"start": "absent"}, MalformedError, "absent"),
        (X, {"end": 3}, scenelog.OutOfRangeError, "past the end"),
        ({"time": ("scene", "x")}, {}, MalformedError, "already has a column"),
        ({}, {}, MalformedError, "at least one"),
        ([("scene", "x")], {}, TypeError, "dict of columns"),
        ({"x": "scene"}, {}, TypeError, "node, property"),
        ({"x": ("scene",)}, {}, TypeError, "node, property"),
        ({"x": ("scene", "x", 0.5)}, {}, TypeError, "float"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(store, columns, options, error, text):
    for time in (0, 1000):
        store.edit(put("scene", "x", 1))
        store.commit(timestamp=time)
    with pytest.raises(error, match=text):
        store.table(columns, **options)


def test_any_text_names_a_column(store):
    commit(store, put("scene", "x", 1))
    names = ["関節 é🦾", "", "a.b", "Time", 'a "b",\n']
    table = store.table(dict.fromkeys(names, X["x"]))
    assert table.column_names == pa.table(table).column_names == ["time", *names]
    assert [table[name].tolist() for name in names] == [[1]] * len(names)
    with pytest.raises(KeyError, match="関節"):
        table["x"]


@pytest.mark.parametrize(("name", "value"), [("a\0b", 1), ("x", {"a\0b": 1})])
def test_a_name_that_arrow_cannot_carry_is_an_error(store, name, value):
    commit(store, put("scene", "x", value))
    with pytest.raises(ValueError, match="(?i)nul"):
        pa.table(store.table({name: ("scene", "x")}))


def test_a_closed_store_gives_no_table_and_is_not_kept_locked(path):
    with scenelog.create_graph("me", path=path) as store:
        commit(store, put("scene", "x", 1))
        table = store.table(X)
    for read in (lambda: store.table(X), store.tracks, lambda: table["x"], lambda: pa.table(table)):
        with pytest.raises(scenelog.ClosedError):
            read()
    with scenelog.create_graph("me", path=path) as again:
        assert again.table(X)["x"].tolist() == [1]
