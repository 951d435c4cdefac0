"""Read-only stores that keep up with a writer."""

import signal
import threading

import pytest
from support import commit, count, start_python

import scenelog
from scenelog import Retention, create_graph

WRITER = """
import sys, scenelog
store = scenelog.create_graph("robot", path=sys.argv[1], checkpoint_seconds=0.01)
while True:
    store.edit(scenelog.Operation("scene", "number.add", "count", 1))
    store.commit()
"""


def test_refresh_brings_a_reader_up_to_date_and_tells_its_subscribers(path):
    heard = []
    with create_graph(path=path) as writer, create_graph(path=path, read_only=True) as reader:
        reader.subscribe(lambda state: heard.append(count(state.graph)))
        commit(writer)
        assert (reader.position, reader.refresh(), reader.refresh()) == (0, True, False)
        assert (heard, writer.refresh()) == ([1], False)
        assert [entry.msg for entry in reader.get_state().journal] == writer.get_unacked_messages()
    with pytest.raises(scenelog.ClosedError):
        reader.refresh()


def test_follow_starts_at_the_call_and_ends_after_its_timeout(path):
    with create_graph(path=path) as writer:
        commit(writer)
        with create_graph(path=path, read_only=True) as reader:
            later, every = reader.follow(timeout=0.05), reader.follow(0, timeout=0)
            commit(writer)
            assert [entry.position for entry in later] == [2]
            assert [entry.position for entry in every] == [1, 2]
            with pytest.raises(scenelog.OutOfRangeError):
                reader.follow(3)
            with pytest.raises(ValueError, match="timeout"):
                reader.follow(timeout=-1)
            writer.prune(Retention(entries=1, fold_unacknowledged=True))
            reader.refresh()
            with pytest.raises(scenelog.PrunedError):
                next(reader.follow(0))


def test_follow_tells_subscribers_of_changes_that_bring_no_entry(path):
    server, heard = create_graph(), []
    server.ack(commit(server).id)
    with create_graph(path=path) as writer, create_graph(path=path, read_only=True) as reader:
        reader.subscribe(lambda state: heard.append(count(state.graph)))
        snapshot = server.compact()
        writer.init_from_server(snapshot, [])
        assert (list(reader.follow(timeout=0.5)), heard) == ([], [1])


def test_follow_ends_when_another_thread_closes_the_store(path):
    create_graph(path=path).close()
    reader = create_graph(path=path, read_only=True)
    entries = reader.follow()
    threading.Timer(0.05, reader.close).start()
    assert list(entries) == []


def test_a_follower_outlasts_writers_that_are_killed(path):
    create_graph(path=path).close()
    with create_graph(path=path, read_only=True) as reader:
        entries, seen = reader.follow(timeout=60), []
        for _ in range(3):
            with start_python("-c", WRITER, path) as writer:
                try:
                    reader.refresh()
                    wanted = reader.position + 100 - len(seen)
                    seen += [next(entries).msg.id for _ in range(wanted)]
                finally:
                    writer.kill()
        reader.refresh()
        seen += [next(entries).msg.id for _ in range(reader.position - len(seen))]
        assert count(reader.graph) == len(seen) >= 300
    with create_graph(path=path) as store:
        assert seen == [entry.msg.id for entry in store.history()]


def test_ctrl_c_stops_a_follower_that_waits(path):
    create_graph(path=path).close()
    program = """
import sys, scenelog
entries = scenelog.create_graph(path=sys.argv[1], read_only=True).follow()
print("ready", flush=True)
next(entries)
"""
    with start_python("-c", program, path) as follower:
        follower.stdout.readline()
        follower.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in follower.communicate(timeout=60)[1]


def test_a_reader_without_the_feed_says_that_it_is_behind(path):
    with create_graph(path=path) as writer:
        commit(writer)
        next(path.glob("feed.*")).write_bytes(b"")
        with pytest.warns(scenelog.ScenelogWarning, match="last checkpoint"):
            reader = create_graph(path=path, read_only=True)
        assert (reader.position, reader.info().behind_writer) == (0, True)
        writer.checkpoint()
        assert (reader.refresh(), reader.position, reader.info().behind_writer) == (True, 1, False)
