"""The calls that read a store's past."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, SupportsFloat, SupportsIndex, TypeVar

from .. import _native
from .._data.graph import NodeChange, SceneGraph
from .._data.messages import CRDTMessage, VectorClock
from .._data.results import Clipped, Entry, Frame, Info, Mark, Series, Track
from .._warnings import pass_on_warnings, warn
from ..errors import OutOfRangeError
from .episodes import AnyEpisode
from .table import Column, Key, Table, core_columns, core_source
from .times import Datetime64, Time, core_time, is_date

T = TypeVar("T")
_LAST = 2**64 - 1


Moment = SupportsIndex | datetime | Datetime64 | str | Mark | AnyEpisode | None
_End = float | tuple[float] | str | AnyEpisode | None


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
        start: SupportsIndex = 0,
        stop: SupportsIndex | None = None,
        *,
        node: str | Iterable[str] | None = None,
        path: str | Iterable[str] | None = None,
    ) -> Iterator[Entry]:
        """The entries between two positions, like the slice `[start:stop]` of them all.

        Those that a prune has folded are left out. With `node` or `path`, each of which is one name
        or several, so are those without an operation on such a property of such a node.
        """
        after, last = checked_position(start), _LAST if stop is None else checked_position(stop)
        for position in (after, last):
            if _native.is_plain_time(position):
                self._stored(position)
        stream = self._core.entries(after, last, _names(node), _names(path))
        return self._iterate(stream, Entry._from_core)

    def series(
        self,
        key: str,
        path: str | tuple[Key, ...] | list[Key],
        start: Moment = None,
        end: Moment = None,
        *,
        start_time: Time | None = None,
        end_time: Time | None = None,
    ) -> Series:
        """The property `path` of the node `key`, after each entry that writes it.

        `path` may also be a tuple of the property and of keys or indexes into its value. Samples
        that have no such part are left out.

        Entries come in the order that they apply. Undone ones are left out, and relative operations
        are applied. `start` and `end` are positions as in `history`; or else each is a date, a
        `Mark`, a mark's label or an episode, and is included. One episode as both ends selects just
        its samples. `start_time` and `end_time` stand in for the ends, and also take a number in
        the timestamps' own unit. Times select each sample by its own.
        """
        ends = self._end(start, start_time, "start"), self._end(end, end_time, "end")
        source = core_source((key, *path) if isinstance(path, tuple | list) else (key, path))
        return Series(*self._core.series(source, ends))

    def table(
        self,
        columns: Mapping[str, Column],
        start: Moment = None,
        end: Moment = None,
        *,
        rate: float | None = None,
        on: str | None = None,
        max_age: float | None = None,
        start_time: Time | None = None,
        end_time: Time | None = None,
    ) -> Table:
        """Several properties side by side, aligned by time.

        Each column is a tuple of a node, a property, and any keys or indexes into its value. There
        is a row for each tick of `rate`, in Hz, or for each sample of the column `on`, or else for
        every time at which any column is written. The ends of the range are as in `series`.

        The column `time` is in milliseconds. Each other cell is the value with the latest time at
        or before that. It is null if there is none, if the node is removed, or if it is over
        `max_age` milliseconds old. A column that nothing ever wrote raises `MalformedError`.
        Where time is reset, one run's rows follow another's.
        """
        sources = core_columns(columns)
        for name, number, unit in ("rate", rate, "Hz"), ("max_age", max_age, "milliseconds"):
            if not isinstance(number, SupportsFloat | None):
                raise TypeError(f"{name}: expected a number of {unit}, not {number!r}")
        ends = self._end(start, start_time, "start"), self._end(end, end_time, "end")
        return Table(self._core.table(sources, ends, rate, on, max_age), self._check_readable)

    def tracks(self) -> list[Track]:
        """Every property of every node, and every member of a dict, with its type and shape now."""
        return [Track._from_core(fields) for fields in self._core.tracks()]

    def clip(
        self,
        path: str | os.PathLike[str],
        start: Moment = None,
        end: Moment = None,
        *,
        start_time: Time | None = None,
        end_time: Time | None = None,
    ) -> Clipped:
        """Makes a new store at `path` of the entries between two moments, which are as in `series`.

        Its base is the scene at `start`, and it ends in the scene at `end`. If an undo or a late
        message reaches behind the start, that takes a few more entries, and it warns.
        """
        ends = self._end(start, start_time, "start"), self._end(end, end_time, "end")
        entries, lead_in, warning = self._core.clip(os.path.expanduser(path), ends)
        if warning is not None:
            warn(warning)
        return Clipped(entries, lead_in)

    def copy_episodes(self, path: str | os.PathLike[str], episodes: Iterable[AnyEpisode]) -> None:
        """Makes a new store at `path` of these episodes, with no value that any other wrote.

        It warns if one of them lacks a value for that reason.
        """
        given = list(episodes)
        if not all(isinstance(episode, AnyEpisode) for episode in given):
            raise TypeError("expected episodes from episodes(), such as store.episodes()[:3]")
        self._core.copy_episodes(os.path.expanduser(path), [episode.id for episode in given])
        pass_on_warnings(self._core)

    def graph_at(self, position: SupportsIndex) -> SceneGraph:
        """The graph as it stood at `position`."""
        return SceneGraph._from_core(self._core.graph_at(self._stored(position)))

    def position_at_time(self, timestamp: Time) -> int:
        """The position of the entry with the latest time that is not after `timestamp`.

        That is a date, or a number in the timestamps' own unit. Of equals, it is the last.
        """
        return self._core.position_at_time(core_time(timestamp))

    def graph_at_time(self, timestamp: Time) -> SceneGraph:
        """The graph of the entries of that time or earlier, and of those that they depend on."""
        return SceneGraph._from_core(self._core.graph_at_time(core_time(timestamp)))

    def diff(self, start: SupportsIndex, stop: SupportsIndex | None = None) -> list[NodeChange]:
        """The nodes that differ between two positions, by key. `stop` defaults to the last."""
        last = self.position if stop is None else self._stored(stop)
        changes = self._core.diff(self._stored(start), last)
        return [NodeChange._from_core(change) for change in changes]

    def playback(self, start: SupportsIndex = 0) -> Iterator[Frame]:
        """A frame for each entry after `start`. Far cheaper than `graph_at` for each."""
        return self._iterate(self._core.playback(self._stored(start)), Frame._from_core)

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

    def _stored(self, given: SupportsIndex) -> int:
        """`given` as a position. Raises if it is past the last."""
        position = checked_position(given)
        try:
            if position > self.position:
                self._core.graph_at(position)
        except OutOfRangeError as error:
            if not _native.is_plain_time(position):
                raise
            advice = "for a time, give a datetime, or use start_time, end_time or graph_at_time"
            raise OutOfRangeError(f"{str(error).partition(';')[0]}; {advice}") from None
        return position

    def _end(self, moment: Any, time: Time | None, name: str) -> _End:
        """One end of a range, in the core's form, where an int is an entry that is included."""
        if time is not None:
            if moment is not None:
                raise TypeError(f"give {name} or {name}_time, not both")
            return core_time(time)
        if moment is None or isinstance(moment, str | AnyEpisode):
            return moment
        if isinstance(moment, Mark):
            return moment.position
        if is_date(moment):
            return core_time(moment)
        if isinstance(moment, float):
            raise TypeError(f"{moment} is no position; give a timestamp as {name}_time")
        return self._stored(moment) + (name == "start")

    # This is a method so that a table keeps the store from being collected and closed.
    def _check_readable(self) -> None:
        self._core.check_open()
        self._core.position()

    # This is a method so that the iterator keeps the store from being collected and closed.
    def _iterate(self, stream: _native.Stream, build: Callable[[Any], T]) -> Iterator[T]:
        while batch := stream.take():
            for fields in batch:
                self._core.check_open()
                yield build(fields)


def _names(given: str | Iterable[str] | None) -> list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else list(given)


def checked_position(given: SupportsIndex) -> int:
    position = operator.index(given)
    if not 0 <= position <= _LAST:
        raise OutOfRangeError(f"{position} is not a position; they count from 0")
    return position
