"""Times and positions, as Python gives them. The rules themselves are tested in Rust."""

import time
from datetime import datetime, timezone

import numpy as np
import pytest

import scenelog
from scenelog import Operation

T0 = 1_760_000_000_123


def utc(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, timezone.utc)


def record(store, path="x", per_millisecond=1):
    for n in range(10):
        store.edit(Operation("scene", "number.set", path, n))
        store.commit(timestamp=(T0 + 1000 * n) * per_millisecond, wait=False)


def x(graph):
    return graph.get_node("scene").get_property("x")


def as_pandas(milliseconds):
    return pytest.importorskip("pandas").Timestamp(milliseconds, unit="ms", tz="Asia/Tokyo")


@pytest.mark.parametrize("per_millisecond", [1e-3, 1, 1e6])
@pytest.mark.parametrize(
    "date",
    [
        utc,
        as_pandas,
        lambda ms: np.datetime64(ms, "ms"),
        lambda ms: np.datetime64(ms * 10**6, "ns"),
    ],
)
def test_every_kind_of_date_means_the_same(store, tmp_path, date, per_millisecond):
    record(store, "other", per_millisecond)
    record(store, "x", per_millisecond)
    start, end = date(T0 + 3000), date(T0 + 5000)
    assert store.series("scene", "x", start, end).values.tolist() == [3, 4, 5]
    assert (x(store.graph_at_time(end)), store.position_at_time(end)) == (5, 16)
    assert store.mark("here", timestamp=start).timestamp == T0 + 3000


def test_a_date_without_a_zone_is_local_unless_it_is_numpys(store, monkeypatch):
    pandas, plain = pytest.importorskip("pandas"), datetime(2025, 10, 9, 3, 53)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        dates = plain, pandas.Timestamp(plain), np.datetime64("2025-10-09T08:53")
        stamps = {store.mark("m", timestamp=date).timestamp for date in dates}
    time.tzset()
    assert stamps == {1_759_999_980_000}
    for missing in (pandas.NaT, np.datetime64("NaT")):
        with pytest.raises(ValueError, match="NaT"):
            store.graph_at_time(missing)


def test_numbers_are_in_the_stamps_own_unit(store, tmp_path):
    record(store, per_millisecond=1e-3)
    start, end = ((T0 + 1000 * n) * 1e-3 for n in (3, 5))
    assert store.series("scene", "x", start_time=start, end_time=end).times[0] == start
    assert store.clip(tmp_path / "clip", start_time=start, end_time=end).entries == 3
    with pytest.raises(TypeError, match="not both"):
        store.series("scene", "x", 1, start_time=start)


def test_anything_with_an_index_is_a_position(store):
    class Four:
        def __index__(self):
            return 4

    record(store)
    assert x(store.graph_at(Four())) == 3
    assert next(store.playback(Four())).entry.position == next(store.history(Four())).position == 5
    assert len(store.series("scene", "x", end=Four())) == 4
    assert store.diff(Four(), Four()) == []


def test_a_time_in_place_of_a_position_says_how_to_give_one(store, tmp_path):
    record(store)
    for call in (
        lambda at: store.series("scene", "x", end=at),
        lambda at: store.series("scene", "x", start=at),
        lambda at: store.clip(tmp_path / "clip", end=at),
        lambda at: store.diff(0, at),
        store.graph_at,
        store.playback,
    ):
        with pytest.raises(scenelog.OutOfRangeError, match="has 10 entries$"):
            call(11)
        for stamp in (T0, T0 // 1000, T0 * 10**6):
            with pytest.raises(scenelog.OutOfRangeError, match="give a datetime"):
                call(stamp)
    with pytest.raises(scenelog.OutOfRangeError, match="give a datetime"):
        store.history(0, T0)
    assert len(list(store.history(0, 99))) == 10
