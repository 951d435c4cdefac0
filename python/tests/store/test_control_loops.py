"""Commits that carry a time or do not wait, marks, and acknowledging many at once."""

import contextlib
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import datetime, timezone

import numpy as np
import pytest
from support import add, commit, count, insert, run_python

import scenelog
from scenelog import Mark, Operation, create_graph


def defer(store, *ops, **keywords):
    store.edit_batch(ops or [add()])
    return store.commit(wait=False, **keywords)


@pytest.fixture(params=["on disk", "in memory"])
def anywhere(request, path):
    return path if request.param == "on disk" else None


def test_a_commit_carries_the_sensors_time(anywhere):
    with create_graph("robot", path=anywhere) as store:
        assert defer(store, timestamp=np.int64(5), description="first") is None
        store.edit(add())
        for wait in (True, False):
            with pytest.raises(scenelog.MalformedError, match="timestamp"):
                store.commit(timestamp=math.inf, wait=wait)
        moment = datetime(2026, 1, 1, tzinfo=timezone.utc)
        assert store.commit(timestamp=moment).timestamp == 1767225600000
        first = next(store.history())
        assert (first.msg.timestamp, first.description, count(store.graph)) == (5, "first", 2)


def test_deferred_commits_show_at_once_and_are_sent_in_order_once_durable(anywhere):
    sent = []

    def send(message):
        assert store.have()["robot"] >= message.clock["robot"]
        sent.append(message.id)

    with create_graph("robot", send, path=anywhere) as store:
        for n in range(1, 501):
            commit(store) if n % 200 == 0 else defer(store)
            assert count(store.graph) == n
        store.flush()
        assert sent == [message.id for message in store.get_unacked_messages()]
        defer(store)
    assert sent == [f"robot:{n}" for n in range(1, 502)]


def test_subscribers_hear_of_a_deferred_commit_only_once_it_is_stored(path):
    heard = []
    with create_graph(path=path) as store:
        store.edit(add())
        store.subscribe(lambda _: heard.append(store.position))
        store.commit(wait=False)
        while store.position == 0:
            time.sleep(0.001)
        assert store.commit(wait=False) is None
        assert heard == [1]


def test_an_exception_from_on_send_loses_no_later_message(path):
    sent = []

    def send(message):
        sent.append(message.id)
        if len(sent) == 1:
            raise OSError("the socket is closed")

    with create_graph("robot", send, path=path) as store:
        for call in [lambda: store.mark("episode", wait=False)] * 3 + [store.flush]:
            with contextlib.suppress(OSError):
                call()
    assert sent == ["robot:1", "robot:2", "robot:3"]


@pytest.mark.parametrize("use", ["ack", "echo", "ack from a thread"])
def test_on_send_may_use_the_store_and_still_gets_the_commits_in_order(path, use):
    sent, is_done = [], threading.Event()

    def send(message):
        if use == "ack":
            store.ack(message.id)
        elif use == "echo":
            store.receive(message)
        time.sleep(0)
        sent.append(message.clock["robot"])

    def acknowledge():
        while use == "ack from a thread" and not is_done.is_set():
            store.ack(store.have())

    with create_graph("robot", send, path=path) as store, ThreadPoolExecutor() as pool:
        acknowledging = pool.submit(acknowledge)
        try:
            for n in range(1, 1001):
                commit(store) if n == 900 else defer(store)
        finally:
            is_done.set()
        acknowledging.result()
    assert sent == list(range(1, 1001))


def test_ctrl_c_in_a_with_block_still_sends_what_was_deferred(path):
    sent = []
    with pytest.raises(KeyboardInterrupt), create_graph("robot", sent.append, path=path) as store:
        defer(store)
        raise KeyboardInterrupt
    assert [message.id for message in sent] == ["robot:1"]


def test_the_programs_end_stores_deferred_commits(path):
    program = """
import sys, scenelog
store = scenelog.create_graph(path=sys.argv[1])
for _ in range(300):
    store.edit(scenelog.Operation("scene", "number.add", "count", 1))
    store.commit(wait=False)
"""
    assert run_python("-c", program, path).stderr == ""
    with create_graph(path=path, read_only=True) as store:
        assert (store.position, count(store.graph)) == (300, 300)


def test_marks_travel_like_any_message_and_vuer_can_apply_them(path):
    from vuer import rtc

    peer, theirs = create_graph(), rtc.create_graph(session_id="peer")
    with create_graph("robot", peer.receive, path=path) as store:
        store.edit(insert("arm"))
        store.mark("episode 3", timestamp=7, wait=False)
        last = store.mark("done")
        assert store.has_pending_edits()
        store.cancel_edits()
        assert store.marks() == peer.marks()
        assert store.marks() == [Mark(1, 7, "episode 3"), Mark(2, last.timestamp, "done")]
        for entry in store.history():
            theirs.receive(rtc.CRDTMessage.from_dict(entry.msg.to_dict()))
        with pytest.raises(TypeError):
            store.mark(3)
    assert theirs.graph.get_node("$marks").get_property("label") == "done"
    assert theirs.graph.get_node("scene").children == []


def test_ack_takes_a_peers_have(path):
    peer = create_graph()
    with create_graph("robot", path=path) as store:
        for _ in range(501):
            defer(store)
        store.flush()
        peer.append_batch(store.get_unacked_messages()[:500])
        assert (store.ack(peer.have()), store.ack(peer.have())) == (500, 0)
        assert store.ack("robot:501") is True
        with pytest.raises(scenelog.MalformedError):
            store.ack({"robot": "all"})


POSES = [
    np.array([0.1, -0.0, math.nan]),
    np.array([0.1, 2, 3], np.float32),
    np.array([0.1, 2, 3], ">f8"),
    np.arange(8.0)[::2],
    np.arange(17.0),
    np.arange(3),
    np.eye(2),
    np.zeros(0),
    np.ma.array([1.0, 2.0], mask=[False, True]),
    [0.5, 1.5, np.float64(2)],
    (0.5, 1, True),
    [],
    1.5,
    None,
]


@pytest.mark.parametrize("arrays", ["lists", "numpy"])
@pytest.mark.parametrize("otype", ["vector3.set", scenelog.OType.NUMBER_SET])
def test_a_dataclass_and_its_dict_store_the_same_value(arrays, otype):
    def outcome(op):
        store = create_graph(arrays=arrays)
        try:
            return repr(commit(store, op).to_dict()["ops"])
        except scenelog.MalformedError as error:
            return str(error)

    for value in POSES:
        for tag in (None, "Box"):
            op = Operation("scene", otype, "position", value, tag)
            assert outcome(op) == outcome(asdict(op)), value


def test_every_read_sees_the_deferred_commits_before_it(path):
    with create_graph("me", path=path) as store:
        reads = [
            lambda: store.position,
            lambda: store.info().entries,
            lambda: store.have()["me"],
            lambda: store.get_state().lamport_time,
            lambda: len(store.get_state().journal),
            lambda: len(list(store.history())),
            lambda: len(store.series("scene", "count").values),
            lambda: len(list(store.playback())),
            lambda: len(list(store.messages_since({}))),
            lambda: len(store.get_unacked_messages()),
            store.get_pending_count,
            lambda: count(store.graph_at_time(1e15)),
            lambda: store.diff(0)[0].after.get_property("count"),
        ]
        for n, read in enumerate(reads, 1):
            store.edit(add())
            store.commit(wait=False)
            assert read() == n


def test_each_threads_commit_keeps_its_own_timestamp(store):
    both = threading.Barrier(2)

    def sample(name, start):
        for stamp in range(start, start + 20):
            store.edit(Operation("scene", "number.set", name, stamp))
            both.wait()
            store.commit(timestamp=stamp, wait=stamp % 2 == 0)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sample, ("joints", "camera"), (0, 100)))
        for name in ("joints", "camera"):
            series = store.series("scene", name)
            assert list(series.times) == list(series.values) and len(series.times) == 20
        store.edit(add())
        assert len(pool.submit(store.commit).result().ops) == 1


def test_an_undo_stays_on_the_sensors_clock(store):
    store.edit(add())
    store.commit(timestamp=10)
    assert [step().timestamp for step in (store.undo, store.redo)] == [10, 10]
    assert (store.undo(timestamp=20).timestamp, store.redo(timestamp=30).timestamp) == (20, 30)
    assert store.mark("here").timestamp == 30
