"""The state that a store shows after `compact()`, and the snapshot under it."""

from support import commit, count, message, put

import scenelog


def test_the_journal_breaks_ties_by_id_as_the_store_does(store):
    store.append(message(1))
    assert store.compact().journal_index == 1
    store.append_batch(message(n, put("scene", "x", n), lamport=5) for n in (11, 9, 10))
    state = store.get_state()
    assert [entry.msg.id for entry in state.journal] == ["peer:9", "peer:10", "peer:11"]
    rebuilt = scenelog.apply_messages(state.snapshot.graph, [e.msg for e in state.journal])
    assert rebuilt.content_hash() == store.graph.content_hash()


def test_the_snapshot_is_the_base(store):
    for _ in range(5):
        commit(store)
    store.prune(scenelog.Retention(entries=2, fold_unacknowledged=True))
    snapshot = store.get_snapshot()
    assert (count(snapshot.graph), snapshot.lamport_time) == (3, 3)
    assert snapshot.to_dict() == store.get_state().to_dict()["snapshot"]
