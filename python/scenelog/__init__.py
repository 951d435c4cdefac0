"""A crash-safe store for vuer's CRDT scene graphs: a drop-in for the data store of `vuer.rtc`.

store = scenelog.create_graph(session_id="robot", path="run.scenelog")
store.edit(scenelog.Operation(key="arm", otype="node.insert", path="", tag="Box"))
store.commit()  # durable from here on
"""

from . import _native
from ._data.graph import NodeChange
from ._data.messages import RecordLike
from ._data.results import (
    Appended,
    Clipped,
    Divergence,
    Entry,
    Frame,
    Info,
    Mark,
    McapReport,
    Note,
    PruneReport,
    Receipt,
    RemoteInfo,
    Retention,
    Series,
    Synced,
    Track,
)
from ._store.files import import_state
from ._store.table import Table
from .errors import (
    CannotApplyError,
    ClosedError,
    ConflictError,
    DamagedError,
    LockedError,
    MalformedError,
    NewerFormatError,
    NotAStoreError,
    OutOfRangeError,
    PoisonedError,
    PrunedError,
    ReadOnlyError,
    RemoteError,
    ScenelogError,
    ScenelogWarning,
    StorageError,
    StoreExistsError,
    StoreNotFoundError,
    UnconfirmedError,
)
from .operations import (
    apply_message,
    apply_message_mut,
    apply_messages,
    apply_messages_mut,
    apply_operation,
    register_apply_fn,
    registry,
)
from .recorder import Recorder, record
from .store import GraphStore, SendCallback, StateChangeCallback, create_graph
from .types import (
    ClientState,
    CRDTMessage,
    EditBuffer,
    JournalEntry,
    Operation,
    OType,
    SceneGraph,
    SceneNode,
    Snapshot,
    VectorClock,
    compare_clocks,
    create_empty_graph,
    create_initial_snapshot,
    create_initial_state,
    create_vector_clock,
    generate_message_id,
    generate_uuid,
    increment_clock,
    merge_clocks,
)

__version__ = _native.VERSION

__all__ = [
    "Appended",
    "CRDTMessage",
    "CannotApplyError",
    "ClientState",
    "Clipped",
    "ClosedError",
    "ConflictError",
    "DamagedError",
    "Divergence",
    "EditBuffer",
    "Entry",
    "Frame",
    "GraphStore",
    "Info",
    "JournalEntry",
    "LockedError",
    "MalformedError",
    "Mark",
    "McapReport",
    "NewerFormatError",
    "NodeChange",
    "NotAStoreError",
    "Note",
    "OType",
    "Operation",
    "OutOfRangeError",
    "PoisonedError",
    "PruneReport",
    "PrunedError",
    "ReadOnlyError",
    "Receipt",
    "RecordLike",
    "Recorder",
    "RemoteError",
    "RemoteInfo",
    "Retention",
    "SceneGraph",
    "SceneNode",
    "ScenelogError",
    "ScenelogWarning",
    "SendCallback",
    "Series",
    "Snapshot",
    "StateChangeCallback",
    "StorageError",
    "StoreExistsError",
    "StoreNotFoundError",
    "UnconfirmedError",
    "Synced",
    "Table",
    "Track",
    "VectorClock",
    "apply_message",
    "apply_message_mut",
    "apply_messages",
    "apply_messages_mut",
    "apply_operation",
    "compare_clocks",
    "create_empty_graph",
    "create_graph",
    "create_initial_snapshot",
    "create_initial_state",
    "create_vector_clock",
    "generate_message_id",
    "generate_uuid",
    "import_state",
    "increment_clock",
    "merge_clocks",
    "record",
    "register_apply_fn",
    "registry",
]

# Pickles name a class by its module, and private ones may move.
for _public in map(globals().get, __all__):
    if isinstance(_public, type) and _public.__module__.startswith("scenelog._"):
        _public.__module__ = __name__
