"""Drives vuer and scenelog with the same random edits. SCENELOG_SEEDS sets how many runs."""

import copy
import os
import random

import pytest
import vuer.rtc

import scenelog

SEEDS = range(int(os.environ.get("SCENELOG_SEEDS", 12)))


def random_op(rng, graph):
    """An operation on which vuer is sound: each property keeps one type."""

    def number():
        return rng.choice([rng.randint(-3, 3), rng.uniform(-2, 2)])

    def numbers(size):
        return [number() for _ in range(size)]

    def word():
        return rng.choice(["", "a", "arm", "ß", "🦾", "two words"])

    key, otype = rng.choice(list(graph.nodes)), rng.choice(list(scenelog.OType)[:-2]).value
    family = otype.split(".")[0]
    if otype == "node.remove" and key != "scene":
        return {"key": key, "otype": otype, "path": ""}
    if family == "node":
        place = {"key": f"n{rng.randrange(12)}", "parent_key": rng.choice([key, None, "absent"])}
        return {"otype": "node.insert", "path": "", "value": {"number": number()}, **place}
    by_type = {
        "string.concat": rng.choice([word(), {"value": word(), "separator": "-"}]),
        "text.insert": rng.choice([word(), {"position": rng.randrange(6), "value": word()}]),
        "text.delete": {"position": rng.randrange(6), "length": rng.randrange(3)},
        "vector3.applyQuaternion": [rng.uniform(-1, 1) for _ in range(4)],
        "array.push": word(),
        "array.remove": word(),
    }
    by_family = {
        "number": number(),
        "string": word(),
        "text": word(),
        "boolean": rng.random() < 0.5,
        "vector3": numbers(3),
        "euler": numbers(3),
        "quaternion": numbers(4),
        "color": f"#{rng.getrandbits(24):06x}",
        "array": [word(), word()],
        "object": {word(): numbers(2)},
    }
    # vuer leaves a union in hash order, so unions have a property of their own.
    path = "union" if otype == "array.union" else family
    return {
        "key": key,
        "otype": otype,
        "path": path,
        "value": by_type.get(otype, by_family[family]),
    }


def assert_same(theirs, ours):
    """Wall-clock times and nodes' clocks differ on purpose; see docs/operations.md."""
    assert list(ours.nodes) == list(theirs.nodes)
    for key, expected in theirs.nodes.items():
        found = ours.nodes[key]
        for field in ("tag", "name", "children", "lamport_time"):
            assert getattr(found, field) == getattr(expected, field), (key, field)
        assert found.is_deleted() == expected.is_deleted()
        assert list(found.properties) == list(expected.properties)
        for path, value in expected.properties.items():
            if path == "union":
                assert sorted(found.properties[path]) == sorted(value)
            elif path == "vector3":  # The last bit of a sine depends on the platform's library.
                assert found.properties[path] == pytest.approx(value, rel=1e-9, abs=1e-9)
            else:
                assert repr(found.properties[path]) == repr(value), (key, path)


def without_ids(op):
    """What an operation is to vuer. A session puts a text edit in an object, with ids."""
    if op["otype"] == "text.init":
        return {**op, "tag": None}
    if op["otype"] in ("text.insert", "text.delete", "string.concat"):
        operand = op["value"] if isinstance(op["value"], dict) else {"value": op["value"]}
        return {**op, "value": {name: it for name, it in operand.items() if name != "$ids"}}
    return op


def untimed(messages):
    dicts = [message.to_dict() for message in messages]
    return [{**it, "timestamp": None, "ops": list(map(without_ids, it["ops"]))} for it in dicts]


@pytest.mark.parametrize("seed", SEEDS)
def test_stores_agree(seed, path):
    rng, their_sent, our_sent = random.Random(seed), [], []
    theirs = vuer.rtc.create_graph("me", their_sent.append)
    ours = scenelog.create_graph("me", our_sent.append, path=path)
    peer_count = 0
    for _ in range(200):
        action = rng.choice(["edit"] * 8 + ["commit"] * 3 + ["cancel", "undo", "peer", "restart"])
        if action == "edit":
            op = random_op(rng, theirs.graph)
            theirs.edit(vuer.rtc.Operation(**copy.deepcopy(op)))
            ours.edit(scenelog.Operation(**op))
        elif action == "cancel":
            theirs.cancel_edits(), ours.cancel_edits()
        elif action == "undo":
            # vuer redoes in the wrong order after two undos, and fails to undo an insert that a
            # peer has built on. So this undoes one new edit, and perhaps redoes it.
            op = vuer.rtc.Operation(**random_op(rng, theirs.graph))
            redo = rng.random() < 0.5
            for store in (theirs, ours):
                store.edit(copy.deepcopy(op))
                store.undo()
            assert_same(theirs.graph, ours.graph)
            if redo:
                theirs.redo(), ours.redo()
        else:
            theirs.commit(), ours.commit()
        if action == "peer":
            peer_count += 1
            clock, lamport = {"peer": peer_count}, theirs.get_state().lamport_time + 1
            ops = [vuer.rtc.Operation(**random_op(rng, theirs.graph))]
            msg = vuer.rtc.CRDTMessage(f"peer:{peer_count}", "peer", clock, lamport, 1.0, ops)
            theirs.receive(copy.deepcopy(msg)), ours.receive(msg)
        elif action == "restart":
            ours.close()
            ours = scenelog.create_graph("me", our_sent.append, path=path)

        assert_same(theirs.graph, ours.graph)
        assert ours.has_pending_edits() == theirs.has_pending_edits()
        for field in ("lamport_time", "vector_clock"):
            assert getattr(ours.get_state(), field) == getattr(theirs.get_state(), field)
    ours.cancel_edits()
    ours.close()
    assert untimed(our_sent) == untimed(their_sent) != []


@pytest.mark.parametrize("seed", SEEDS)
def test_dispatchers_agree(seed):
    rng = random.Random(seed)
    theirs, ours = vuer.rtc.create_empty_graph(), scenelog.create_empty_graph()
    for sequence in range(1, 300):
        # Out of order, to meet the last-write-wins guard.
        lamport = sequence + rng.randrange(20)
        ops = [vuer.rtc.Operation(**random_op(rng, theirs)) for _ in range(2)]
        msg = vuer.rtc.CRDTMessage(f"a:{sequence}", "a", {}, lamport, 1.0, ops)
        scenelog.apply_message_mut(ours, msg)
        vuer.rtc.apply_message_mut(theirs, msg)
        assert_same(theirs, ours)
