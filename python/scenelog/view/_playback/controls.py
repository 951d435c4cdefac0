"""What a page's timeline asks for.

It shares the socket of vuer's client, which uses binary frames and passes over text. Its commands
are JSON objects, with any of these fields:

    seek    a position            mode    "play", "pause" or "live"
    step    entries to move by    speed   a multiple of the recorded pace
    id      a number, which a status gives back as `heard` once the command has been carried out
    drawn   true, once the page has drawn what came before the last status

A client that has sent no command is sent no status, and is not waited for.
"""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

_MODES = ("play", "pause", "live")


@dataclass
class Request:
    """Any number of commands as one, so that only the newest seek is carried out."""

    position: int | None = None
    step: int = 0
    mode: str | None = None
    speed: float | None = None


class Controls:
    def __init__(self) -> None:
        self.has_timeline = False
        # The id of the last command that was taken.
        self.heard = 0
        self.asked, self.drawn = asyncio.Event(), asyncio.Event()
        self.drawn.set()
        self._request, self._id = Request(), 0

    def receive(self, text: str) -> None:
        """Takes in one command. What is not understood is passed over."""
        try:
            command = json.loads(text)
        except (ValueError, RecursionError):
            return
        if not isinstance(command, dict):
            return
        if command.pop("drawn", False):
            self.drawn.set()
        if command:
            self.has_timeline = True
            self._merge(command)
            self.asked.set()

    def take(self) -> Request | None:
        """All that has been asked since the last call."""
        request, self._request, self.heard = self._request, Request(), self._id
        self.asked.clear()
        return None if request == Request() else request

    def _merge(self, command: dict[str, Any]) -> None:
        request = self._request
        if type(id := command.get("id")) is int:
            self._id = id
        if type(position := command.get("seek")) is int:
            request.position, request.step = position, 0
            request.mode = "pause" if request.mode == "live" else request.mode
        if type(step := command.get("step")) is int:
            request.step, request.mode = request.step + step, "pause"
        if (mode := command.get("mode")) in _MODES:
            request.mode = mode
        if isinstance(speed := command.get("speed"), int | float) and 1e-9 <= speed <= 1e9:
            request.speed = speed
