"""The events that show one point of a store's history, or play it."""

from asyncio import sleep
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from .._graph import SceneGraph
from .._results import Frame
from ..store import GraphStore, create_graph
from ._camera import Vector, bounds, camera, extent
from ._clocks import with_gaps
from ._mirror import Event, Mirror, upsert
from ._page import is_recorded
from ._replay import Replay

# The viewer queues whatever it is sent, so entries that are due together go as one event.
_TICK = 1 / 30
_CAMERA_SAMPLES = 8
_STAGE = [
    {"tag": "Grid", "key": "scenelog/grid"},
    {"tag": "HemisphereLightStage", "key": "scenelog/lights"},
]
_CONTROLS = {"tag": "SceneCameraControl", "key": "scenelog/controls", "makeDefault": True}


@dataclass(frozen=True)
class Show:
    """What to show. The command's help describes the fields."""

    path: Path
    at: int | None = None
    at_time: float | None = None
    play: bool = False
    speed: float = 1.0
    max_pause: float = 5.0
    loop: bool = False
    follow: str | None = None
    up: str = "y"
    workspace: Path | None = None

    def open(self) -> GraphStore:
        return create_graph(path=self.path, read_only=True)

    def start(self, store: GraphStore) -> int:
        """The position to show first."""
        if self.at is not None:
            return self.at
        if self.at_time is not None:
            return store.position_at_time(self.at_time)
        return store.info().earliest_position if self.play else store.position

    async def events(self) -> AsyncIterator[Event]:
        """Opens the store afresh, so that reloading the page shows what was written since."""
        with self.open() as store:
            start = self.start(store)
            first = store.graph_at(start)
            mirror: Mirror | Replay
            # A recording begins before its first page does.
            if is_recorded(first) or (self.play and is_recorded(store.graph)):
                mirror, up, radius = Replay(), _up(store.graph), 0.0
                if self.follow:
                    centre, radius = self._bounds(store, start, first)
                    mirror = Replay(_STAGE, [camera(centre, radius, up), _CONTROLS])
                yield mirror.replace(first)
            else:
                mirror, up = Mirror(), self.up
                centre, radius = self._bounds(store, start, first)
                opening = mirror.replace(first)
                opening["data"]["up"] = [0, 1, 0] if up == "y" else [0, 0, 1]
                opening["data"]["bgChildren"] = [*_STAGE, camera(centre, radius, up), _CONTROLS]
                yield opening

            while self.play and start < store.position:
                timed = schedule(store.playback(start), self.speed, self.max_pause)
                async for graph, changed_keys in pace(timed):
                    for event in mirror.update(graph, changed_keys):
                        yield event
                    if self.follow and (span := extent(graph, self.follow)):
                        yield upsert([camera(bounds(span)[0], radius, up)])
                if not self.loop:
                    break
                await sleep(1)
                yield mirror.replace(first)

    def _bounds(self, store: GraphStore, start: int, first: SceneGraph) -> tuple[Vector, float]:
        """The centre and radius of what the camera must have in view."""
        graphs = [first, *(_samples(store, start) if self.play else [])]
        spans = [extent(graph, self.follow) for graph in graphs]
        if not self.follow:
            return bounds(point for span in spans for point in span)
        return bounds(spans[0])[0], max(bounds(span)[1] for span in [*filter(None, spans)] or [[]])


def _up(graph: SceneGraph) -> str:
    """The axis that a recorded page has upwards."""
    root = graph.get_node(graph.root_key)
    return "z" if root and root.properties.get("up") == [0, 0, 1] else "y"


def _samples(store: GraphStore, start: int) -> list[SceneGraph]:
    steps = range(1, _CAMERA_SAMPLES + 1)
    positions = {start + (store.position - start) * step // _CAMERA_SAMPLES for step in steps}
    return [store.graph_at(position) for position in positions]


def schedule(
    frames: Iterable[Frame], speed: float, max_pause: float
) -> Iterator[tuple[float, Frame]]:
    """Each frame, with the seconds from the start at which it is due."""
    due = 0.0
    for gap, frame in with_gaps(frames):
        due += min(gap / speed, max_pause)
        yield due, frame


async def pace(
    timed: Iterable[tuple[float, Frame]],
) -> AsyncIterator[tuple[SceneGraph, set[str]]]:
    """Gives the graph when it is due, at most once a tick, with the keys changed since the last."""
    began = shown = monotonic()
    graph: SceneGraph | None = None
    changed: set[str] = set()
    for due, frame in timed:
        if graph and max(began + due, monotonic()) >= shown + _TICK:
            yield graph, changed
            shown, changed = max(began + due, monotonic()), set()
        await sleep(max(0, began + due - monotonic()))
        graph = frame.graph
        changed.update(frame.changed_keys)
    if graph:
        yield graph, changed
