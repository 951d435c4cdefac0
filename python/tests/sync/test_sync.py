"""Sync with a remote: once, in the background, and under a recorder."""

import dataclasses
import gc
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import commit, count, insert, message, run_python, start_python
from support.apps import StandIn, add, added, box, in_loop, page_of, scene

import scenelog
from scenelog import RemoteError, Retention, ScenelogWarning, create_graph, record
from scenelog._store import syncing

S3 = "s3://scenelog-test/scene"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")


@pytest.fixture
def url(tmp_path):
    return tmp_path / "remote"


@pytest.fixture
def aim(monkeypatch):
    """Points S3 at loopback. Without keys, the client would ask a cloud's metadata address."""

    def aim(endpoint):
        assert urlsplit(endpoint).hostname in ("127.0.0.1", "localhost", "::1")
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "scenelog-test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "scenelog-test-secret")

    return aim


@pytest.fixture
def offline(aim):
    """A port that refuses connections."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        aim(f"http://127.0.0.1:{port.getsockname()[1]}")
        yield port


@pytest.fixture
def silent(offline):
    """A port that takes connections, and never answers."""
    offline.listen(16)
    offline.settimeout(60)
    return offline


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def replica(url):
    store = create_graph()
    store.sync(url)
    return store


def test_two_stores_meet_in_a_folder(path, url):
    told = []
    with create_graph("robot", path=path) as robot, create_graph("laptop", None, told.append) as it:
        commit(robot, insert("arm"))
        robot.mark("grasp")
        synced = robot.sync(url)
        assert (synced.sent, synced.taken, synced.to_send, synced.divergences) == (2, 0, 0, [])
        assert synced.sent_bytes > 0
        assert robot.get_unacked_messages() == []
        assert all(entry.ack for entry in robot.get_state().journal)

        assert (it.sync(url.as_uri()).taken, len(told)) == (2, 1)
        assert (it.graph, it.marks()) == (robot.graph, robot.marks())
        remote = it.info().remote
        assert remote == scenelog.RemoteInfo(str(url), 0, 0, remote.reached_at, None)
    assert pickle.loads(pickle.dumps(synced)) == synced
    with pytest.raises(dataclasses.FrozenInstanceError):
        synced.sent = 0
    with pytest.raises(scenelog.ClosedError):
        robot.sync(url)


def test_a_second_writer_syncs_the_store_and_a_reader_cannot(path, url):
    with create_graph(path=path) as writer:
        with create_graph(path=path, remote=url):
            commit(writer)
            with pytest.raises(scenelog.LockedError, match="another remote"):
                create_graph(path=path, remote=f"{url}-other")
        with pytest.raises(scenelog.ReadOnlyError):
            create_graph(path=path, read_only=True, remote=url)
    assert count(replica(url).graph) == 1


def test_a_newcomer_can_start_from_the_latest_snapshot(store, url):
    for frame in range(5):
        commit(store, scenelog.Operation("scene", "string.set", "frame", f"{frame}" * (4 << 20)))
    store.sync(url)
    with create_graph() as once, create_graph(remote=url, latest=True) as going:
        assert once.sync(url, latest=True).taken < 5
        wait_for(lambda: going.have() == store.have())
        for newcomer in (once, going):
            assert newcomer.position < 5
            assert newcomer.graph.content_hash() == store.graph.content_hash()


def test_the_remotes_base_shows_in_a_compacted_state(store, url):
    with create_graph() as first:
        commit(first, insert("table"))
        first.ack(first.have())
        create_graph(initial_snapshot=first.compact(), remote=url).close()
    store.compact()
    store.sync(url)
    assert store.get_state().snapshot.graph.has_node("table")


def test_a_prune_waits_for_the_remote_until_that_is_forgotten(store, url):
    store.sync(url)
    store.append(message(1))
    assert "has not reached the remote" in store.prune(Retention(entries=0)).stopped_by
    assert (store.forget_remote(), store.forget_remote(), store.info().remote) == (
        True,
        False,
        None,
    )
    assert store.prune(Retention(entries=0)).folded == 1


def test_a_long_pause_leaves_the_upload_to_the_last_round(url):
    with create_graph(remote=url, sync_seconds=3600) as store:
        wait_for(lambda: store.info().remote.reached_at)
        commit(store)
        time.sleep(1.5)
        assert store.info().remote.to_send == 1
    assert replica(url).position == 1
    with pytest.raises(ValueError, match="more than 0"):
        create_graph(remote=url, sync_seconds=0)


def test_forgetting_ends_the_sync_in_the_background(url):
    with create_graph(remote=url) as store:
        assert store.forget_remote()
        commit(store)
    assert (store.info().remote, replica(url).position) == (None, 0)


def test_one_id_with_two_contents_is_a_divergence(path, store, url):
    commit(store, insert("a"))
    store.sync(url)
    with create_graph("me") as twin:
        commit(twin, insert("b"))
        (found,) = twin.sync(url).divergences
        assert (found.kind, found.id, found.messages) == ("conflict", "me:1", 1)
        assert twin.info().divergences == [found]
    with create_graph("me", path=path) as twin:
        commit(twin, insert("c"))
    with pytest.warns(ScenelogWarning, match="may differ") as told:
        create_graph(path=path, remote=url).close()
    assert len(told) == 1


def test_bad_remotes_are_refused_before_a_store_is_made(path, store, url):
    with pytest.raises(RemoteError) as caught:
        create_graph(path=path, remote="ftp://user:hunter2@127.0.0.1/scene")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.url, error.is_transient, "hunter2" in str(error)) == ("ftp://...", False, False)
    for options in ({"remote": Path(S3)}, {"remote": ""}, {"latest": True}):
        with pytest.raises(ValueError, match="remote"):
            create_graph(path=path, **options)
    for text in ("robot@nas:/runs", "S3:/lab/run"):
        with pytest.raises(RemoteError, match=r"HOST:PATH|begins s3://"):
            create_graph(path=path, remote=text)
    assert not path.exists()
    with pytest.raises(scenelog.ScenelogError, match="a stream cannot sync"):
        store.append_stream(store.sync(url) for _ in range(1))


def test_wrong_settings_leave_the_store_unlocked(path, offline, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "ftp://127.0.0.1")
    with pytest.raises(RemoteError, match="AWS_ENDPOINT_URL") as kept:
        create_graph(path=path, remote=S3)
    create_graph(path=path).close()
    assert not kept.value.is_transient


def test_subscribers_hear_of_the_remote_while_the_program_makes_no_call(path, url):
    counts, acks = queue.SimpleQueue(), queue.SimpleQueue()
    with (
        create_graph(remote=url) as laptop,
        create_graph(path=path, remote=url) as robot,
    ):
        laptop.subscribe(lambda state: counts.put(count(state.graph)))
        robot.subscribe(lambda state: acks.put([entry.ack for entry in state.journal]))
        commit(robot)
        assert counts.get(timeout=60) == 1
        wait_for(lambda: acks.get(timeout=60) == [True])
        assert robot.get_unacked_messages() == []
    assert counts.empty()


@pytest.mark.parametrize("end", ["close", "exception", "collection"])
def test_the_end_of_a_store_sends_what_is_left_and_frees_it(path, url, end):
    threads = set(threading.enumerate())
    store = create_graph(path=path, remote=url)
    store.subscribe(lambda _, store=store: None)
    store.mark("last", wait=False)
    if end == "close":
        store.close()
    elif end == "exception":
        with pytest.raises(KeyError), store:
            raise KeyError
    else:
        del store
        wait_for(lambda: gc.collect() is None or set(threading.enumerate()) <= threads)
    assert set(threading.enumerate()) <= threads
    with create_graph(path=path) as store:
        assert (store.info().remote.to_send, store.info().unacknowledged) == (0, 0)
    assert [mark.label for mark in replica(url).marks()] == ["last"]


FORK = """
import os, sys, scenelog
stores = [scenelog.create_graph(path=path, remote=sys.argv[2]) for path in (sys.argv[1], None)]
if os.fork() == 0:
    for store in stores:
        try:
            store.sync(sys.argv[2])
        except scenelog.ClosedError:
            print("refused")
    stores.pop().close()
    del store
    sys.exit()
assert os.wait()[1] == 0
for store in stores:
    store.mark("last", wait=False)
"""


@posix
def test_a_forked_child_does_not_sync_and_the_parents_exit_does(path, url):
    result = run_python("-W", "ignore::DeprecationWarning", "-c", FORK, path, url)
    assert (result.returncode, result.stdout, result.stderr) == (0, "refused\n" * 2, "")
    assert len(replica(url).marks()) == 2


def test_offline_a_store_works_and_warns(path, offline):
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        with create_graph(path=path, remote=S3) as store:
            commit(store)
            wait_for(lambda: told)
            with pytest.raises(RemoteError) as caught:
                store.sync(S3)
            commit(store)
            assert store.info().remote.error
    assert (caught.value.url, caught.value.is_transient) == (S3, True)
    spell, last = (str(warning.message) for warning in told)
    assert "the store goes on" in spell
    assert "closed with 2 entries not sent" in last
    assert {warning.filename for warning in told} == {__file__}


@pytest.mark.filterwarnings("error")
def test_a_close_gives_up_on_a_silent_remote_and_never_raises(path, silent, monkeypatch, capsys):
    monkeypatch.setattr(syncing, "LAST_ROUND_SECONDS", 0.2)
    with create_graph(path=path, remote=S3) as store:
        commit(store)
    assert "closed with 1 entry not sent" in capsys.readouterr().err


INTERRUPTED = """
import sys, scenelog
path, url, call = sys.argv[1:]
store = scenelog.create_graph(path=path, remote=url if call == "close" else None)
store.mark("kept")
try:
    print(flush=True)
    store.close() if call == "close" else store.sync(url)
except KeyboardInterrupt:
    if call == "sync":
        store.close()
    print(scenelog.create_graph(path=path).position)
"""


@posix
@pytest.mark.parametrize("call", ["sync", "close"])
def test_ctrl_c_ends_the_wait_for_a_silent_remote(path, silent, call):
    with start_python("-c", INTERRUPTED, path, S3, call, stdin=subprocess.DEVNULL) as child:
        child.stdout.readline()
        with silent.accept()[0]:
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=8) == ("1\n", "")


@pytest.mark.skipif(
    not os.environ.get("SCENELOG_TEST_S3"), reason="SCENELOG_TEST_S3 names no S3 server"
)
def test_two_stores_meet_in_s3(path, store, aim, monkeypatch):
    aim(os.environ["SCENELOG_TEST_S3"])
    url = f"{S3}-{uuid.uuid4().hex}"
    with create_graph(path=path, remote=url) as robot:
        commit(robot, insert("camera", frame=os.urandom(1 << 20)))
    assert (store.sync(url).taken, store.graph) == (1, robot.graph)

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(RemoteError) as caught:
        store.sync(url)
    assert (caught.value.is_transient, "not-the-secret" in str(caught.value)) == (False, False)


async def run(path, *events, **options):
    """Records one connection."""
    app = StandIn()
    with record(app, path, **options) as recorder:
        wire = await app.connect()
        await wire.send(*events)
        recorder.mark("done")
        await wire.end()


def keys(store):
    return [element["key"] for element in added(page_of(store.graph))]


@in_loop
async def test_the_remote_keeps_what_a_recorder_prunes(path, url):
    events = [add(box(f"b{n}")) for n in range(20)]
    await run(path, *events, remote=url, retention=Retention(entries=2))
    with create_graph(path=path) as robot:
        assert robot.prune(Retention(entries=2)).kept == 2
        whole = replica(url)
        assert (whole.graph, whole.info().folded, len(keys(whole))) == (robot.graph, 0, 20)
    assert "done" in [mark.label for mark in whole.marks()]


@pytest.mark.filterwarnings("error")
@in_loop
async def test_a_fresh_machine_restores_from_the_remote(tmp_path, url, capsys):
    await run(tmp_path / "old", scene(box("a")), remote=url)
    await run(tmp_path / "new", add(box("b")), remote=url, restore=True)
    whole = replica(url)
    assert (keys(whole), whole.info().divergences, len(whole.have())) == (["a", "b"], [], 2)
    assert capsys.readouterr().err == ""


@in_loop
async def test_a_fresh_machine_continues_a_recording_that_has_arrived(path, tmp_path, url):
    await run(tmp_path / "old", scene(box("a")), remote=url)
    app = StandIn()
    with record(app, path, remote=url) as recorder:
        wait_for(lambda: recorder.store.position == replica(url).position)
        wire = await app.connect()
        await wire.send(add(box("b")))
        await wire.end()
    assert keys(replica(url)) == ["b"]


@in_loop
async def test_two_recorders_on_one_remote_get_a_warning(path, tmp_path, url):
    app = StandIn()
    with pytest.warns(ScenelogWarning, match="another recorder"), record(app, path, remote=url):
        wire = await app.connect()
        await run(tmp_path / "other", scene(box("a")), remote=url)
        await wire.end()
    assert replica(url).info().divergences == []


@in_loop
async def test_numbered_stores_have_numbered_remotes(tmp_path, url):
    app = StandIn()
    for path, remote in [("run-{n}", "all"), ("run", "{n}")]:
        with pytest.raises(ValueError, match="its own remote"):
            record(app, tmp_path / path, remote=url / remote)
    for machine, boxes in [("one", "ab"), ("other", "c")]:
        app = StandIn()
        with record(app, tmp_path / machine / "run-{n}", remote=url / "{n:03}"):
            for key in boxes:
                wire = await app.connect()
                await wire.send(scene(box(key)))
                await wire.end()
    found = sorted((remote.name[:4], keys(replica(remote))) for remote in url.iterdir())
    assert found == [("001-", ["a"]), ("001-", ["c"]), ("002-", ["b"])]


@pytest.mark.filterwarnings("error")
def test_a_close_with_nothing_to_send_makes_no_last_round(silent):
    store = create_graph(remote=S3)
    # A last round would wait for this remote until its time ran out, and then give no warning.
    with silent.accept()[0]:
        began = time.monotonic()
        store.close()
        assert time.monotonic() - began < syncing.LAST_ROUND_SECONDS / 2
