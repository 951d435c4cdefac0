"""Rounded echoes, bad clocks, and trouble in the background."""

import contextlib
import shutil
import time
import warnings

import msgpack
import pytest
from support import commit, message, put

import scenelog
from scenelog import Retention, ScenelogWarning, create_graph

MONTH_AGO = (time.time() - 30 * 86400) * 1000


def test_an_echo_through_vuers_socket_acknowledges_a_commit_and_is_noted(store):
    sent = commit(store, put("scene", "name", "Lab"), put("scene", "position", [0.1, 0.2, 0.3]))
    receipt = store.receive(msgpack.unpackb(msgpack.packb(sent.to_dict(), use_single_float=True)))
    assert receipt.is_duplicate() and receipt.rounded
    assert [(note.index, note.kind) for note in receipt.notes] == [(1, "rounded")]
    assert store.get_pending_count() == 0
    assert store.graph.get_node("scene").get_property("position") == [0.1, 0.2, 0.3]


def stamped(store):
    store.append_batch(message(n, timestamp=MONTH_AGO + (n == 3) * 1e11) for n in range(1, 21))


def test_a_prune_by_age_keeps_what_is_not_known_to_be_old(store):
    stamped(store)
    assert store.prune(Retention(seconds=86400)).folded == 2


def write_until_warned(write):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        deadline = time.monotonic() + 60
        while not caught and time.monotonic() < deadline:
            write()
        # The same trouble gives no second warning.
        for _ in range(20):
            write()
    (warning,) = caught
    assert (warning.category, warning.filename.endswith("store.py")) == (ScenelogWarning, False)
    return str(warning.message)


def test_stalled_retention_is_a_warning(path):
    with create_graph(path=path, retention=Retention(entries=1), checkpoint_seconds=0) as store:

        def write():
            commit(store, put("scene", "x", 1))

        assert "stalled" in write_until_warned(write)


def test_a_failing_checkpoint_is_a_warning_and_the_commit_is_still_sent(path):
    sent = []
    with create_graph("me", sent.append, path=path, checkpoint_seconds=0) as store:
        # The checkpoint that follows the opening may have a file under that name.
        while not (path / "snapshot.new").is_dir():
            with contextlib.suppress(FileExistsError):
                (path / "snapshot.new").mkdir()
        assert "snapshot.new" in write_until_warned(lambda: commit(store))
        (path / "snapshot.new").rmdir()
    assert len(sent) == store.position


def test_a_writer_whose_store_was_deleted_says_so(path):
    store = create_graph(path=path)
    shutil.rmtree(path)
    with pytest.raises(scenelog.StorageError, match="deleted"):
        store.append(message(1))
    with pytest.raises(scenelog.PoisonedError, match="deleted"):
        store.close()
