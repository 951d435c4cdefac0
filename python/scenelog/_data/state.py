"""vuer's containers for a client's state."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from .graph import SceneGraph, create_empty_graph
from .messages import CRDTMessage, Operation, VectorClock
from .records import Record

E = TypeVar("E", bound="JournalEntry")


@dataclass
class JournalEntry(Record):
    """A message, whether a peer has acknowledged it, and the time of its undo if it is undone."""

    _kind = "JournalEntry"

    msg: CRDTMessage
    ack: bool = False
    deleted_at: float | None = None

    def is_deleted(self) -> bool:
        """Whether the message is undone."""
        return self.deleted_at is not None

    @classmethod
    def _from_core(cls: type[E], fields: Any) -> E:
        return cls(CRDTMessage._from_core(fields[0]), *fields[1:])


@dataclass
class EditBuffer(Record):
    """Operations that wait for a commit, and the graph without them."""

    _kind = "EditBuffer"

    ops: list[Operation] = field(default_factory=list)
    start_graph: SceneGraph | None = None

    def is_empty(self) -> bool:
        """Whether nothing waits."""
        return not self.ops

    def add(self, op: Operation) -> None:
        """Adds an operation to this object alone. To change a store, use its `edit`."""
        self.ops.append(op)

    def clear(self) -> list[Operation]:
        """Empties this object, and returns its operations."""
        ops, self.ops, self.start_graph = self.ops, [], None
        return ops

    @classmethod
    def _from_core(cls, fields: Any) -> "EditBuffer":
        ops, start = fields
        graph = None if start is None else SceneGraph._from_core(start)
        return cls([Operation(*op) for op in ops], graph)


@dataclass
class Snapshot(Record):
    """A graph, with the clocks and the number of the messages that went into it."""

    _kind = "Snapshot"

    graph: SceneGraph
    vector_clock: VectorClock
    lamport_time: int
    journal_index: int
    missing: list[tuple[str, int, int]] = field(default_factory=list, kw_only=True)
    """Messages that the clock covers and the graph lacks: session, first and last sequence."""
    texts: list[Any] = field(default_factory=list, kw_only=True, repr=False)
    """The ids of the characters in the graph's texts, by which a replica places others' edits."""

    def __post_init__(self) -> None:
        if not self.texts and isinstance(self.graph, SceneGraph):
            self.texts = self.graph._texts()

    @classmethod
    def _from_core(cls, fields: Any) -> "Snapshot":
        return cls(SceneGraph._from_core(fields[0]), *fields[1:4], missing=fields[4])


@dataclass
class ClientState(Record):
    """All that one client holds: `graph` is `snapshot`, then `journal`, then `edits`."""

    _kind = "ClientState"

    session_id: str
    graph: SceneGraph
    journal: list[JournalEntry]
    edits: EditBuffer
    snapshot: Snapshot
    lamport_time: int
    vector_clock: VectorClock

    @classmethod
    def _from_core(cls, fields: Any) -> "ClientState":
        session_id, graph, journal, edits, snapshot, *clocks = fields
        return cls(
            session_id,
            SceneGraph._from_core(graph),
            [JournalEntry._from_core(entry) for entry in journal],
            EditBuffer._from_core(edits),
            Snapshot._from_core(snapshot),
            *clocks,
        )


def create_initial_snapshot(graph: SceneGraph | None = None) -> Snapshot:
    """A snapshot of `graph`, or of the empty scene, with empty clocks."""
    return Snapshot(graph or create_empty_graph(), {}, 0, 0)


def create_initial_state(session_id: str, snapshot: Snapshot | None = None) -> ClientState:
    """The state of a client that starts from `snapshot`, or from the empty scene."""
    start = snapshot or create_initial_snapshot()
    clocks = start.lamport_time, dict(start.vector_clock)
    return ClientState(session_id, start.graph.copy(), [], EditBuffer(), start, *clocks)
