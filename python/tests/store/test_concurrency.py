"""Threads, callbacks and Ctrl-C."""

import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import add, commit, count, message, start_python

from scenelog import create_graph


def test_many_threads_share_a_store(path):
    sent = []
    with create_graph("me", sent.append, path=path) as store:

        def work(name):
            for sequence in range(1, 26):
                commit(store)
                store.receive(message(sequence, session=f"peer-{name}"))
                assert count(store.graph) >= 2 * sequence
                store.compact() if sequence == 10 else store.get_state().journal

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert count(store.graph) == 200
        assert sum(len(msg.ops) for msg in sent) == 100


def test_other_threads_run_during_a_write(path):
    """With no forced switch, the second thread can only run if a call gives up the GIL."""
    writing, seen = threading.Event(), []
    watcher = threading.Thread(target=lambda: (writing.wait(), seen.append(True)))
    interval = sys.getswitchinterval()
    with create_graph(path=path) as store:
        sys.setswitchinterval(1000)
        try:
            watcher.start()
            writing.set()
            assert any(commit(store) and seen for _ in range(5000))
        finally:
            sys.setswitchinterval(interval)
            watcher.join()


def test_callbacks_may_call_the_store(path):
    def react(state):
        if count(state.graph) == 1 and state.edits.is_empty():
            commit(store, add(10))

    with create_graph("me", lambda msg: store.ack(msg.id), react, path=path) as store:
        commit(store)
        assert (count(store.graph), store.has_pending_messages()) == (11, False)


def test_stores_wired_to_each_other_do_not_deadlock():
    ana = create_graph("ana", lambda msg: bo.receive(msg))
    bo = create_graph("bo", lambda msg: ana.receive(msg))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda store: [commit(store) for _ in range(100)], (ana, bo)))
    assert ana.graph == bo.graph and count(ana.graph) == 200


def test_a_failing_subscriber_costs_neither_the_commit_nor_its_sending():
    sent = []
    store = create_graph("me", sent.append)
    store.edit(add())
    store.subscribe(lambda state: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.commit()
    assert len(sent) == store.position == 1


def test_an_iterable_of_edits_may_read_the_store(store):
    store.edit_batch(add(count(store.graph) + 1) for _ in range(2))
    assert count(store.graph) == 2


def test_an_iterator_keeps_its_moment_while_writes_go_on(store):
    store.append_batch(map(message, range(1, 101)))
    sequences = itertools.count(101)
    assert len([store.receive(message(next(sequences))) for _ in store.history()]) == 100


ENDLESS = """
import collections, itertools, scenelog
store = scenelog.create_graph()
op = {"key": "scene", "otype": "number.add", "path": "count", "value": 1}
msg = {"id": "a:1", "sessionId": "a", "clock": {}, "lamportTime": 1, "timestamp": 1, "ops": [op]}
store.receive(msg)
try:
    print(flush=True)
    %s
except KeyboardInterrupt:
    print("interrupted at", store.position)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "call",
    [
        "store.append_batch(itertools.repeat(msg))",
        "collections.deque(itertools.chain.from_iterable(iter(store.playback, None)), 0)",
        "collections.deque(map(store.graph_at, itertools.repeat(1)), 0)",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    with start_python("-c", ENDLESS % call) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "interrupted at 1\n"
        finally:
            child.kill()
