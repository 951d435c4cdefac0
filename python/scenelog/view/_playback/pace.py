"""How long playback waits between frames.

Frames come in the order of arrival. The store's axis gives each its time, which may lie behind the
last, or come from a writer whose clock is off. Neither may stall the playback or rush it.
"""

import math
from asyncio import sleep
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile, tee
from time import monotonic
from typing import NamedTuple

from ..._data.messages import CRDTMessage
from ..._data.results import Frame
from ..._native import Axis
from ...store import GraphStore

# The viewer queues whatever it is sent, so entries that are due together go as one event.
TICK = 1 / 30
# In seconds. A timestamp this near to the playback's present time is trusted.
_JITTER = 2.0
# A message may be this late, without its writer's clock being wrong.
_LATENESS = 30.0
# A longer gap is no pause, but a clock that is being set, as after a boot in 1970.
_LONGEST_PAUSE = 365 * 86400.0
# How many later frames may show that a jump in the stamps is false.
_LOOKAHEAD = 256


class _Entry(NamedTuple):
    writer: str
    seconds: float


def place(axis: Axis, message: CRDTMessage) -> float:
    return axis.place(message.session_id, message.lamport_time, message.timestamp)


def with_gaps(frames: Iterable[Frame], axis: Axis) -> Iterator[tuple[float, Frame]]:
    """Each frame, with the seconds that passed since the one before."""
    shown, read = tee(frames)
    rest = (_Entry(f.entry.msg.session_id, place(axis, f.entry.msg) / 1000) for f in read)
    later, clocks = deque(islice(rest, _LOOKAHEAD)), _Clocks()
    for frame in shown:
        later.extend(islice(rest, 1))
        yield clocks.advance(later.popleft(), later), frame


@dataclass
class _Clock:
    """One writer's clock."""

    # What to add to its stamps.
    offset: float
    last_stamp: float | None = None
    # The offset in use for as long as its stamps are outliers.
    outlier_offset: float | None = None


class _Clocks:
    """Brings all writers to one present, which starts at 0 and never runs backwards."""

    def __init__(self) -> None:
        self._now = 0.0
        self._clocks: dict[str, _Clock] = {}
        # The clocks of the last frame, and of the last that made time pass.
        self._last = self._leading = _Clock(0.0)

    def advance(self, entry: _Entry, later: Iterable[_Entry]) -> float:
        """Moves the present to `entry`, and returns by how much."""
        stamp = entry.seconds
        offset_to_now = self._now - stamp
        if not self._clocks:
            self._leading.offset = offset_to_now
        clock = self._clocks.setdefault(entry.writer, _Clock(self._offset(entry)))
        gap = self._lead(entry)
        in_order = clock.last_stamp is not None and stamp >= clock.last_stamp
        outlier_offset, clock.outlier_offset, clock.last_stamp = clock.outlier_offset, None, stamp

        if (-_LATENESS if in_order else -_JITTER) <= gap <= _JITTER:
            pass
        elif self._is_outlier(entry, gap, later):
            # Outliers in a row still tell the time between them.
            step = math.inf if outlier_offset is None else outlier_offset - offset_to_now
            if abs(gap) > _LATENESS and abs(step) < min(abs(gap) / 2, _LONGEST_PAUSE):
                clock.outlier_offset, gap = outlier_offset, step
            else:
                clock.outlier_offset, gap = offset_to_now, 0
        elif not self._is_pause(entry, gap, later):
            clock.offset, gap = offset_to_now, 0

        self._last = clock
        if gap <= 0:
            return 0.0
        self._now, self._leading = self._now + gap, clock
        return gap

    def _offset(self, entry: _Entry) -> float:
        """A new writer is taken to share a clock that is in use."""
        if known := self._clocks.get(entry.writer):
            return known.offset
        offset_to_now = self._now - entry.seconds
        return min(self._leading.offset, self._last.offset, key=lambda o: abs(o - offset_to_now))

    def _lead(self, entry: _Entry) -> float:
        """How far `entry` is stamped after the present."""
        return entry.seconds + self._offset(entry) - self._now

    def _is_outlier(self, entry: _Entry, gap: float, later: Iterable[_Entry]) -> bool:
        """Whether this writer's stamps soon jump again, so that its clock was not simply set."""
        own = (self._lead(other) for other in later if other.writer == entry.writer)
        half = abs(gap) / 2
        jumps = (lead for before, lead in pairwise(chain([gap], own)) if abs(lead - before) >= half)
        if gap < 0:
            # Late messages scatter, and a clock that has stepped back runs on evenly.
            return any(gap >= -_LATENESS or lead > -half for lead in jumps)
        # Further outliers may come before the return to the present, but no further pause.
        until_pause = takewhile(lambda lead: not gap < lead <= _LONGEST_PAUSE, jumps)
        return any(abs(lead) < half for lead in until_pause)

    def _is_pause(self, entry: _Entry, gap: float, later: Iterable[_Entry]) -> bool:
        """Whether the jump is forwards, and the next other writer makes it too."""
        if not 0 < gap <= _LONGEST_PAUSE:
            return False
        others = (other for other in later if other.writer != entry.writer)
        confirming = next(others, None) if len(self._clocks) > 1 else None
        return confirming is None or abs(self._lead(confirming)) >= gap / 2


def schedule(
    store: GraphStore, start: int, speed: float, max_pause: float
) -> Iterator[tuple[float, Frame]]:
    """Each frame after the position `start`, with the seconds from there at which it is due."""
    due = 0.0
    for gap, frame in with_gaps(store.playback(start), store._core.axis()):
        due += min(gap / speed, max_pause)
        yield due, frame


async def pace(timed: Iterable[tuple[float, Frame]]) -> AsyncIterator[tuple[Frame, set[str]]]:
    """Gives a frame when it is due, at most once a tick, with the keys changed since the last."""
    began = shown = monotonic()
    latest: Frame | None = None
    changed: set[str] = set()
    for due, frame in timed:
        if latest and max(began + due, monotonic()) >= shown + TICK:
            yield latest, changed
            shown, changed = max(began + due, monotonic()), set()
        await sleep(max(0, began + due - monotonic()))
        latest = frame
        changed.update(frame.changed_keys)
    if latest:
        yield latest, changed
