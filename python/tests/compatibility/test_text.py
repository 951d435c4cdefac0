"""Concurrent text edits, with vuer between the replicas."""

import json
import random

import pytest
import vuer.rtc

from scenelog import CRDTMessage, Operation, Snapshot, create_graph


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
