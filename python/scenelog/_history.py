"""The calls that read a store's past."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, TypeVar

from . import _native
from ._graph import NodeChange, SceneGraph
from ._messages import CRDTMessage, VectorClock
from ._results import Entry, Frame, Info, Mark
from .errors import OutOfRangeError

T = TypeVar("T")
_LAST = 2**64 - 1


class History:
    """The part of `GraphStore` that reads stored messages. Pending edits do not show here.

    Entries count from 1 in arrival order. Position N is the point just after entry N, so 0 is the
    start. Iterators give what was stored at the time of the call, in bounded memory.
    """

    _core: _native.Store

    @property
    def position(self) -> int:
        """The position of the last entry."""
        return self._core.position()

    def info(self) -> Info:
        """Counts and sizes."""
        first, *rest = self._core.info()
        return Info(*(*first, *rest))

    def history(self, start: int = 0, stop: int | None = None) -> Iterator[Entry]:
        """The entries between two positions, like the slice `[start:stop]` of them all.

        Those that a prune has folded are left out.
        """
        stream = self._core.entries(
            checked_position(start), _LAST if stop is None else checked_position(stop)
        )
        return self._iterate(stream, Entry._from_core)

    def graph_at(self, position: int) -> SceneGraph:
        """The graph as it stood at `position`."""
        return SceneGraph._from_core(self._core.graph_at(checked_position(position)))

    def position_at_time(self, timestamp: float | datetime) -> int:
        """The position before the first entry stamped later. A number counts milliseconds."""
        return self._core.position_at_time(milliseconds(timestamp))

    def graph_at_time(self, timestamp: float | datetime) -> SceneGraph:
        """The graph at `position_at_time(timestamp)`."""
        return self.graph_at(self.position_at_time(timestamp))

    def diff(self, start: int, stop: int | None = None) -> list[NodeChange]:
        """The nodes that differ between two positions, by key. `stop` defaults to the last."""
        changes = self._core.diff(
            checked_position(start), checked_position(self.position if stop is None else stop)
        )
        return [NodeChange._from_core(change) for change in changes]

    def playback(self, start: int = 0) -> Iterator[Frame]:
        """A frame for each entry after `start`. Far cheaper than `graph_at` for each."""
        return self._iterate(self._core.playback(checked_position(start)), Frame._from_core)

    def marks(self) -> list[Mark]:
        """The marks that are neither undone nor pruned, in arrival order."""
        return [Mark(*fields) for fields in self._core.marks()]

    def have(self) -> VectorClock:
        """For each session, the sequence up to which this store has every message."""
        return self._core.have()

    def messages_since(self, have: VectorClock) -> Iterator[CRDTMessage]:
        """The messages that a peer with this `have()` may lack.

        Raises `PrunedError` if one of them has been folded.
        """
        return self._iterate(self._core.messages_since(have), CRDTMessage._from_core)

    # A method, so that the iterator keeps the store from being collected and closed.
    def _iterate(self, stream: _native.Stream, build: Callable[[Any], T]) -> Iterator[T]:
        while batch := stream.take():
            for fields in batch:
                self._core.check_open()
                yield build(fields)


def milliseconds(time: float | datetime) -> float:
    return time.timestamp() * 1000 if isinstance(time, datetime) else time


def checked_position(position: int) -> int:
    if not 0 <= position <= _LAST:
        raise OutOfRangeError(f"{position} is not a position; they count from 0")
    return position
