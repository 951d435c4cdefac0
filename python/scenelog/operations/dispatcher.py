"""Applies operations and messages to a graph, in the order given.

Each function is all or nothing: after `MalformedError` or `CannotApplyError`, the graph is as it
was. Meta operations do nothing here; a store gives them meaning.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._data.graph import SceneGraph, SceneNode
from .._data.messages import CRDTMessage, Operation, OType, RecordLike, VectorClock
from .._data.records import now
from .._data.state import JournalEntry
from .._native import merge_clocks
from ..errors import CannotApplyError
from ._scratch import write_back
from .registry import registry

__all__ = [
    "CRDTMessage",
    "OType",
    "Operation",
    "OperationMeta",
    "SceneGraph",
    "SceneNode",
    "apply_message",
    "apply_message_mut",
    "apply_messages",
    "apply_messages_mut",
    "apply_operation",
    "merge_clocks",
    "rebuild_graph",
]


class OperationMeta:
    """What an operation takes from the message that carries it.

    `timestamp` defaults to the present, and `clock` is what a new node gets.
    """

    def __init__(
        self,
        lamport_time: int,
        session_id: str = "",
        timestamp: float | None = None,
        *,
        clock: VectorClock | None = None,
    ) -> None:
        self.lamport_time = lamport_time
        self.session_id = session_id
        self.timestamp = now() if timestamp is None else timestamp
        self.clock = clock or {}


class _Step(NamedTuple):
    op: Operation
    meta: OperationMeta
    is_undone: bool = False


_INSERTS = (OType.TEXT_INSERT, OType.STRING_CONCAT)


def apply_operation(graph: SceneGraph, op: RecordLike, meta: OperationMeta) -> None:
    """Applies one operation in place."""
    _apply(graph, [_Step(_operation(op), meta)])


def apply_message_mut(graph: SceneGraph, msg: RecordLike) -> None:
    """Applies one message in place."""
    apply_messages_mut(graph, [msg])


def apply_messages_mut(graph: SceneGraph, messages: Iterable[RecordLike]) -> None:
    """Applies messages in place."""
    _apply(graph, [step for message in messages for step in _steps(message)])


def apply_message(graph: SceneGraph, msg: RecordLike) -> SceneGraph:
    """A new graph: `graph` after the message."""
    return apply_messages(graph, [msg])


def apply_messages(graph: SceneGraph, messages: Iterable[RecordLike]) -> SceneGraph:
    """A new graph: `graph` after the messages."""
    result = graph.copy()
    apply_messages_mut(result, messages)
    return result


def rebuild_graph(
    snapshot_graph: SceneGraph,
    journal_entries: Iterable[JournalEntry],
    pending_ops: Iterable[RecordLike] | None = None,
    lamport_time: int = 0,
    session_id: str = "",
) -> SceneGraph:
    """A new graph: `snapshot_graph`, the entries that are not undone, then `pending_ops`."""
    result, meta = snapshot_graph.copy(), OperationMeta(lamport_time, session_id)
    steps = [s for it in journal_entries for s in _steps(it.msg, it.deleted_at is not None)]
    _apply(result, steps + [_Step(_operation(op), meta) for op in pending_ops or ()])
    return result


def _operation(op: Any) -> Operation:
    return Operation.from_dict(op) if isinstance(op, Mapping) else op


def _steps(message: Any, is_undone: bool = False) -> list[_Step]:
    msg = CRDTMessage.from_dict(message) if isinstance(message, Mapping) else message
    # vuer's `from_dict` leaves msgpack's extensions in a dataclass's fields.
    timestamp = _native.plain(msg.timestamp)
    meta = OperationMeta(msg.lamport_time, msg.session_id, timestamp, clock=msg.clock)
    # Others may have typed among the characters of an insert that is undone.
    ops = (op for op in map(_operation, msg.ops) if not is_undone or op.otype in _INSERTS)
    return [_Step(op, meta, is_undone) for op in ops]


def _apply(graph: SceneGraph, steps: list[_Step]) -> None:
    before = _native.Graph.of(graph.root_key, _reachable(graph, [step.op for step in steps]))
    # vuer's own graph has no place for the runs of texts.
    texts = graph._texts(before.keys()) if isinstance(graph, SceneGraph) else []
    after = before.with_texts(texts) if texts else before
    for op, meta, is_undone in steps:
        if op.otype in _native.OPERATION_TYPES or not registry.has(op.otype):
            # vuer's own OperationMeta has no clock.
            clock = getattr(meta, "clock", {})
            origin = meta.lamport_time, str(meta.session_id)
            after = after.apply(op, *origin, meta.timestamp, clock, is_undone)
        elif op.key in after:
            node = SceneNode(*after.node(op.key))
            registry.apply(node, op, meta.lamport_time)
            after = after.with_nodes(graph.root_key, [node])
        else:
            raise CannotApplyError(f"{op.otype} cannot apply: there is no node {op.key!r}")
    write_back(graph.nodes, before, after)
    edited = after.texts(None)
    if (texts or edited) and isinstance(graph, SceneGraph):
        graph._set_texts(after.keys(), edited)


def _reachable(graph: SceneGraph, ops: list[Operation]) -> list[SceneNode]:
    """The nodes that `ops` may read or change. The others need not go to the core and back."""
    keys = {op.key for op in ops}
    moving = (OType.NODE_MOVE, OType.NODE_REPLACE)
    attaching = (op for op in ops if op.otype in (OType.NODE_INSERT, *moving))
    keys |= {_native.plain(op.parent_key) or graph.root_key for op in attaching}
    if any(op.otype in moving for op in ops):
        keys = _with_ancestors(graph, keys)
    elif removed := {op.key for op in ops if op.otype == OType.NODE_REMOVE}:
        keys |= {key for key, node in graph.nodes.items() if not removed.isdisjoint(node.children)}
    return [graph.nodes[key] for key in keys if key in graph.nodes]


def _with_ancestors(graph: SceneGraph, keys: set[str]) -> set[str]:
    """A move leaves its parents, and is refused if it would make a cycle."""
    parents = defaultdict(list)
    for key, node in graph.nodes.items():
        for child in node.children:
            parents[child].append(key)
    found: set[str] = set()
    while keys:
        found |= keys
        keys = {parent for key in keys for parent in parents[key]} - found
    return found
