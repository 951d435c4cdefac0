"""Moves one page through a store's history: paused, playing, or live."""

import asyncio
import sys
from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from itertools import chain, islice
from time import monotonic
from typing import Any

from ..._data.graph import SceneGraph
from ..._data.messages import CRDTMessage
from ..._data.results import Frame
from ..._store.times import Time
from ...errors import PrunedError, ScenelogError
from .._scene.client import RECORDER, for_client
from .._scene.elements import Event
from .._workspace import Addresses
from .controls import Controls, Request
from .display import Display
from .options import Options
from .pace import TICK, pace, schedule
from .timeline import Timeline

Status = dict[str, Any]
_Due = tuple[Frame, set[str]]
# How often a timeline that is not live learns of new entries, in seconds.
_POLL = 0.5
# `ValueError` and `RecursionError` come from a scene that nests too deep.
_ERRORS = (ScenelogError, ValueError, RecursionError)


class Player:
    """Does one thing at a time, and reads the store in a thread.

    It sends no frame before the page has drawn the last, and then makes the newest that is asked
    for. So nothing stale waits in a queue, however slow the disk or the browser is.
    """

    def __init__(
        self,
        options: Options,
        controls: Controls,
        addresses: Addresses,
        draw: Callable[[list[Event]], Awaitable[None]],
        send_status: Callable[[Status], Awaitable[None]],
    ) -> None:
        self._options, self._controls, self._addresses = options, controls, addresses
        self._draw, self._send_status = draw, send_status
        self._mode = "live" if options.live else "play" if options.play else "pause"
        self._speed = min(options.speed, 1e9)
        self._start = self._position = 0
        self._message: CRDTMessage | None = None
        self._error: str | None = None
        self._reported: Status = {}
        self._refreshed = monotonic()
        # While it plays: the frames to come, and the wait for the next.
        self._frames: AsyncIterator[_Due] | None = None
        self._due: asyncio.Future[_Due | None] | None = None

    async def run(self) -> None:
        """Opens the store afresh, and goes on until it is cancelled."""
        try:
            self._timeline = await to_thread(Timeline, self._options)
        except ScenelogError as error:
            self._fail(error)
            if self._controls.has_timeline:
                await self._send_status({"error": self._error})
            return
        try:
            self._new_display()
            await self._attempt(self._begin)
            while True:
                await self._attempt(self._turn)
        finally:
            self._stop_playback()
            self._timeline.store.close()

    async def _attempt(self, action: Callable[[], Awaitable[None]]) -> None:
        """Trouble with one scene leaves the others to be seen."""
        try:
            await action()
        except _ERRORS as error:
            self._display.forget()
            self._fail(error)
        if self._controls.has_timeline:
            await self._report()

    async def _begin(self) -> None:
        self._start = await to_thread(self._options.start, self._timeline.store)
        await self._seek(self._start, None if self._options.play else self._options.at_time)

    def _new_display(self) -> None:
        self._addresses.forget()
        self._display = Display(self._options, self._timeline.store.graph, self._likely_scenes)
        self._store_id = self._timeline.store_id

    def _likely_scenes(self) -> list[SceneGraph]:
        """Samples of history, unless one scene was asked for."""
        options, timeline = self._options, self._timeline
        if options.play:
            return timeline.samples(self._start)
        is_one = options.at is not None or options.at_time is not None
        return [] if is_one else timeline.samples(timeline.first)

    async def _turn(self) -> None:
        if self._mode == "play" and not self._due:
            self._frames = self._frames or self._play()
            self._due = asyncio.ensure_future(anext(self._frames, None))
        await self._controls.drawn.wait()
        await self._wait()
        if request := self._controls.take():
            await self._carry_out(request)
        elif self._due and self._due.done():
            await self._advance(self._due)
        elif self._mode == "live":
            await self._refresh()
        if self._controls.has_timeline and monotonic() >= self._refreshed + _POLL:
            await self._refresh()

    async def _wait(self) -> None:
        """Until a command comes, a frame is due, or it is time to look for new entries."""
        asked = asyncio.ensure_future(self._controls.asked.wait())
        waits: list[asyncio.Future[Any]] = [asked, self._due] if self._due else [asked]
        period = TICK if self._mode == "live" and not self._error else _POLL
        is_watched = self._mode == "live" or self._controls.has_timeline
        timeout = max(0, self._refreshed + period - monotonic()) if is_watched else None
        try:
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asked.cancel()

    async def _carry_out(self, request: Request) -> None:
        self._stop_playback()
        self._speed = request.speed or self._speed
        leaves_live = self._mode == "live" and request.position is not None
        self._mode = request.mode or ("pause" if leaves_live else self._mode)
        if self._mode == "live":
            await self._refresh()
        elif request.position is not None or request.step:
            origin = self._position if request.position is None else request.position
            await self._seek(origin + request.step)
        elif request.mode == "play" and self._position >= self._timeline.last:
            await self._seek(self._timeline.first)

    async def _seek(self, position: int, time: Time | None = None) -> None:
        """With a time, it shows the scene at that time, which may be that of no position."""

        def seek() -> tuple[int, CRDTMessage | None, list[Event]]:
            if time is None:
                found, graph = self._timeline.scene(position)
            else:
                found, graph = position, self._timeline.store.graph_at_time(time)
            return found, self._timeline.message(found), self._show(graph, found)

        await self._arrive(*await to_thread(seek))

    def _show(self, graph: SceneGraph, position: int, keys: set[str] | None = None) -> list[Event]:
        timeline, addresses = self._timeline, self._addresses
        keys = self._display.changed_keys(graph) if keys is None else keys
        addresses.are_files_coming = timeline.has_writer and graph.has_node(RECORDER)
        if addresses.move(graph, position, keys, timeline.store.graph):
            self._display.resend()
        events: list[Event] = addresses.rebased(for_client(self._display.show(graph, keys)))
        return events

    async def _arrive(
        self, position: int, message: CRDTMessage | None, events: list[Event]
    ) -> None:
        self._position, self._message = position, message
        await self._draw(events)
        self._error = None

    async def _play(self) -> AsyncIterator[_Due]:
        def begin(start: int, speed: float) -> Iterator[tuple[float, Frame]]:
            timed = schedule(self._timeline.store, start, speed, self._options.max_pause)
            # The first frame costs a seek and a look ahead.
            return chain(list(islice(timed, 1)), timed)

        async for due in pace(await to_thread(begin, self._position, self._speed)):
            yield due
        if self._loops():
            await asyncio.sleep(1)

    def _loops(self) -> bool:
        return self._options.loop and self._start < self._timeline.last <= self._position

    async def _advance(self, waited: "asyncio.Future[_Due | None]") -> None:
        self._due = None
        try:
            due = waited.result()
        except PrunedError:
            self._stop_playback()
            has_changed = await to_thread(self._timeline.refresh)
            if not has_changed and self._position >= self._timeline.first:
                raise
            return await self._seek(self._position)
        if due:
            frame, keys = due
            events = await to_thread(self._show, frame.graph, frame.entry.position, keys)
            return await self._arrive(frame.entry.position, frame.entry.msg, events)
        self._stop_playback()
        if self._loops():
            await self._seek(self._start)
        elif self._position >= self._timeline.last:
            self._mode = "pause"

    def _stop_playback(self) -> None:
        if self._due and not self._due.cancel() and not self._due.cancelled():
            # A frame that is no longer wanted may have failed, which asyncio would log.
            self._due.exception()
        self._frames = self._due = None

    async def _refresh(self) -> None:
        self._refreshed = monotonic()
        timeline = self._timeline
        await to_thread(timeline.refresh)
        is_another = timeline.store_id != self._store_id
        if is_another:
            self._stop_playback()
            self._new_display()
        if self._mode == "live" and (is_another or self._error or self._position != timeline.last):
            await self._seek(timeline.last)
        elif is_another:
            await self._seek(self._position)

    def _fail(self, error: Exception) -> None:
        self._stop_playback()
        self._mode = "pause" if self._mode == "play" else self._mode
        if (text := f"cannot show the scene: {error}") != self._error:
            print(f"error: {text}", file=sys.stderr)
        self._error = text

    async def _report(self) -> None:
        timeline = self._timeline

        def read_marks() -> dict[str, Any] | None:
            try:
                return timeline.new_marks()
            except ScenelogError as error:
                if not isinstance(error, PrunedError):
                    self._error = f"cannot read the marks: {error}"
                return None

        marks, times = await to_thread(lambda: (read_marks(), timeline.times(self._message)))
        began, time, ended = times
        status = {
            "name": self._options.path.absolute().name,
            "first": timeline.first,
            "position": self._position,
            "last": timeline.last,
            "firstTime": began,
            "time": time,
            "lastTime": ended,
            "mode": self._mode,
            "speed": self._speed,
            "hasWriter": timeline.has_writer,
            "heard": self._controls.heard,
            "error": self._error,
        }
        if marks or status != self._reported:
            self._reported = status
            self._controls.drawn.clear()
            await self._send_status({**status, "marks": marks})
