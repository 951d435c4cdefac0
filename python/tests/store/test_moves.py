"""`node.move` and `node.replace`, and what the real vuer makes of an export."""

import copy
import json
import pickle
import random
import subprocess
import sys
import warnings

import msgpack
import numpy as np
import pytest
import vuer.rtc
from support import commit, insert, message, move, put, remove, replace

import scenelog
from scenelog import CannotApplyError, Operation, OType, ScenelogWarning, create_graph
from scenelog.operations.registry import _functions


@pytest.mark.parametrize("name", ["NODE_MOVE", "NODE_REPLACE"])
def test_otype_has_both_but_lists_neither(name):
    otype, text = getattr(OType, name), name.lower().replace("_", ".")
    assert (otype, otype.value, otype.name) == (text, text, name)
    assert OType(text) is pickle.loads(pickle.dumps(otype)) is copy.deepcopy(otype) is otype
    assert len(OType) == 34 and otype not in list(OType) and name not in OType.__members__
    assert type(Operation("a", otype, "").to_dict()["otype"]) is str
    with pytest.raises(ValueError):
        OType("node.other")


def test_edits_take_every_form_and_are_stored_sent_and_undone(path):
    peer = create_graph("peer")
    with create_graph("me", lambda msg: peer.receive(msg.to_dict()), path=path) as store:
        commit(store, insert("hand"), insert("cup", full=True), insert("lid", "cup"))
        before = store.graph
        store.edit(move("cup", "hand"))
        store.edit({"key": "lid", "otype": "node.move", "parentKey": "hand", "value": {"index": 0}})
        store.edit(vuer.rtc.Operation("cup", "node.replace", "", {"mass": 2}, "Cone", "hand"))
        assert store.commit().ops[0] == move("cup", "hand")
    with create_graph("me", path=path) as store:
        cup = store.graph.get_node("cup")
        assert (cup.tag, cup.properties) == ("Cone", {"mass": 2})
        assert store.graph.get_node("hand").children == ["lid", "cup"]
        assert store.graph == peer.graph
        store.undo()
        assert store.graph == before


def test_a_replace_holds_tensors_and_a_numpy_index_is_a_number():
    with create_graph("me", arrays="numpy") as store:
        commit(store, insert("a"), replace("b", points=np.eye(3)), move("b", index=np.int64(0)))
        assert isinstance(store.graph.get_node("b").properties["points"], np.ndarray)
        assert store.graph.get_node("scene").children == ["b", "a"]


def test_receipts_have_notes_and_give_no_warning(store, recwarn):
    commit(store, insert("a"), insert("b", "a"), insert("gone"), remove("gone"))
    ops = insert("b", "scene"), insert("gone"), move("a", "b"), replace("a", "absent")
    notes = store.receive(message(1, *ops, lamport=9)).notes
    kinds = ["not_moved", "still_removed", "skipped", "not_attached"]
    assert [note.kind for note in notes] == kinds
    assert "node.move" in notes[0].text and "node.replace" in notes[1].text
    assert not recwarn


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        (insert("cup", "hand", x=1), "node.move"),
        (insert("gone", x=1), "node.replace"),
        (replace("cup", "absent", x=1), "not attached"),
    ],
)
def test_an_edit_that_falls_short_warns_once_at_its_call(store, op, advice):
    commit(store, insert("hand"), insert("cup"), insert("gone"), remove("gone"))
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        store.edit(op)
        (warning,) = given
        for _ in range(100):
            commit(store, op)
    assert given == [warning] and advice in str(warning.message)
    assert (warning.category, warning.filename) == (ScenelogWarning, __file__)
    assert store.graph.get_node(op.key).properties == {"x": 1}


def test_an_impossible_move_raises_and_buffers_nothing(store):
    with pytest.raises(CannotApplyError, match="below it"):
        store.edit_batch([insert("a"), insert("b", "a"), move("a", "b")])
    assert not store.has_pending_edits()


@pytest.mark.parametrize("seed", range(20))
def test_the_apply_functions_agree_with_a_store(store, seed):
    rng, graph = random.Random(seed), scenelog.create_empty_graph()

    def any_op():
        key, parent = rng.choice("abcdef"), rng.choice([None, *"abcdef"])
        properties = {name: rng.randrange(2) for name in rng.sample("xyz", rng.randrange(4))}
        new = replace(key, parent, name=rng.choice("AB"), **properties)
        moves = [move(key, parent), move(key, parent, rng.randrange(3))]
        return rng.choice([insert(key, parent), new, replace(key, parent), remove(key), *moves])

    for sequence in range(1, 100):
        msg = message(sequence, *(any_op() for _ in range(rng.randint(1, 3))))
        notes = store.receive(msg).notes
        skipped = {n.index for n in notes if n.kind == "skipped"}
        if any(msg.ops[index].otype == "node.move" for index in skipped):
            with pytest.raises(CannotApplyError):
                scenelog.apply_message_mut(graph, msg)
            msg.ops = [op for index, op in enumerate(msg.ops) if index not in skipped]
        scenelog.apply_message_mut(graph, msg)
        assert graph == store.graph
        for key, node in store.graph.nodes.items():
            assert list(graph.nodes[key].properties) == list(node.properties)


def test_a_program_s_own_node_move_stays_its_own_outside_stores(store):
    graph = scenelog.apply_message(store.graph, commit(store, insert("a"), insert("b")))
    try:
        scenelog.register_apply_fn("node.move")(lambda node, op, _: node.set_property("own", 1))
        graph = scenelog.apply_message(graph, commit(store, move("a", "b")))
    finally:
        del _functions["node.move"]
    assert graph.get_node("a").properties == {"own": 1}
    assert store.graph.get_node("b").children == ["a"]


def vuer_reads(form, data):
    """The graph that vuer gets from an export, or None if it raises."""
    graph = vuer.rtc.create_empty_graph()
    if form == "snapshot":
        return vuer.rtc.Snapshot.from_dict(json.loads(data)).graph
    if form == "msgpack":
        (dicts := msgpack.Unpacker()).feed(data)
    else:
        dicts = map(json.loads, data.splitlines())
    try:
        return vuer.rtc.apply_messages(graph, [vuer.rtc.CRDTMessage.from_dict(d) for d in dicts])
    except (TypeError, ValueError):
        return None


@pytest.mark.parametrize(
    "op",
    [
        move("a", "b"),
        replace("a"),
        put("a", "p", b"bytes"),
        put("a", "p", [{"$bytes": "text"}]),
        put("a", "p", {"$tensor": {"dtype": "bool", "shape": [], "data": b"1"}}),
        put("a", "p", np.zeros(1)),
        put("a", "p", [float("inf"), 2**64 - 1, {"$bytes": 1}]),
        put("a", "clock", 1),
        Operation("a", "array.union", "p", [[1]]),
        Operation("a", "array.union", "p", 1),
        Operation("a", "text.insert", "text", {"position": 1.0, "value": "!"}),
        Operation("a", "text.delete", "text", 2.0),
        Operation("a", "text.delete", "text", 2),
    ],
)
def test_export_warns_exactly_when_vuer_gets_another_scene(path, op):
    def scene(graph):
        return {key: (n.tag, n.children, repr(n.properties)) for key, n in graph.nodes.items()}

    with create_graph("me", path=path, arrays="numpy") as store:
        commit(store, insert("a", text="abc"), insert("b"), op)
    for form in ("jsonl", "msgpack", "snapshot"):
        command = [sys.executable, "-m", "scenelog", "export", path, "--format", form]
        ran = subprocess.run(command, capture_output=True, timeout=120)
        theirs = vuer_reads(form, ran.stdout)
        is_read = theirs is not None and scene(theirs) == scene(store.graph)
        assert (ran.returncode, b"vuer" in ran.stderr) == (0, not is_read), form
