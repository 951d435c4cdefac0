"""The plots that a page asks for. They are made beside the player, so that no seek waits for one.

A request has an `id`, the `node` and the `path` of a property, the `lines` as lists of keys into
it, and the `edges` of the buckets as times. The answer has that id as `plot`, and either an `error`
or the `numbers`: little-endian floats in base64. Those are the time of each bucket that has
samples, and then for each line and bucket the least number, the greatest and the last.
"""

import asyncio
import base64
from dataclasses import dataclass
from typing import Any

from ..._native import Timeline
from ...errors import ScenelogError
from .controls import are_tracks, is_number

_MOST_LINES = 64
_MOST_EDGES = 8192
_MOST_WAITING = 64


@dataclass
class PlotRequest:
    id: int
    node: str
    path: str
    lines: list[list[str]]
    edges: list[float]

    def answer(self, timeline: Timeline | None) -> dict[str, Any]:
        if timeline is None:
            return {"plot": self.id, "error": "the store is not open"}
        try:
            numbers = timeline.plot(self.node, self.path, self.lines, self.edges)
        except ScenelogError as error:
            return {"plot": self.id, "error": str(error)}
        return {"plot": self.id, "numbers": base64.b64encode(numbers).decode()}


class Plots:
    """The requests that wait. Of those with one id, only the newest counts."""

    def __init__(self) -> None:
        self._waiting: dict[int, PlotRequest] = {}
        self._asked = asyncio.Event()

    def receive(self, fields: object) -> None:
        """What is not understood is passed over."""
        match fields:
            case {"id": int(id), "node": node, "path": path, "lines": lines, "edges": [*edges]} if (
                are_tracks([[node, path]])
                and are_tracks(lines)
                and len(lines) <= _MOST_LINES
                and len(edges) <= _MOST_EDGES
                and all(map(is_number, edges))
                and (id in self._waiting or len(self._waiting) < _MOST_WAITING)
            ):
                self._waiting[id] = PlotRequest(id, node, path, lines, sorted(edges))
                self._asked.set()

    async def take(self) -> PlotRequest:
        while not self._waiting:
            self._asked.clear()
            await self._asked.wait()
        return self._waiting.pop(next(iter(self._waiting)))
