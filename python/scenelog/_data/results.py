"""What a store's own calls take and return, beyond vuer's types."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any

from .graph import SceneGraph
from .messages import VectorClock
from .state import JournalEntry


@dataclass(frozen=True)
class Note:
    """What became of an operation that did not simply take effect."""

    index: int
    """The operation's index in the message's `ops`."""
    kind: str
    """`skipped`, `superseded`, `still_removed`, `not_moved`, `unattached`, `not_attached`,
    `target_folded` or `rounded`. More may come.
    """
    text: str
    """The same as a sentence, with the reason."""


@dataclass(frozen=True)
class Receipt:
    """What became of one message, at the moment that it was stored."""

    id: str
    position: int | None
    """Its number in arrival order, counted from 1. None if it was already stored."""
    notes: list[Note]
    """The operations that did not simply take effect, or that differ from the stored copy's."""
    behind_base: bool
    """Whether it sorts before something in the base. The scene is still the one that the message
    order gives, unless `Info.divergences` says otherwise."""
    undone: bool
    """Whether its undo arrived before it."""
    rounded: bool = False
    """Whether it is a duplicate, but for the rounding of one copy's floats to 32 bits."""

    def is_duplicate(self) -> bool:
        """Whether the store already had the message."""
        return self.position is None

    @classmethod
    def _from_core(cls, fields: Any) -> "Receipt":
        id, position, notes, *flags = fields
        return cls(id, position, [Note(*note) for note in notes], *flags)


@dataclass(frozen=True)
class Appended:
    """What became of the messages given to `append_stream`."""

    stored: int
    """How many were new."""
    duplicates: int
    """How many the store already had."""
    skipped_operations: int
    """How many operations of the new ones were skipped."""
    behind_base: int
    """How many of the new ones sort before something in the base."""


@dataclass
class Entry(JournalEntry):
    """A journal entry, with its number in arrival order and its commit's description."""

    position: int = 0
    description: str | None = None


@dataclass(frozen=True)
class Frame:
    """One step of a playback: an entry, the nodes that it changed, and the graph after it."""

    entry: Entry
    changed_keys: list[str]
    graph: SceneGraph

    @classmethod
    def _from_core(cls, fields: Any) -> "Frame":
        entry, changed_keys, graph = fields
        return cls(Entry._from_core(entry), changed_keys, SceneGraph._from_core(graph))


@dataclass(frozen=True)
class Mark:
    """A label from `mark`, with its entry's position and its timestamp."""

    position: int
    timestamp: float
    label: str


@dataclass(frozen=True, eq=False)
class Series:
    """A property's value after each entry that wrote it: numpy arrays, or without numpy lists."""

    positions: Any
    """The positions of the entries."""
    times: Any
    """Their timestamps, in the unit that they were given in."""
    values: Any
    """N values of one numeric shape are one array, so N x 3 for a position. Others are a list.
    The array is `float64`, or `int64` or `bool` if all values are. Tensors of one dtype keep it.
    """

    # This is built on demand, since dicts whose names keep changing would make a huge table.
    @cached_property
    def columns(self) -> dict[str, Any]:
        """If the values are dicts of numbers, an array for each name; NaN where one lacks it."""
        rows = self.values
        if not all(isinstance(row, dict) for row in rows):
            return {}
        if not {type(item) for row in rows for item in row.values()} <= {int, float, type(None)}:
            return {}
        names = dict.fromkeys(chain.from_iterable(rows))
        array = list if isinstance(self.positions, list) else import_module("numpy").array
        return {
            name: array([math.nan if (item := row.get(name)) is None else item for row in rows])
            for name in names
        }

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class Track:
    """A property of a node, or a member of one, from `tracks`. It can be a column of a table."""

    node: str
    path: str
    keys: tuple[str, ...]
    """The keys that lead from the property's value to the member."""
    dtype: str
    """The type of its value now, or of the items of its lists: numpy's name for a number's type,
    `string`, `bytes`, `object` for a dict, `null` or `mixed`.
    """
    shape: tuple[int | None, ...]
    """The shape of its lists or its tensor. A length that varies is None."""

    @classmethod
    def _from_core(cls, fields: Any) -> "Track":
        node, path, keys, dtype, shape = fields
        return cls(node, path, tuple(keys), dtype, tuple(shape))


@dataclass(frozen=True)
class Clipped:
    """What `clip` made."""

    entries: int
    """How many the clip has."""
    lead_in: int
    """How many of them are from before the start. The scene at the start is at this position."""


@dataclass(frozen=True)
class Divergence:
    """A reason why a store's scene may differ from that of a replica with the same messages."""

    kind: str
    """`base`, `conflict`, `late`, `undo` or `text`. More may come."""
    id: str | None
    """The id of the first message that caused it. None for `base`."""
    messages: int
    """How many messages caused it."""
    text: str
    """The same as a sentence."""


@dataclass(frozen=True)
class Synced:
    """What a sync has done, and what is left."""

    sent: int
    """How many messages it gave the remote."""
    taken: int
    """How many it gave the store. Those that a base or a snapshot stands for do not count."""
    to_send: int
    """How many of the store's entries the remote is not known to have."""
    to_take: int
    """How many of the remote's messages the store is known to have yet to read."""
    sent_bytes: int
    taken_bytes: int
    requests: int
    divergences: list[Divergence]
    """As in `Info`."""

    @classmethod
    def _from_core(cls, fields: Any) -> "Synced":
        *counts, divergences = fields
        counts.append([Divergence(*divergence) for divergence in divergences])
        return cls(*counts)


@dataclass(frozen=True)
class RemoteInfo:
    """What a store has recorded of its remote."""

    url: str
    """Its URL, or its folder."""
    to_send: int
    """How many entries it is not known to have."""
    to_take: int
    """How many of its messages the store had not taken at `reached_at`."""
    reached_at: float | None
    """When it last answered, in milliseconds. An idle sync renews this only every ten minutes."""
    error: str | None
    """Why the last sync failed, if it did."""


@dataclass(frozen=True)
class Info:
    """A store's counts and sizes at one moment."""

    entries: int
    """How many it has ever taken, which is also the last one's position."""
    folded: int
    """How many of them a prune or an import has folded into the base."""
    earliest_position: int
    """The earliest whose graph can still be built."""
    nodes: int
    """The root and tombstones included."""
    unacknowledged: int
    """How many entries wait in any session's outbox."""
    lamport_time: int
    vector_clock: VectorClock
    disk_bytes: int
    format_version: int
    recovered: bool
    """Whether the last writer ended without closing the store."""
    beside_writer: bool
    """Whether this is a reader, and a writer had the store open when it last looked."""
    checkpoint_error: str | None
    """Why the last checkpoint failed, if it did. Nothing is lost, and it is being retried."""
    behind_writer: bool = False
    """Whether a reader could not read that writer's latest entries, and has its last checkpoint."""
    store_id: int = 0
    """Random, and fixed when the store is made. A backup gets another."""
    remote: RemoteInfo | None = None
    """The one that it syncs with, if any."""
    divergences: list[Divergence] = field(default_factory=list)
    """Why its scene may differ from that of a replica with the same messages."""

    @classmethod
    def _from_core(cls, fields: Any) -> "Info":
        first, *rest, remote, divergences = fields
        rest += remote and RemoteInfo(*remote), [Divergence(*item) for item in divergences]
        return cls(*(*first, *rest))


@dataclass(frozen=True, kw_only=True)
class Retention:
    """How much history a prune keeps: the last `entries`, those of the last `seconds`, or as many
    as let the store's whole folder stay within `bytes`.

    It folds the entries that arrived first, and every kept entry's scene can still be shown.

    `seconds` counts how long the store has held an entry, whatever its timestamp. `prune` also
    folds the first entries whose timestamps are dates that old, unless they were committed here.

    A prune by count or age stops at the first message that waits in an outbox, unless
    `fold_unacknowledged`. `bytes` spares only the outbox of a session that has shown that it has a
    peer: by an `on_send`, a read of the outbox or an acknowledgement.
    """

    entries: int | None = None
    seconds: float | None = None
    fold_unacknowledged: bool = False
    bytes: int | None = None

    def __post_init__(self) -> None:
        given = [limit for limit in (self.entries, self.seconds, self.bytes) if limit is not None]
        if len(given) != 1 or not given[0] >= 0:
            raise ValueError(
                "give either entries or seconds, or else bytes, as a number that is 0 or more"
            )
        if self.bytes is not None:
            # A size is often written as 2e9.
            object.__setattr__(self, "bytes", int(min(self.bytes, 2**63)))


@dataclass(frozen=True)
class PruneReport:
    """How many entries a prune folded and kept, and what stopped it early, if anything did."""

    folded: int
    kept: int
    stopped_by: str | None


@dataclass(frozen=True)
class LeftOut:
    """An episode that was chosen, but is not fit for a dataset."""

    store: str
    episode: int
    """Its index in that store."""
    column: str | None
    reason: str


@dataclass(frozen=True)
class Gap:
    """The longest time for which a column held one sample, and the episode in which it did."""

    milliseconds: float
    store: str
    episode: int


@dataclass(frozen=True)
class DatasetReport:
    """What `export_dataset` wrote."""

    episodes: int
    rows: int
    left_out: list[LeftOut]
    """Each is also given as a `ScenelogWarning`."""
    stalest: dict[str, Gap]
    """For each column, its stalest sample."""

    @classmethod
    def _from_core(cls, fields: Any) -> "DatasetReport":
        episodes, rows, left_out, stalest = fields
        gaps = {column: Gap(*gap) for column, gap in stalest}
        return cls(episodes, rows, [LeftOut(*own) for own in left_out], gaps)


@dataclass(frozen=True)
class McapReport:
    """How much `export_mcap` wrote of each kind."""

    entries: int
    transforms: int
    """Those on `/tf`."""
    images: int
    marks: int
    inputs: int
    bytes: int
    """The size of the file."""
    warnings: list[str]
    """Where the file falls short of the store. Each is also given as a `ScenelogWarning`."""
