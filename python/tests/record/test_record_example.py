"""The example rig, whose processes are all killed, and which then carries on."""

import math
import signal
import sys

import pytest
from support import ROOT, run_python

import scenelog

EXAMPLE = ROOT / "python/examples/cup.py"


def written(store, start, key, path):
    """The values that the entries after `start` gave a property, and the sessions that wrote it."""
    messages = (entry.msg for entry in store.history(start))
    found = [(op, m.session_id) for m in messages for op in m.ops]
    found = [(op.value, session) for op, session in found if (op.key, op.path) == (key, path)]
    return [value for value, _ in found], {session for _, session in found}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_the_arm_goes_on_from_where_it_was_killed(path):
    killed = run_python(EXAMPLE, path, "--port=0", "--kill")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    with scenelog.create_graph(path=path, read_only=True) as store:
        # The kill may have cost the last few samples, but the cup is in one place.
        graph, position = store.graph, store.position
        assert graph.get_node("grip").children + graph.get_node("table").children == ["cup"]
        stopped = graph.get_node("robot").get_property("wrist")
        assert math.dist(stopped, (-0.5, 3)) > 0.1 and math.dist(stopped, (0, 3.5)) > 0.1

    ended = run_python(EXAMPLE, path, "--port=0")
    assert ended.returncode == 0, ended.stderr
    assert "ScenelogWarning" not in ended.stderr, ended.stderr
    with scenelog.create_graph(path=path, read_only=True) as store:
        wrists, parent = written(store, position, "robot", "wrist")
        assert list(wrists[0]) == list(stopped) and math.dist(wrists[-1], (0, 3.5)) < 0.01
        hands, child = written(store, position, "$input/HAND_MOVE", "value")
        assert len(hands[-1]["right"]) == 400 and parent.isdisjoint(child)
        assert store.graph.get_node("grip").children == ["cup"]
        ops = [op for entry in store.history() for op in entry.msg.ops]
        assert [op.key for op in ops if op.otype == "node.insert"].count("cup") == 1
        assert {"grasp", "connection 1 ends"} <= {mark.label for mark in store.marks()}
