"""The data types, under the names of `vuer.rtc.types`."""

from ._data.graph import SceneGraph, SceneNode, create_empty_graph
from ._data.messages import (
    CRDTMessage,
    EulerValue,
    Operation,
    OType,
    QuaternionValue,
    Vector3Value,
    VectorClock,
    create_vector_clock,
)
from ._data.state import (
    ClientState,
    EditBuffer,
    JournalEntry,
    Snapshot,
    create_initial_snapshot,
    create_initial_state,
)
from ._native import (
    compare_clocks,
    generate_message_id,
    generate_uuid,
    increment_clock,
    merge_clocks,
)

__all__ = [
    "CRDTMessage",
    "ClientState",
    "EditBuffer",
    "EulerValue",
    "JournalEntry",
    "OType",
    "Operation",
    "QuaternionValue",
    "SceneGraph",
    "SceneNode",
    "Snapshot",
    "Vector3Value",
    "VectorClock",
    "compare_clocks",
    "create_empty_graph",
    "create_initial_snapshot",
    "create_initial_state",
    "create_vector_clock",
    "generate_message_id",
    "generate_uuid",
    "increment_clock",
    "merge_clocks",
]
