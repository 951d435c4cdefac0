"""`append_stream`."""

import itertools
import signal
import sqlite3
import threading

import pytest
from support import add, count, message, put

import scenelog
from scenelog import Appended, create_graph

# More than one batch, so that a late stream is merged.
LONG = 17_000


def theirs(stop=LONG):
    return (message(n, session="theirs") for n in range(1, stop + 1))


@pytest.fixture
def store(tmp_path):
    """Of a late stream, it keeps only the adds that sort after its set."""
    with create_graph("me", path=tmp_path / "s") as store:
        store.append(message(1, put("scene", "count", 0), session="z", lamport=1000))
        store.append(message(2, put("scene", "text", "-" * 60_000), session="z", lamport=10**6))
        store.append_batch(message(n, add(0), lamport=10**6) for n in range(1, LONG * 2))
        yield store


def test_a_late_stream_is_merged_and_counted(store):
    heard = []
    store.subscribe(lambda state: heard.append(count(state.graph)))
    stray = message(1, put("nobody", "a", 1), session="stray").to_dict()
    appended = store.append_stream(itertools.chain(theirs(), theirs(3), [stray]))
    assert appended == Appended(stored=LONG + 1, duplicates=3, skipped_operations=1, behind_base=0)
    assert heard == [LONG - 1000]


def test_one_store_takes_in_another():
    ours, other = create_graph("ours"), create_graph("other")
    other.append_batch(theirs(50))
    assert ours.append_stream([]) == Appended(0, 0, 0, 0)
    assert ours.append_stream(other.messages_since(ours.have())).stored == 50
    assert ours.graph == other.graph


def failing():
    raise KeyError("mine")
    yield


def interrupted():
    signal.raise_signal(signal.SIGINT)
    yield from theirs(100)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (failing, KeyError),
        (interrupted, KeyboardInterrupt),
        (lambda: [{}], scenelog.MalformedError),
        (lambda: [message(1, add(2), session="theirs")], scenelog.ConflictError),
    ],
)
def test_what_comes_before_a_fault_is_stored(fault, error):
    heard = []
    store = create_graph(on_state_change=lambda state: heard.append(count(state.graph)))
    with pytest.raises(error):
        store.append_stream(itertools.chain(theirs(5), fault(), theirs(9)))
    assert heard == [5]


def test_a_bad_message_is_named_by_its_index():
    with pytest.raises(scenelog.MalformedError, match=r"^at index 5: "):
        create_graph().append_stream([*theirs(5), {}])


def test_a_stream_runs_on_the_calling_thread_and_other_threads_write_meanwhile(store):
    database = sqlite3.connect(":memory:")

    def stream():
        yield from theirs()
        database.execute("select 1")
        writer = threading.Thread(target=store.append, args=[message(1, session="other")])
        writer.start()
        writer.join()
        assert store.have()["other"] == 1
        for write in [store.close, store.checkpoint, lambda: store.append(message(1))]:
            with pytest.raises(scenelog.ScenelogError, match="a stream cannot"):
                write()

    assert store.append_stream(stream()).stored == LONG
    assert next(store.history(store.position - 1)).msg.id == f"theirs:{LONG}"
    database.close()
