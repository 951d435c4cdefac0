"""What a page asks for.

Binary frames are those of vuer's client, whose first asks for the scene. The page's own commands
are JSON objects, with any of these fields:

    seek     a position                 mode     "play", "pause" or "live"
    time     a time, in milliseconds    speed    a multiple of the recorded pace
    entry    with `time`, a position    skip     whether playback skips pauses
    step     entries to move by         scene    true to have it sent, from the whole on
    begin    an episode's start         store    with `time`, `position` and `after`, a `Bookmark`
    values   the tracks to read out     cameras  the tracks to send as pictures
    id       a number, which a status gives back as `heard` once the command has been carried out
    drawn    true, once the page has drawn what came before the last status
    plot     see `plots.py`

A track is a list of a node's key, a property, and any keys into that. A client that has sent no
command is sent no status, and is not waited for.
"""

import asyncio
import math
from dataclasses import dataclass
from typing import Any, TypeGuard

from .reader import ALL, Beginning, Bookmark, Goal

Track = list[str]
_MODES = ("play", "pause", "live")
_MOST_STEPS = 10_000
_MOST_VALUES = 2000
_MOST_CAMERAS = 16


@dataclass
class Request:
    """Any number of commands as one, so that only the newest seek is carried out."""

    goal: Goal | None = None
    step: int = 0
    mode: str | None = None
    speed: float | None = None
    skip: bool | None = None
    scene: bool | None = None
    values: list[Track] | None = None
    cameras: list[Track] | None = None


class Controls:
    def __init__(self) -> None:
        self.has_timeline = False
        # The id of the last command that was taken.
        self.heard = 0
        self.asked, self.drawn = asyncio.Event(), asyncio.Event()
        self.drawn.set()
        self._request, self._id = Request(), 0

    def receive(self, command: dict[str, Any]) -> None:
        """Takes in one command. What is not understood is passed over."""
        if command.pop("drawn", False):
            self.drawn.set()
        if command:
            self.has_timeline = True
            self._merge(command)
            self.asked.set()

    def ask_for_scene(self) -> None:
        self._request.scene = True
        self.asked.set()

    def take(self) -> Request:
        """All that has been asked since the last call."""
        request, self._request, self.heard = self._request, Request(), self._id
        self.asked.clear()
        return request

    def _merge(self, command: dict[str, Any]) -> None:
        request = self._request
        if type(id := command.get("id")) is int:
            self._id = id
        if (goal := _goal(command)) is not None:
            request.goal, request.step = goal, 0
            request.mode = "pause" if request.mode == "live" else request.mode
        if type(step := command.get("step")) is int:
            request.step = max(-_MOST_STEPS, min(request.step + step, _MOST_STEPS))
            request.mode = "pause"
        if (mode := command.get("mode")) in _MODES:
            request.mode = mode
        if is_number(speed := command.get("speed")) and 1e-9 <= speed <= 1e9:
            request.speed = speed
        for name in ("skip", "scene"):
            if isinstance(flag := command.get(name), bool):
                setattr(request, name, flag)
        for name, most in (("values", _MOST_VALUES), ("cameras", _MOST_CAMERAS)):
            if are_tracks(tracks := command.get(name)):
                setattr(request, name, tracks[:most])


def _goal(command: dict[str, Any]) -> Goal | None:
    if is_number(time := command.get("begin")):
        return Beginning(time)
    if is_number(time := command.get("time")):
        entry = command.get("entry")
        point = float(time), entry if type(entry) is int and 0 <= entry < ALL else ALL
        match command:
            case {"store": str(store), "position": int(position), "after": after} if is_number(
                after
            ):
                return Bookmark(point, store, position, after)
        return point
    return seek if type(seek := command.get("seek")) is int else None


def is_number(value: object) -> TypeGuard[float]:
    return math.isfinite(value) if type(value) is float else type(value) is int and abs(value) < ALL


def are_tracks(value: object) -> TypeGuard[list[Track]]:
    return isinstance(value, list) and all(
        isinstance(track, list) and all(map(_is_name, track)) for track in value
    )


def _is_name(value: object) -> bool:
    """JSON can spell half of a surrogate pair, which no key has."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
