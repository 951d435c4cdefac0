"""What a GraphStore does beyond vuer's: files, history, catch-up and upkeep."""

import dataclasses
import json
import os
import pickle
import shutil
import sys
import types
from datetime import datetime, timezone
from pathlib import Path

import pytest
import vuer.rtc
from support import add, commit, count, insert, message, put, run_python, start_python

import scenelog
from scenelog import Retention, create_graph


def ids(messages):
    return [msg.id for msg in messages]


WRITER = """
import scenelog, sys
store = scenelog.create_graph("robot", lambda msg: print(msg.id, flush=True), path=sys.argv[1])
while True:
    store.edit(scenelog.Operation("scene", "number.add", "count", 1))
    store.commit()
"""


def test_a_killed_session_resumes(path):
    with start_python("-c", WRITER, path) as writer:
        sent = [writer.stdout.readline().strip() for _ in range(20)]
        writer.kill()
    with create_graph("robot", path=path) as store:
        stored = store.position
        assert store.info().recovered
        assert ids(store.get_unacked_messages())[:20] == sent
        assert count(store.graph) == store.get_pending_count() == stored
        assert store.undo().id == f"robot:{stored + 1}"
        assert count(store.graph) == stored - 1


def test_a_script_that_never_closes_keeps_its_deferred_appends(path):
    code = f"""if True:
        import scenelog, sys
        store = scenelog.create_graph(path=sys.argv[1])
        store.append_deferred({message(1).to_dict()})
    """
    assert run_python("-c", code, path).stderr == ""
    with create_graph(path=path) as store:
        assert (count(store.graph), store.info().recovered) == (1, False)


def test_a_dropped_store_lets_go_of_its_files_but_not_under_an_iterator(path):
    create_graph(path=path).append_batch(map(message, range(1, 101)))
    assert len(list(create_graph(path=path).history())) == 100
    create_graph(path=path).close()


def test_closing_warns_of_uncommitted_edits(path):
    with pytest.warns(UserWarning, match="not committed"), create_graph(path=path) as store:
        store.edit(add())
    store.close()
    with pytest.raises(scenelog.ClosedError):
        store.receive(message(1))


def test_undo_sends_the_commit_that_it_makes():
    sent = []
    store = create_graph("me", sent.append)
    store.edit(add())
    assert store.undo() == sent[1]
    assert [msg.ops[0].otype for msg in sent] == ["number.add", "meta.undo"]
    assert (store.can_undo(), store.can_redo(), store.undo()) == (False, True, None)


def test_receipts_and_atomic_batches(store):
    first, again, skipped = store.append_batch(
        [message(1), message(1), message(2, put("x", "y", 1))]
    )
    assert (first.position, again.is_duplicate()) == (1, True)
    assert skipped.notes == [scenelog.Note(0, "skipped", "skipped: there is no such node")]
    assert [note.kind for note in store.append(message(9, insert("a", "absent"))).notes] == [
        "unattached"
    ]
    with pytest.raises(scenelog.ConflictError, match="peer:1"):
        store.append_batch([message(3), message(1, add(2))])
    assert store.position == 3


def test_an_echo_is_an_ack(store):
    sent = commit(store)
    assert store.has_pending_messages()
    assert store.receive(sent).is_duplicate()
    assert not store.has_pending_messages()


def test_deferred_appends(path):
    with create_graph(path=path) as store:
        for sequence in range(1, 201):
            store.append_deferred(message(sequence))
        store.flush()
        assert count(store.graph) == 200


def test_history(store):
    store.append_batch([message(1, insert("a")), message(2, put("a", "x", 1))])
    store.edit(scenelog.Operation("a", "node.remove", ""))
    store.commit("Tidy up")
    store.undo()

    entries = [(e.position, e.msg.id, e.description, e.is_deleted()) for e in store.history(1, 3)]
    assert entries == [(2, "peer:2", None, False), (3, "me:1", "Tidy up", True)]
    assert store.graph_at(3).get_node("a").is_deleted()
    assert store.graph_at_time(1999) == store.graph_at(1) != store.graph_at(2)
    (change,) = store.diff(1)
    assert (change.key, change.kind, change.paths) == ("a", "changed", ["x"])
    assert (change.before.properties, change.after.properties) == ({}, {"x": 1})
    assert [(c.key, c.kind) for c in store.diff(0, 1)] == [("a", "added"), ("scene", "changed")]
    assert store.graph_at(1).diff(store.graph) == store.diff(1)
    frames = list(store.playback(1))
    assert [frame.graph for frame in frames] == [store.graph_at(n) for n in (2, 3, 4)]
    assert frames[0].changed_keys == ["a"]
    for position in (-1, 5, 2**64):
        with pytest.raises(scenelog.OutOfRangeError):
            store.graph_at(position)


def test_a_snapshot_with_a_gap_costs_no_message(store):
    server = scenelog.create_graph()
    server.receive(message(2))
    store.append_batch([message(1), message(2)])
    snapshot = scenelog.Snapshot.from_dict(server.compact().to_dict())
    assert snapshot.missing == [("peer", 1, 1)]
    with pytest.warns(scenelog.ScenelogWarning, match="may differ"):
        assert [receipt.id for receipt in store.init_from_server(snapshot, [])] == ["peer:1"]
    assert count(store.graph) == 2


def test_catch_up():
    ana, bo = create_graph("ana"), create_graph("bo")
    for store in (ana, bo):
        commit(store, insert(store.session_id), put("scene", "owner", store.session_id))
    assert ana.graph.content_hash() != bo.graph.content_hash()
    ana.append_batch(bo.messages_since(ana.have()))
    bo.append_batch(ana.messages_since(bo.have()))
    assert ana.graph.content_hash() == bo.graph.content_hash()
    assert ana.have() == {"ana": 1, "bo": 1}


def assert_state_adds_up(store):
    state, peer = store.get_state(), create_graph()
    peer.init_from_server(state.snapshot, [entry.msg for entry in state.journal])
    assert peer.graph == store.graph


def test_compact_costs_no_history_and_no_undo(store):
    for _ in range(3):
        store.ack(commit(store).id)
    commit(store)
    assert store.compact().journal_index == 3
    assert ids(entry.msg for entry in store.get_state().journal) == ["me:4"]
    assert len(store.get_state().to_dict()["journal"]) == len(list(store.history())) == 4
    for remaining in (3, 2, 1, 0):
        assert_state_adds_up(store)
        store.undo()
        assert count(store.graph) == remaining
    assert_state_adds_up(store)


@pytest.mark.parametrize(
    "disturb",
    [
        lambda store: store.receive(message(1, put("scene", "count", 50), session="late")),
        lambda store: (store.receive(message(4)), store.prune(Retention(entries=0))),
        lambda store: store.receive(message(4, add(7))),
    ],
)
def test_the_state_adds_up_whatever_follows_a_compact(store, disturb):
    store.append_batch(map(message, (1, 2, 3)))
    store.compact()
    disturb(store)
    assert_state_adds_up(store)


def test_the_state_follows_the_store(store):
    state = store.get_state()
    assert state.journal == []
    sent = commit(store)
    assert not state.journal[0].ack
    store.ack(sent.id)
    store.edit(add())
    assert state.journal[0].ack
    assert (count(state.graph), count(state.edits.start_graph), state.edits.ops) == (2, 1, [add()])
    with pytest.raises(AttributeError, match="read-only"):
        state.lamport_time = 0


def test_prune(store):
    for _ in range(5):
        commit(store)
    assert "me:1" in store.prune(Retention(entries=2)).stopped_by
    report = store.prune(Retention(entries=2, fold_unacknowledged=True))
    assert report == scenelog.PruneReport(folded=3, kept=2, stopped_by=None)
    assert store.prune(Retention(seconds=3600, fold_unacknowledged=True)).folded == 0
    assert count(store.graph) == 5
    with pytest.raises(scenelog.PrunedError):
        store.graph_at(1)
    for limits in ({}, {"entries": 1, "seconds": 1}, {"entries": -1}, {"seconds": float("nan")}):
        with pytest.raises(ValueError, match="entries or seconds"):
            Retention(**limits)


def test_retention_prunes_at_a_checkpoint(path):
    with create_graph(path=path, retention=Retention(entries=10)) as store:
        store.append_batch(map(message, range(1, 101)))
        store.checkpoint()
        assert (store.info().folded, count(store.graph)) == (90, 100)


def test_backup_saves_a_store_in_memory(store, path):
    commit(store)
    assert store.backup(path) == 1
    assert create_graph(path=path).graph == store.graph
    with pytest.raises(scenelog.StoreExistsError):
        store.backup(path)


def test_an_initial_snapshot_seeds_only_a_new_store(path):
    seed = vuer.rtc.create_graph("old")
    seed.edit(vuer.rtc.Operation("scene", "number.add", "count", 10))
    seed.ack(seed.commit().id)
    snapshot = seed.compact()
    for where, expected in ((None, 11), (path, 11), (path, 12)):
        with create_graph("me", initial_snapshot=snapshot, path=where) as store:
            assert commit(store).lamport_time == expected - 9
            assert count(store.graph) == expected


@pytest.mark.parametrize("form", ["object", "dict", "file"])
def test_import_from_vuer(path, tmp_path, form):
    theirs = vuer.rtc.create_graph("old")
    theirs.edit(vuer.rtc.Operation("a", "node.insert", "", tag="Box"))
    theirs.commit()
    theirs.edit(vuer.rtc.Operation("scene", "number.add", "count", 1))
    state, file = theirs.get_state(), tmp_path / "state.json"
    file.write_text(json.dumps(state.to_dict()))
    source = {"object": state, "dict": state.to_dict(), "file": file}[form]
    assert scenelog.import_state(path, source) == []
    with create_graph("old", path=path) as store:
        assert store.graph.has_node("a") and count(store.graph) == 1
        assert ids(store.get_unacked_messages()) == ["old:1", "old:2"]


FORKER = """
import os, scenelog, sys
store = scenelog.create_graph("me", path=sys.argv[1])
op = scenelog.Operation("scene", "number.add", "count", 1)
if os.fork() == 0:
    try:
        store.edit(op)
    except scenelog.ClosedError as error:
        print(error)
    store.close()
    del store
    sys.exit()
assert os.wait()[1] == 0
store.edit(op)
store.commit()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_cannot_touch_its_parents_store(path):
    result = run_python("-c", FORKER, path)
    assert result.returncode == 0 and "forked" in result.stdout
    assert count(create_graph(path=path).graph) == 1


def test_a_script_that_ends_with_pending_edits_is_warned(path):
    edit = "edit(Operation('scene', 'number.add', 'x', 1))"
    script = f"from scenelog import *; store = create_graph(path={str(path)!r}); store.{edit}"
    assert "not committed" in run_python("-c", script).stderr


def test_a_closed_or_read_only_store_takes_no_edit_and_a_closed_one_gives_no_history(path):
    with create_graph("me", path=path) as store:
        commit(store)
        history = store.history()
    for call in (lambda: store.edit(add()), lambda: list(history), lambda: store.graph_at(1)):
        with pytest.raises(scenelog.ClosedError):
            call()
    with create_graph(path=path, read_only=True) as reader, pytest.raises(scenelog.ReadOnlyError):
        reader.edit(add())


def test_subscribers_hear_of_deferred_appends_at_close(path):
    seen = []
    with create_graph(path=path, on_state_change=lambda s: seen.append(len(s.journal))) as store:
        store.append_deferred(message(1))
    assert seen == [1]


def test_paths_and_times_are_taken_as_people_give_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with create_graph(path="~/run.scenelog") as store:
        store.append_batch([message(1), message(2)])
        assert store.position_at_time(datetime.fromtimestamp(1.5, timezone.utc)) == 1
    assert (tmp_path / "run.scenelog").is_dir()
    with pytest.warns(UserWarning, match="path="):
        create_graph("run.scenelog")


def test_the_state_gives_copies(store):
    commit(store)
    state = store.get_state()
    state.journal.clear()
    other = dataclasses.replace(state, session_id="other")
    assert (other.session_id, len(other.journal)) == ("other", 1)
    assert b"scenelog._" not in pickle.dumps(state)


@pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="needs an id of the boot")
def test_runs_without_a_session_id_share_one_that_no_copy_has(path, tmp_path):
    def run(path):
        with create_graph(path=path) as store:
            return commit(store)

    first, *_, last = (run(path) for _ in range(3))
    assert last.clock == {first.session_id: 3}
    assert run(shutil.copytree(path, tmp_path / "copy")).session_id != first.session_id


@pytest.mark.parametrize("url", ["s3://lab/run", Path("gs://lab/run"), "file:///run"])
def test_a_url_is_no_path(store, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for call in (
        lambda: create_graph(path=url),
        lambda: create_graph(path=url, read_only=True),
        lambda: store.backup(url),
        lambda: store.clip(url),
        lambda: scenelog.import_state(url, store.graph),
        lambda: scenelog.record(types.SimpleNamespace(downlink=print), url),
    ):
        with pytest.raises(scenelog.MalformedError, match="is a URL"):
            call()
    result = run_python("-m", "scenelog", "append", url, input="")
    assert result.returncode == 1 and "is a URL" in result.stderr
    assert list(tmp_path.iterdir()) == []
    create_graph(path="./s3:/lab").close()


def test_commits_go_on_after_a_wild_lamport_time(store):
    store.append(message(1, lamport=2**53))
    for x in (1, 2):
        assert commit(store, put("scene", "x", x)).lamport_time == 2**53 + x
    assert store.graph.get_node("scene").get_property("x") == 2
