"""Concurrent text edits, with vuer between the replicas."""

import json
import random

import pytest
import vuer.rtc

import scenelog
from scenelog import CRDTMessage, Operation, Snapshot, create_graph
from scenelog.operations.dispatcher import rebuild_graph


def note(store):
    return store.graph.get_node("scene").get_property("note")


def write(store, otype, operand):
    store.edit(Operation("scene", otype, "note", operand))
    return store.commit()


def through(hub, message):
    """The message as vuer sends it on, after applying it."""
    theirs = vuer.rtc.CRDTMessage.from_dict(json.loads(json.dumps(message.to_dict())))
    hub.receive(theirs)
    return json.loads(json.dumps(hub.get_state().journal[-1].msg.to_dict()))


@pytest.mark.parametrize("seed", range(4))
def test_vuer_applies_our_edits_and_passes_them_on(seed):
    rng, hub = random.Random(seed), vuer.rtc.create_graph("hub")
    writer, reader = create_graph("writer"), create_graph("reader")
    edits = [("text.init", "hello")]
    for _ in range(60):
        position = rng.randrange(12)
        edits += rng.choices(
            [
                ("text.insert", {"position": position, "value": rng.choice(["a", "🦾 é"])}),
                ("text.insert", "end"),
                ("text.delete", {"position": position, "length": 2}),
                ("text.delete", rng.choice([None, 2])),
                ("string.concat", rng.choice([7, {"value": "x", "separator": "-"}])),
            ]
        )
    for edit in edits:
        message = write(writer, *edit)
        passed = through(hub, message)
        assert CRDTMessage.from_dict(passed) == message
        reader.receive(passed)
        assert note(hub) == note(writer) == note(reader)


def test_concurrent_edits_that_pass_through_vuer_keep_their_meaning():
    hub, left, right = vuer.rtc.create_graph("hub"), create_graph("left"), create_graph("right")
    right.receive(through(hub, write(left, "text.init", "hello world")))
    hub.edit(vuer.rtc.Operation("scene", "text.insert", "note", {"position": 0, "value": "> "}))
    bare = hub.commit()
    ours = write(left, "text.insert", {"position": 5, "value": ","})
    theirs = write(right, "text.delete", {"position": 6, "length": 5})
    right.receive(through(hub, ours)), left.receive(through(hub, theirs))
    left.receive(bare), right.receive(bare)
    assert note(left) == note(right) == "> hello, "


def test_a_snapshot_carries_the_ids_as_an_object_and_as_a_dict():
    old = create_graph("old")
    write(old, "text.insert", "hello world")
    old.ack("old:1")
    old.compact()
    snapshot = old.get_snapshot()
    late = write(old, "text.insert", {"position": 0, "value": "Oh, "})
    for given in [snapshot, Snapshot.from_dict(json.loads(json.dumps(snapshot.to_dict())))]:
        new = create_graph("young", initial_snapshot=given)
        write(new, "text.delete", {"position": 5, "length": 6})
        new.receive(late)
        assert note(new) == "Oh, hello"
    assert vuer.rtc.Snapshot.from_dict(snapshot.to_dict()).lamport_time == 1


def typed_into_an_undone_insert(left):
    """Leaves `left` with "Oh, [X]", which neither positions nor the live messages alone give."""
    right = create_graph("right")
    right.receive(write(left, "text.init", "[] world"))
    right.receive(write(left, "text.insert", {"position": 1, "value": "abc"}))
    theirs = [
        write(right, "text.insert", {"position": 3, "value": "X"}),
        write(right, "text.delete", {"position": 6, "length": 6}),
    ]
    left.undo()
    write(left, "text.insert", {"position": 0, "value": "Oh, "})
    for message in theirs:
        left.receive(message)
    assert note(left) == "Oh, [X]"


def test_the_dispatcher_keeps_the_ids_from_call_to_call():
    store = create_graph("left")
    typed_into_an_undone_insert(store)
    state = store.get_state()
    graph = state.snapshot.graph
    for entry in state.journal:
        graph = rebuild_graph(graph, [entry])
    assert graph.get_node("scene").get_property("note") == "Oh, [X]"


@pytest.mark.parametrize("prunes", [False, True])
def test_a_copy_of_an_episode_has_the_same_text(path, tmp_path, prunes):
    with create_graph("left", path=path) as store:
        write(store, "text.init", "hello")
        write(store, "text.insert", {"position": 5, "value": " world"})
        other = create_graph("other")
        other.append_batch([entry.msg for entry in store.history()])
        if prunes:
            store.ack("left:1"), store.ack("left:2")
            assert store.prune(scenelog.Retention(entries=0)).folded == 2
        with store.episode():
            write(store, "text.insert", {"position": 0, "value": "Oh, "})
            other.receive(write(store, "text.insert", {"position": 0, "value": "abc"}))
            store.undo()
            other.append_batch([entry.msg for entry in store.history()])
            write(store, "text.insert", {"position": 0, "value": "> "})
            store.receive(write(other, "text.delete", {"position": 9, "length": 6}))
        assert note(store) == "> Oh, hello"
        store.copy_episodes(tmp_path / "copy", store.episodes())
    with create_graph(path=tmp_path / "copy") as copy:
        assert note(copy) == "> Oh, hello"
