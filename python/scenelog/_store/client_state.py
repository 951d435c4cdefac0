"""A store as vuer's `ClientState`, and the shorter journal that `compact()` shows in it."""

from copy import deepcopy
from dataclasses import fields, replace
from itertools import takewhile
from typing import Any, NoReturn

from .._data.graph import SceneGraph
from .._data.messages import OType
from .._data.results import Entry, Info
from .._data.state import ClientState, EditBuffer, JournalEntry, Snapshot
from .._native import merge_clocks
from .history import History

_Split = tuple[Snapshot, list[JournalEntry]]


class Compactable(History):
    """Splits history into a snapshot and a journal. The store itself keeps all of it."""

    # The graph at the position `journal_index`, from the last `compact()`.
    _cut: Snapshot | None = None
    # Whether the store had reached its remote by then. The first sync may give it another base.
    _had_joined = False

    def _move_cut(self) -> None:
        """Moves the cut up to the first entry that is not acknowledged."""
        info = self.info()
        if self._had_joined != _has_joined(info):
            self._cut, self._had_joined = None, _has_joined(info)
        now = Snapshot._from_core(self._core.snapshot())
        if not info.unacknowledged and self.position == info.entries:
            self._cut = replace(now, journal_index=info.entries)
            return
        start = self.get_snapshot()
        clock, lamport_time, position = start.vector_clock, start.lamport_time, 0
        for entry in takewhile(lambda entry: entry.ack, self.history(start.journal_index)):
            msg, position = entry.msg, entry.position
            clock = merge_clocks(clock, {msg.session_id: msg.clock.get(msg.session_id, 0)})
            lamport_time = max(lamport_time, msg.lamport_time)
        if position > info.earliest_position:
            graph = self.graph_at(position)
            self._cut = Snapshot(graph, clock, lamport_time, position, missing=now.missing)

    def get_snapshot(self) -> Snapshot:
        """The base, or the last `compact()`. The state's journal starts from it, unless a message
        has come that sorts behind the base's writes to its node. To send both, use `get_state`.
        """
        split = self._split_at_cut()
        return split[0] if split else Snapshot._from_core(self._core.base())

    def _split(self) -> _Split:
        """A snapshot, and the journal that leads from it to the stored graph."""
        if split := self._split_at_cut():
            return split
        whole = self._whole_state()
        return whole.snapshot, whole.journal

    def _split_at_cut(self) -> _Split | None:
        if (cut := self._cut) is None or self._had_joined != _has_joined(self.info()):
            return None
        last = self.position
        stream = self._core.sorted_entries(cut.journal_index, last)
        tail = list(self._iterate(stream, Entry._from_core))
        if len(tail) < last - cut.journal_index or not _applies_after(tail, cut):
            self._cut = None
            return None
        return deepcopy(cut), [JournalEntry(e.msg, e.ack, e.deleted_at) for e in tail]

    def _whole_state(self) -> ClientState:
        return ClientState._from_core(self._core.state())


def _has_joined(info: Info) -> bool:
    return info.remote is not None and info.remote.reached_at is not None


def _applies_after(tail: list[Entry], cut: Snapshot) -> bool:
    """Whether no entry sorts before the cut, and no undo or redo reaches across it."""
    metas = (OType.META_UNDO, OType.META_REDO)
    targets = {op.target_msg_id for entry in tail for op in entry.msg.ops if op.otype in metas}
    undone = {entry.msg.id for entry in tail if entry.is_deleted()}
    return undone <= targets <= {entry.msg.id for entry in tail} and all(
        entry.msg.lamport_time > cut.lamport_time for entry in tail
    )


class LiveState(ClientState):
    """Like vuer's, it follows its store. A field is built only when it is read."""

    _store: Compactable

    def __new__(cls, *args: Any, **fields: Any) -> Any:
        # `dataclasses.replace` calls the class with the fields.
        return ClientState(**fields) if fields else super().__new__(cls)

    def __init__(self, store: Compactable, session_id: str) -> None:
        vars(self).update(_store=store, session_id=session_id, _split_version=None)

    def __getattr__(self, name: str) -> Any:
        if name == "graph":
            return SceneGraph._from_core(self._store._core.graph())
        if name == "edits":
            return EditBuffer._from_core(self._store._core.edits())
        if name in ("lamport_time", "vector_clock"):
            return getattr(self._store.info(), name)
        if name in ("snapshot", "journal"):
            info = self._store.info()
            counts = info.entries, info.unacknowledged, info.folded, info.vector_clock
            if self._split_version != (counts, id(self._store._cut)):
                split = self._store._split()
                vars(self).update(_split=split, _split_version=(counts, id(self._store._cut)))
            return list(self._split[1]) if name == "journal" else self._split[0]
        raise AttributeError(f"'ClientState' object has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a store's state is read-only; change it through the store")

    def __eq__(self, other: object) -> bool:
        names = [field.name for field in fields(self)]
        return isinstance(other, ClientState) and all(
            getattr(self, name) == getattr(other, name) for name in names
        )

    def __repr__(self) -> str:
        return f"<ClientState of session {self.session_id!r}, at position {self._store.position}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return ClientState, tuple(vars(self._store._whole_state()).values())

    def to_dict(self) -> dict[str, Any]:
        """vuer's dict form, with all of history, whatever `compact()` hides."""
        return self._store._core.state_dict()
