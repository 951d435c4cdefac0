"""A store as the timeline sees it, while its writer may append, prune and restart."""

from contextlib import suppress
from time import monotonic
from typing import Any

from ..._data.graph import SceneGraph
from ..._data.messages import CRDTMessage
from ..._native import Axis
from ...errors import PrunedError, ScenelogError
from .options import Options
from .pace import place

_LONGEST_LABEL = 200
_CAMERA_SAMPLES = 8


class Timeline:
    """The range, scenes, times and marks of a store. Every call may wait for the disk."""

    def __init__(self, options: Options) -> None:
        self._options, self.store = options, options.open()
        self._marks: list[tuple[int, str]] = []
        self._marks_due, self._are_marks_stale = 0.0, True
        self._axis: Axis | None = None
        self._is_axis_stale = True
        self._axis_due = 0.0
        self._first_message: tuple[int, CRDTMessage | None] = (-1, None)
        self._measure()

    def refresh(self) -> bool:
        """Takes in what the writer has done. Returns whether that is anything."""
        try:
            has_changed = self.store.refresh()
        except ScenelogError:
            # A program that starts afresh deletes its store, and makes another in its place.
            gone, self.store = self.store, self._options.open()
            gone.close()
            self._axis, self._first_message = None, (-1, None)
            has_changed = True
        if has_changed:
            self._measure()
        else:
            self.has_writer = self.store.info().beside_writer
        return has_changed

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

    def samples(self, start: int) -> list[SceneGraph]:
        """Some scenes from `start` to the end."""
        steps = range(1, _CAMERA_SAMPLES + 1)
        positions = {start + (self.last - start) * step // _CAMERA_SAMPLES for step in steps}
        positions.add(min(start + 1, self.last))
        return [self.scene(position)[1] for position in sorted(positions)]

    def message(self, position: int) -> CRDTMessage | None:
        """The message at `position`. The first scene has none of its own, and takes the next."""
        position = max(position, self.first + 1)
        # The scene can be shown without it.
        with suppress(ScenelogError, StopIteration):
            return next(self.store.history(position - 1, position)).msg
        return None

    def times(self, message: CRDTMessage | None) -> tuple[float | None, ...]:
        """In seconds: when the clock that stamped `message` begins, its time, and when that ends.

        The ends are as far from that time as on the store's axis, where runs follow each other.
        """
        if message is None or (axis := self._fresh_axis()) is None:
            return None, None, None
        time, own = axis.time(message.timestamp), place(axis, message)
        began, ended = axis.ends(own)
        # History's files may still hold folded entries.
        if self.first and (first := self._first_message[1]) and began <= place(axis, first) <= own:
            began = place(axis, first)
        return tuple((time + (at - own)) / 1000 for at in (min(began, own), own, max(ended, own)))

    def _fresh_axis(self) -> Axis | None:
        began = monotonic()
        if self._axis is None or (self._is_axis_stale and began >= self._axis_due):
            with suppress(ScenelogError):
                self._axis, self._is_axis_stale = self.store._core.axis(), False
            # In live mode this is asked for constantly, so it gets at most a tenth of the time.
            self._axis_due = began + 10 * (monotonic() - began)
        return self._axis

    def new_marks(self) -> dict[str, Any] | None:
        """How many of the marks that were last given stay, and those that follow them."""
        began = monotonic()
        if not self._are_marks_stale or began < self._marks_due:
            return None
        self._are_marks_stale = False
        old = self._marks
        self._marks = [(m.position, m.label[:_LONGEST_LABEL]) for m in self.store.marks()]
        # Listing the marks reads them all, so it gets at most a tenth of the time.
        self._marks_due = began + max(0.25, 10 * (monotonic() - began))
        if self._marks == old:
            return None
        keep = len(old) if self._marks[: len(old)] == old else 0
        return {"keep": keep, "add": self._marks[keep:]}

    def _measure(self) -> None:
        info = self.store.info()
        self.first, self.last = info.earliest_position, info.entries
        self.has_writer, self.store_id = info.beside_writer, info.store_id
        if self.first and self._first_message[0] != self.first:
            self._first_message = self.first, self.message(self.first)
        self._are_marks_stale = self._is_axis_stale = True
