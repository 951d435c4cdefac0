"""What a value may be, and how it comes back."""

import array
import collections
import datetime
import math
import types

import numpy as np
import pytest
from support import commit, put, run_python

import scenelog


def stored(store, value):
    commit(store, put("scene", "x", value))
    return store.graph.get_node("scene").get_property("x")


def nested(levels, width=1):
    value = 0
    for _ in range(levels):
        value = [value] * width
    return value


EXACT = [None, True, 3, 3.0, -0.0, math.nan, -math.inf, -(2**63), 2**64 - 1, "é😀\0", b"\0\xff"]
EXACT += [[1, 2.0, [False]], {"b": 1, "a": {}}, {"$bytes": "AA=="}, nested(128)]


def test_values_come_back_exactly_after_a_restart(path):
    with scenelog.create_graph("me", path=path) as store:
        commit(store, *(put("scene", str(index), value) for index, value in enumerate(EXACT)))
    with scenelog.create_graph("me", path=path) as store:
        assert repr(list(store.graph.get_node("scene").properties.values())) == repr(EXACT)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((1, (2,)), [1, [2]]),
        ({7}, [7]),
        (range(2), [0, 1]),
        (collections.deque([1]), [1]),
        (array.array("d", [1]), [1.0]),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"ab"), b"ab"),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        ({1: "a", np.int8(2): "b"}, {"1": "a", "2": "b"}),
        (2**64, float(2**64)),
        (scenelog.OType.NODE_INSERT, "node.insert"),
        (np.arange(4).reshape(2, 2).T, [[0, 2], [1, 3]]),
        (np.array([0.5], dtype=np.float16), [0.5]),
        (np.array(1.5), 1.5),
        ([np.float32(0.5), np.float64(1), np.longdouble(2)], [0.5, 1.0, 2.0]),
        ([np.uint64(2**64 - 1), np.bool_(True), np.str_("a")], [2**64 - 1, True, "a"]),
    ],
)
def test_other_types_become_plain_values(store, given, expected):
    assert repr(stored(store, given)) == repr(expected)


def test_values_are_copied_at_the_edit(store):
    position, tags = np.zeros(3), {"tags": ["a"]}
    store.edit_batch([put("scene", "position", position), put("scene", "data", tags)])
    position += 1
    tags["tags"].append("b")
    sent = store.commit()
    assert [op.value for op in sent.ops] == [[0, 0, 0], {"tags": ["a"]}]
    sent.ops[0].value.clear()
    assert store.graph.get_node("scene").get_property("position") == [0, 0, 0]


def cyclic():
    value = {}
    value["twice"] = [value, value]
    return value


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (cyclic, "contains itself"),
        (lambda: nested(129), "128 levels"),
        (lambda: nested(100_000), "128 levels"),
        (lambda: ["x" * 2**20] * 2**20, "64 MiB"),
        (lambda: [0, {"when": datetime.date.min}], r"value\[1\]\.when: .* datetime.date "),
        (lambda: np.array([1j]), "complex"),
        (lambda: np.clongdouble(1j), "cannot be stored"),
        (lambda: {(1, 2): 3}, "not a string"),
        (lambda: "\ud800", "surrogate"),
        (lambda: 10**400, "too large"),
    ],
)
def test_a_bad_value_is_refused_and_nothing_is_buffered(store, make, complaint):
    with pytest.raises(scenelog.MalformedError, match=complaint):
        store.edit_batch([put("scene", "fine", 1), put("scene", "x", make())])
    assert not store.has_pending_edits()


def test_the_successors_dialect_is_refused_by_name():
    op = {"key": "a", "otype": "text.insert", "path": "t", "value": "x", "position": 0}
    with pytest.raises(scenelog.MalformedError, match="vuer-rtc"):
        scenelog.Operation.from_dict(op)


def test_the_package_needs_neither_numpy_nor_vuer():
    code = "import sys, scenelog.view; print({'numpy', 'vuer', 'aiohttp'} & set(sys.modules))"
    assert run_python("-c", code).stdout == "set()\n"
