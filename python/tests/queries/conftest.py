import itertools
from collections import Counter

import pytest
from support import message, put

import scenelog


class Recording:
    """Writes timed samples to a store, which it may checkpoint before each read."""

    def __init__(self, store, checkpoints):
        self.store, self._checkpoints = store, checkpoints
        self._sequences, self._lamport = Counter(), itertools.count(1)

    def write(self, timed_ops, session="robot"):
        """Appends a message for each tuple of a timestamp and operations."""
        self.store.append_stream(self._message(session, *timed) for timed in timed_ops)

    def put(self, path, values, start=0, step=10, node="scene", session="robot"):
        timed = ((start + step * n, put(node, path, value)) for n, value in enumerate(values))
        self.write(timed, session)

    def mark(self, label, timestamp):
        """The writers see the mark, so what they write next has a later Lamport time."""
        mark = self.store.mark(label, timestamp=timestamp)
        self._lamport = itertools.count(mark.lamport_time + 1)

    def settled(self):
        if self._checkpoints:
            self.store.checkpoint()
        return self.store

    def table(self, columns, *ends, **options):
        """`columns` may be a string of the scene's properties, with spaces between them."""
        if isinstance(columns, str):
            columns = {path: ("scene", path) for path in columns.split()}
        return self.settled().table(columns, *ends, **options)

    def _message(self, session, timestamp, *ops):
        self._sequences[session] += 1
        sequence, lamport = self._sequences[session], next(self._lamport)
        return message(sequence, *ops, session=session, lamport=lamport, timestamp=float(timestamp))


@pytest.fixture(params=[False, True], ids=["log", "checkpoint"])
def recording(request, path):
    """A checkpoint stores tracks of 16 samples or more as columns, which are read another way."""
    with scenelog.create_graph("me", path=path, arrays="numpy") as store:
        yield Recording(store, request.param)
