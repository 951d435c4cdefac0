"""The calls that read a store's past."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar

from . import _native
from ._graph import NodeChange, SceneGraph
from ._messages import CRDTMessage, VectorClock
from ._results import Clipped, Entry, Frame, Info, Mark, Series
from ._warnings import warn
from .errors import OutOfRangeError

T = TypeVar("T")
_LAST = 2**64 - 1
Moment = int | datetime | str | Mark | None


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
        """Counts and sizes, and how far it is from its remote."""
        return Info._from_core(self._core.info())

    def history(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        node: str | Iterable[str] | None = None,
        path: str | Iterable[str] | None = None,
    ) -> Iterator[Entry]:
        """The entries between two positions, like the slice `[start:stop]` of them all.

        Those that a prune has folded are left out. With `node` or `path`, each of which is one name
        or several, so are those without an operation on such a property of such a node.
        """
        after, last = checked_position(start), _LAST if stop is None else checked_position(stop)
        stream = self._core.entries(after, last, _names(node), _names(path))
        return self._iterate(stream, Entry._from_core)

    def series(self, key: str, path: str, start: Moment = None, end: Moment = None) -> Series:
        """The property `path` of the node `key`, after each entry that writes it.

        Entries come in the order that they apply. Undone ones are left out, and relative operations
        are applied. `start` and `end` are positions as in `history`; or else each is a `datetime`,
        a `Mark` or a mark's label, and is included.
        """
        if isinstance(start, int) and start > self.position:
            raise OutOfRangeError(
                f"position {start} is past the end: the store has {self.position} entries; for a "
                "time, give a datetime"
            )
        return Series(*_native.series(self._core, key, path, _ends(start, end)))

    def clip(
        self, path: str | os.PathLike[str], start: Moment = None, end: Moment = None
    ) -> Clipped:
        """Makes a new store at `path` of the entries between two moments, which are as in `series`.

        Its base is the scene at `start`, and it ends in the scene at `end`. If an undo or a late
        message reaches behind the start, that takes a few more entries, and it warns.
        """
        ends = _ends(start, end)
        entries, lead_in, warning = _native.clip(self._core, os.path.expanduser(path), ends)
        if warning is not None:
            warn(warning)
        return Clipped(entries, lead_in)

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


def _names(given: str | Iterable[str] | None) -> list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else list(given)


def _ends(start: Moment, end: Moment) -> tuple[float | str | None, float | str | None]:
    """For the core, to which an int is an entry that is included, and a float is a time."""

    def convert(moment: Moment, shift: int) -> float | str | None:
        if moment is None or isinstance(moment, str):
            return moment
        if isinstance(moment, Mark):
            return moment.position
        if isinstance(moment, datetime):
            return milliseconds(moment)
        if isinstance(moment, float):
            raise TypeError(
                f"{moment} is no position; position_at_time() finds that of a timestamp"
            )
        return min(checked_position(operator.index(moment)) + shift, _LAST)

    return convert(start, 1), convert(end, 0)


def milliseconds(time: float | datetime) -> float:
    return time.timestamp() * 1000 if isinstance(time, datetime) else time


def checked_position(position: int) -> int:
    if not 0 <= position <= _LAST:
        raise OutOfRangeError(f"{position} is not a position; they count from 0")
    return position
