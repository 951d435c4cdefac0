"""Moves one page through a store's history: paused, playing, or live."""

import sys
import threading
from contextlib import suppress
from time import monotonic

from ..._native import Timeline
from ...errors import PrunedError, ScenelogError
from .._scene.elements import Event
from .._workspace import Addresses
from .controls import Request
from .feed import SceneFeed
from .options import Options
from .pace import TICK, Pace
from .panels import Panels, Status, Values
from .reader import ALL, Goal, Reader, Shown

# How often a page that is not live learns of new entries, in seconds.
_POLL = 0.5
# How long a loop rests at the end.
_REST = 1.0
# `ValueError` and `RecursionError` come from a scene that nests too deep.
_ERRORS = (ScenelogError, ValueError, RecursionError)


class Player:
    """Its calls wait for the disk, and come one at a time. The store may be missing for a while."""

    def __init__(self, options: Options, addresses: Addresses) -> None:
        self._options, self._addresses = options, addresses
        self._mode = "live" if options.live else "play" if options.play else "pause"
        self._pace, self._values = Pace(options), Values()
        self.shows_scene = False
        # That of the last refresh. Any thread may use it.
        self.timeline: Timeline | None = None
        self._reader: Reader | None = None
        self._panels: Panels | None = None
        self._feed: SceneFeed | None = None
        self._shown: Shown | None = None
        # Where to go once the store can be read.
        self._goal: Goal | None = None
        self._store_error: str | None = None
        self._scene_error: str | None = None
        self._reported: Status = {}
        self._turned = self._refresh_due = monotonic()
        # When a loop got to the end.
        self._ended: float | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._reader:
                self._reader.store.close()

    def delay(self) -> float:
        """The seconds until the next turn, if nothing is asked."""
        is_playing = self._mode == "play" and not self._store_error
        return max(0, (self._turned + TICK if is_playing else self._refresh_due) - monotonic())

    def turn(self, request: Request) -> list[Event]:
        """Carries out `request`, and goes on as the mode has it. Returns the scene's events."""
        with self._lock:
            self._turned, was_playing = monotonic(), self._mode == "play"
            self._take(request)
            if self._is_closed or not (reader := self._refreshed()):
                return []
            try:
                if self._goal is None and not (self._shown or self._scene_error):
                    self._goal = reader.opening()
                if self._mode == "play" and not was_playing:
                    self._begin_playing(reader)
                return self._go(reader, self._next_goal(reader, request.step))
            except _ERRORS as error:
                self._fail(reader, error)
                return []

    def _take(self, request: Request) -> None:
        pace, values = self._pace, self._values
        if request.goal is not None:
            self._goal, self._mode = request.goal, "pause" if self._mode == "live" else self._mode
        if request.mode == "live":
            self._refresh_due = monotonic()
        self._mode, pace.speed = request.mode or self._mode, request.speed or pace.speed
        pace.skips_pauses = pace.skips_pauses if request.skip is None else request.skip
        values.tracks = values.tracks if request.values is None else request.values
        if request.cameras is not None:
            values.choose_cameras(request.cameras)
        if request.scene is not None:
            self.shows_scene, self._feed = request.scene, None

    def _refreshed(self) -> Reader | None:
        """None while the store cannot be read."""
        if (began := monotonic()) >= self._refresh_due:
            try:
                self._reader = self._reader or Reader(self._options)
                self._reader.refresh()
                self.timeline, self._store_error = self._reader.timeline, None
            except ScenelogError as error:
                self._store_error = _reported(str(error), self._store_error)
            is_live = self._mode == "live" and not (self._store_error or self._scene_error)
            self._refresh_due = began + max(TICK if is_live else _POLL, 3 * (monotonic() - began))
        if self._store_error or not (reader := self._reader):
            return None
        if not self._panels or self._panels.store_id != reader.store_id:
            self._panels = Panels(reader, self._values)
            self._feed = self._shown = self._scene_error = None
        return reader

    def _here(self, reader: Reader) -> Goal:
        """Where it is, or is about to be."""
        if self._goal is not None:
            return self._goal
        return self._shown.goal if self._shown else reader.first

    def _begin_playing(self, reader: Reader) -> None:
        self._pace.restart()
        if not reader.timeline.next(reader.point_of(self._here(reader))):
            self._goal = reader.timeline.ends()[0]

    def _next_goal(self, reader: Reader, step: int) -> Goal | None:
        """None if the scene is to stay."""
        here, shown, timeline = self._here(reader), self._shown, reader.timeline
        (start, end), goal, self._goal = timeline.ends(), self._goal, None
        if self._mode == "live":
            return end
        # A scene that has been pruned stays only until the page moves on.
        if goal is None and shown and shown.position < reader.first:
            return start if step or self._mode == "play" else None
        if step:
            return timeline.step(reader.point_of(here), step)
        if goal is not None:
            self._pace.restart()
            return goal
        if self._mode == "play":
            return self._played(reader, here)
        # Entries may have come late.
        return here if shown and shown.timeline is not timeline and not self._scene_error else None

    def _played(self, reader: Reader, here: Goal) -> Goal | None:
        (start, end), point = reader.timeline.ends(), reader.point_of(here)
        if following := reader.timeline.next(point):
            self._ended = None
            return self._pace.advance(point[0], following[0]), ALL
        opening = reader.opening() if self._options.play else start
        if not (self._options.loop and reader.point_of(opening) < end):
            self._mode = "pause"
            return None
        self._ended = self._ended or monotonic()
        self._pace.restart()
        return opening if monotonic() >= self._ended + _REST else None

    def _go(self, reader: Reader, goal: Goal | None) -> list[Event]:
        shown, events = self._shown if goal is None else reader.show(goal), []
        if shown and self.shows_scene and (goal is not None or not self._feed):
            self._feed = self._feed or SceneFeed(self._options, self._addresses, reader)
            events = self._feed.events(shown)
        if goal is not None:
            self._shown, self._scene_error = shown, None
        return events

    def _fail(self, reader: Reader, error: Exception) -> None:
        """Trouble with one scene leaves the others to be seen."""
        with suppress(ScenelogError):
            if isinstance(error, PrunedError) and reader.refresh():
                self._goal, self._refresh_due = self._here(reader), monotonic()
                return
        self._mode = "pause" if self._mode == "play" else self._mode
        self._scene_error = _reported(f"cannot show the scene: {error}", self._scene_error)

    def status(self, heard: int) -> Status | None:
        """What the page has to know, or None if it knows all."""
        with self._lock:
            pace, error = self._pace, self._store_error or self._scene_error
            status: Status = {"name": self._options.path.absolute().name, "heard": heard}
            status.update(mode=self._mode, speed=pace.speed, error=error)
            status.update(skip=pace.skips_pauses, skipped=pace.skipped)
            news: Status = {}
            if self._panels and not (self._store_error or self._is_closed):
                is_at_rest = self._mode == "pause" and heard == self._reported.get("heard")
                try:
                    status.update(self._panels.status(self._shown))
                    self._panels.add_news(news, self._shown, is_at_rest)
                except ScenelogError as failure:
                    if not isinstance(failure, PrunedError):
                        status["error"] = error or f"cannot read the store: {failure}"
            if not news and status == self._reported:
                return None
            self._reported = status
            return {**status, **news}


def _reported(text: str, last: str | None) -> str:
    if text != last:
        print(f"error: {text}", file=sys.stderr)
    return text
