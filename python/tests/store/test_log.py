"""`log`, in a store in memory, as a store's owner, and beside another writer."""

import datetime
import threading
import types

import numpy as np
import pytest
from support import add, put

import scenelog
from scenelog import create_graph


@pytest.fixture(params=["memory", "owner", "client"])
def writer(request, path):
    with (
        create_graph(path=path if request.param == "client" else None),
        create_graph("robot", path=None if request.param == "memory" else path) as store,
    ):
        yield store


ARRAYS = [
    np.arange(7.0),
    np.arange(12, dtype="f4").reshape(3, 4).T,
    np.arange(14.0)[::2],
    np.arange(3, dtype=">f8"),
    np.zeros((2, 0), "i4"),
    np.array([True, False]),
    np.arange(300 * 300, dtype="u2").reshape(300, 300),
]


@pytest.mark.parametrize("wait", [True, False])
def test_values_come_back_as_they_were_at_the_call(writer, wait):
    plain = {"n": 1, "x": 0.5, "ok": True, "name": "a", "jpeg": b"\xff\xd8" * 9000, "none": None}
    plain |= {"list": [1, 2.5], "dict": {"a": [1]}}
    arrays = {f"array {index}": array.copy(order="K") for index, array in enumerate(ARRAYS)}
    arrays |= {"view": ARRAYS[2]}
    sample = {**plain, **arrays, "scalar": np.float32(2), "hand": {"value": np.ones(2, "f4")}}
    message = writer.log("arm", sample, timestamp=5, wait=wait)
    arrays["array 0"][:] = -1
    assert (message is not None, writer.position) == (wait, 1)

    got = writer.graph.get_node("arm").properties
    assert {name: got[name] for name in plain} == plain and got["scalar"] == 2
    assert got["hand"]["value"].dtype == "f4"
    for name, array in zip(arrays, [*ARRAYS, ARRAYS[2]], strict=True):
        assert np.array_equal(got[name], array) and got[name].dtype.name == array.dtype.name


def test_a_sample_leaves_pending_edits_alone(writer):
    writer.edit(add())
    when = datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc)
    message = writer.log("arm", types.MappingProxyType({"q": 1}), timestamp=when)
    assert [op.key for op in message.ops] == ["arm", "arm"] and writer.has_pending_edits()
    assert message.timestamp == when.timestamp() * 1000
    writer.edit(put("arm", "q", 2))
    assert len(writer.commit().ops) == 2


def test_threads_log_their_own_tracks(writer):
    def run(key):
        for n in range(300):
            writer.log(key, {"q": np.full(3, n)}, timestamp=n, wait=n % 50 == 0)

    threads = [threading.Thread(target=run, args=(key,)) for key in "abc"]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for key in "abc":
        series = writer.series(key, "q")
        assert series.values[:, 0].tolist() == series.times.tolist() == list(range(300))


def test_a_peer_gets_each_sample_in_order_and_as_lists(path):
    sent, seen = [], []
    with create_graph(path=path), create_graph("me", sent.append, seen.append, path=path) as store:
        for n in range(20):
            store.log("arm", {"q": np.full(2, n)}, wait=n == 10)
    assert [message.ops[-1].value for message in sent] == [[n, n] for n in range(20)]
    assert seen


@pytest.mark.parametrize(
    ("properties", "error", "words"),
    [
        ([1], TypeError, "must be a dict, not list"),
        ({1: 2}, TypeError, "name must be a str, not int"),
        ({}, scenelog.MalformedError, "at least one"),
        ({"q": {"a": [object()]}}, scenelog.MalformedError, r"q\.a\[0\]"),
        ({"q": np.array(["a"])}, scenelog.MalformedError, "q: .*dtype"),
        ({"q": np.broadcast_to(0.0, (1 << 40,))}, scenelog.MalformedError, "limit"),
        (dict.fromkeys(map(str, range(9999)), np.zeros(1 << 16)), scenelog.MalformedError, "limit"),
    ],
)
def test_a_bad_sample_is_refused_at_the_call(properties, error, words, store):
    with pytest.raises(error, match=words):
        store.log("arm", properties, wait=False)
    assert store.position == 0
