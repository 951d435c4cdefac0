"""What is past a limit is refused at once, in bounded memory, with nothing left pending."""

import os
import sys

import pytest
from support import run_python

CAPPED = """
import array, collections.abc, itertools, resource
resource.setrlimit(resource.RLIMIT_AS, (1_500_000 << 10,) * 2)
import numpy as np, scenelog
from scenelog import CRDTMessage, Operation

def put(value):
    return Operation("scene", "string.set", "x", value)

def message(*ops):
    return CRDTMessage("p:1", "p", {"p": 1}, 1, 0.0, list(ops))

class Endless(collections.abc.Mapping):
    __getitem__, __iter__ = str, lambda _: map(str, itertools.count())
    __len__ = lambda _: 10**10

class OnDisk:
    shape = (10**6, 10**6)
    def __array__(self, dtype=None, copy=None):
        return np.ones(self.shape)

VALUES = {
    "a range": range(10**10),
    "a range without a length": range(10**30),
    "9 million numbers": [0] * 9_000_000,
    "a typed array": array.array("b", bytes(50_000_000)),
    "a broadcast array": np.broadcast_to(0.5, (10**5, 10**5)),
    "empty rows": np.zeros(0).reshape(2**31 - 1, 0, 2),
    "strings in an array": np.broadcast_to("a", (10**5, 10**5)),
    "a structured array": np.broadcast_to(np.zeros(1, "f4,f4,f4,f4,f4,f4"), 8_000_000),
    "a broadcast view": memoryview(np.broadcast_to(np.uint8(1), (10**5, 10**5))),
    "shared bytes": [bytes(1 << 20)] * 10_000,
    "a mapping": Endless(),
    "another library's array": OnDisk(),
    "33 dimensions": {"$tensor": {"dtype": "bool", "shape": [1] * 33, "data": b"\\0"}},
}

def refused(name, call, *args):
    try:
        call(*args)
        print("taken:", name, call)
    except scenelog.MalformedError:
        assert not store.has_pending_edits() and store.position == 0, name

for options in ({}, {"arrays": "lists"}, {"arrays": "numpy"}, {"on_send": id}):
    store = scenelog.create_graph(**options)
    for name, value in VALUES.items():
        as_dict = {**vars(message()), "ops": [vars(put(value))]}
        if name != "33 dimensions":
            refused(name, store.edit_batch, [put(1), put(value)])
            refused(name, put(value).to_dict)
        refused(name, store.receive, as_dict)
        refused(name, store.append_deferred, as_dict)
        refused(name, store.append_stream, [as_dict])
    refused("endless edits", store.edit_batch, itertools.repeat(put(bytes(1 << 20))))
    refused("endless operations", store.receive, {**vars(message()), "ops": range(10**10)})
    refused("64 MiB and an envelope", store.edit, put(bytes((64 << 20) - 60)))

frame, number = np.ones((2160, 3840, 3), "u1"), Operation("scene", "number.set", "x" * 2000, 1.5)
refused("a 4K frame as lists", store.edit, put(frame))
refused("endless small edits", store.edit_batch, itertools.repeat(number))
store = scenelog.create_graph()
store.edit(put(frame))
print(store.commit().ops[0].value.shape)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory():
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    result = run_python("-W", "ignore", "-c", CAPPED, env=env)
    assert (result.returncode, result.stdout) == (0, "(2160, 3840, 3)\n"), result.stderr
