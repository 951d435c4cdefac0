"""A store as the viewer reads it, while its writer may append, prune and restart."""

import sys
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from ..._data.graph import SceneGraph
from ..._native import Graph, Timeline
from ..._store.times import core_time
from ...errors import PrunedError, ScenelogError
from .options import Options

# A time in milliseconds, and the last position that counts among the entries of just that time.
Point = tuple[float, int]
ALL = 2**64 - 1
_SAMPLES = 8
# In milliseconds. A sum of times is no more exact than this.
_ROUNDING = 0.001
# The store's dates, in milliseconds.
_DATES = (1e12, 4.1e12)


@dataclass(frozen=True)
class Beginning:
    """The first scene from `time` on in which each stream has a new sample."""

    time: float


@dataclass(frozen=True)
class Bookmark:
    """A point, and how long after the entry at `position` of that store it lies.

    The entry decides if it can, since a prune or a late entry may move the times of whole runs.
    """

    point: Point
    store: str
    position: int
    after: float


# A position stands for the graph at that position, which may be the scene at no point.
Goal = Point | int | Beginning | Bookmark


@dataclass(frozen=True)
class Shown:
    """A scene, and where on `timeline` it is."""

    graph: Graph
    timeline: Timeline
    goal: int | Bookmark
    point: Point
    # That of its last entry, and the time by that entry's own clock.
    position: int
    stamp: float | None


class Reader:
    """The range, the scenes and the timeline of a store. Every call may wait for the disk."""

    def __init__(self, options: Options) -> None:
        self._options, self.store = options, options.open()
        self._timeline: Timeline | None = None
        self._is_stale = True
        self._measure()

    def refresh(self) -> bool:
        """Takes in what the writer has done. Returns whether that is anything."""
        try:
            has_changed = self.store.refresh()
        except ScenelogError:
            # A program that starts afresh deletes its store, and makes another in its place.
            self.has_writer = False
            gone, self.store = self.store, self._options.open()
            gone.close()
            self._timeline, has_changed = None, True
        if has_changed:
            self._measure()
        else:
            had_writer, self.has_writer = self.has_writer, self.store.info().beside_writer
            # A writer's death interrupts its episode.
            self._is_stale |= had_writer != self.has_writer
        return has_changed

    @property
    def timeline(self) -> Timeline:
        """The store as of the last refresh, in the order of time."""
        if self._timeline is None or self._is_stale:
            self._timeline, self._is_stale = Timeline(self.store._core, self._timeline), False
        return self._timeline

    def scene(self, position: int) -> tuple[int, SceneGraph]:
        """The nearest position that the store still has, and its graph."""
        while True:
            nearest = min(max(position, self.first), self.last)
            try:
                is_last = nearest == self.last
                return nearest, self.store.graph if is_last else self.store.graph_at(nearest)
            except PrunedError:
                if not self.refresh():
                    raise

    def point_of(self, goal: Goal) -> Point:
        """The nearest that the timeline has."""
        if isinstance(goal, int):
            return self.timeline.point_of(min(max(goal, 0), self.last))
        start, end = self.timeline.ends()
        if isinstance(goal, Beginning):
            goal = self.timeline.settled(goal.time)
        elif isinstance(goal, Bookmark):
            goal = self._found(goal)
        return min(max(goal, start), end)

    def _found(self, bookmark: Bookmark) -> Point:
        if bookmark.store != self.store_id or bookmark.position > self.last:
            return bookmark.point
        if bookmark.position <= self.first:
            return self.timeline.ends()[0]
        time = self.timeline.point_of(bookmark.position)[0] + bookmark.after
        has_moved = abs(time - bookmark.point[0]) > _ROUNDING
        return (time, bookmark.point[1]) if has_moved else bookmark.point

    def show(self, goal: Goal) -> Shown:
        """The nearest scene that the store has."""
        if isinstance(goal, int):
            position, scene = self.scene(goal)
            timeline, point = self.timeline, self.point_of(position)
            stamp = timeline.own_time(point)
            return Shown(scene._to_core(), timeline, position, point, position, stamp)
        timeline, point = self.timeline, self.point_of(goal)
        time, position = timeline.entry(point) or (point[0], self.first)
        bookmark = Bookmark(point, self.store_id, position, point[0] - time)
        stamp = timeline.own_time(point)
        return Shown(timeline.scene(point), timeline, bookmark, point, position, stamp)

    def samples(self, start: int) -> list[int]:
        """Some positions from `start` to the end."""
        steps = range(1, _SAMPLES + 1)
        positions = {start + (self.last - start) * step // _SAMPLES for step in steps}
        return sorted({*positions, min(start + 1, self.last)})

    def opening(self) -> Point | int:
        """The point or the position that the options ask for."""
        options, (start, end) = self._options, self.timeline.ends()
        if options.at is not None:
            return options.at
        if options.at_time is None:
            return start if options.play else end
        if isinstance(options.at_time, timedelta):
            return start[0] + options.at_time / timedelta(milliseconds=1), ALL
        if point := self.timeline.point_at(core_time(options.at_time)):
            return point
        raise ScenelogError(
            f"that time is before the recording, which {self._extent()}. A number counts as the "
            "timestamps do; for 12 seconds after the start, give --at-time 0:12"
        )

    def check_opening(self) -> SceneGraph:
        """Fails on a point that the store cannot show. Returns the scene there."""
        if isinstance(opening := self.opening(), int):
            return self.store.graph_at(opening)
        if opening > self.timeline.ends()[1]:
            text = f"that time is after the recording, which {self._extent()}, so its end is shown"
            print(f"warning: {text}", file=sys.stderr)
        return SceneGraph._from_core(self.show(opening).graph)

    def _extent(self) -> str:
        first, last = map(self.timeline.own_time, self.timeline.ends())
        if first is None or last is None:
            return "has no entries"
        return f"runs from {_time_text(first)} to {_time_text(last)}"

    def _measure(self) -> None:
        info = self.store.info()
        self.first, self.last = info.earliest_position, info.entries
        self.has_writer, self.store_id = info.beside_writer, str(info.store_id)
        self._is_stale = True


def _time_text(time: float) -> str:
    if not _DATES[0] <= time < _DATES[1]:
        return f"{time:.15g}"
    date = datetime.fromtimestamp(time / 1000, timezone.utc).astimezone()
    return date.isoformat(timespec="milliseconds")
