"""What one page shows: a scene, and the lights and camera that a hand-made graph lacks."""

import math
from collections.abc import Callable

from ..._data.graph import SceneGraph
from ..._native import Timeline
from .._scene.camera import Sphere, bounds, camera, extent, overview
from .._scene.client import needs_whole_scene
from .._scene.elements import Element, Event
from .._scene.graph_mirror import GraphMirror, upsert
from .._scene.page import is_recorded
from .._scene.placement import up_axis
from .._scene.recording_mirror import RecordingMirror
from .options import Options

_NOWHERE: Sphere = bounds([])


class Display:
    """Takes a page from any scene to any other, with the events for what differs."""

    def __init__(
        self, options: Options, newest: SceneGraph, others: Callable[[], list[SceneGraph]]
    ) -> None:
        """The camera starts with the first scene in view, and with those that `others` gives."""
        self._follow, self._others = options.follow, others
        self._ends_recorded = is_recorded(newest)
        self._asked_up, self._up = options.up, "y"
        # For the scenes from before the root got its `up`.
        self._newest_up = up_axis(newest) or "y"
        self._mirror: GraphMirror | RecordingMirror | None = None
        self._shown = SceneGraph()
        self._view: Sphere | None = None
        self._must_resend = False

    def forget(self) -> None:
        """Has the next scene sent whole, since the page may have missed the last."""
        self._mirror = None

    def resend(self) -> None:
        """Has the next scene sent whole, to a page that has the last."""
        self._must_resend = True

    def changed_keys(self, graph: SceneGraph) -> set[str]:
        """The nodes in which `graph` differs from the scene that is shown."""
        return set(Timeline.changed_keys(self._shown._to_core(), graph._to_core()))

    def show(self, graph: SceneGraph, keys: set[str]) -> list[Event]:
        """The events that bring the page to `graph`, whose nodes nobody has read yet."""
        # A graph that has not been read is copied at no cost, and compared within the core.
        self._shown = graph.copy()
        must_resend, self._must_resend = self._must_resend, False
        # A recording begins before its first page does.
        recorded = is_recorded(graph) or (self._ends_recorded and not has_content(graph))
        view = self._view
        if self._follow or not recorded:
            self._aim()
        if self._mirror is None or isinstance(self._mirror, RecordingMirror) != recorded:
            return [self._begin_recording(graph) if recorded else self._begin_graph(graph)]
        if not recorded and graph.root_key in keys and self._up_for(graph) != self._up:
            return [self._begin_graph(graph)]
        events = self._mirror.update(graph, keys)
        if view is None and self._view and not recorded:
            events.append({"etype": "SET", "data": {"bgChildren": self._surroundings()}})
        elif self._view and self._view != view:
            events.append(self._camera_event())
        if must_resend or needs_whole_scene(events):
            whole = self._mirror.replace(graph) if recorded else self._begin_graph(graph)
            # A recording's `SET` has the camera that `follow` began with.
            return [whole, *([self._camera_event()] if recorded and self._follow else [])]
        return [event for event in events if event["data"] != {"nodes": []}]

    def _camera_event(self) -> Event:
        return upsert(self._keyed_for_up([camera(*(self._view or _NOWHERE), self._up)]))

    def _aim(self) -> None:
        """Chooses the view once there is something to see. Only `follow` moves it after that."""
        others, self._others = self._others(), lambda: []
        if not self._follow:
            self._view = self._view or overview([self._shown.copy(), *others])
        elif spans := [
            *filter(None, (extent(g.copy(), self._follow) for g in [self._shown, *others]))
        ]:
            radius = self._view[1] if self._view else max(bounds(span)[1] for span in spans)
            self._view = bounds(spans[0])[0], radius

    def _begin_recording(self, graph: SceneGraph) -> Event:
        self._up = self._newest_up if self._ends_recorded else up_axis(graph) or "y"
        surroundings = (self._scenery(), self._cameras()) if self._follow else ([], [])
        self._mirror = RecordingMirror(*surroundings)
        return self._mirror.replace(graph)

    def _begin_graph(self, graph: SceneGraph) -> Event:
        # A mirror that is in use knows which elements have to be built afresh.
        self._mirror = self._mirror if isinstance(self._mirror, GraphMirror) else GraphMirror()
        self._up = self._up_for(graph)
        event = self._mirror.replace(graph)
        event["data"].update(up=_for_up([0, 1, 0], self._up), bgChildren=self._surroundings())
        event["data"].update(rawChildren=[], htmlChildren=[])
        return event

    def _up_for(self, graph: SceneGraph) -> str:
        return self._asked_up or up_axis(graph) or self._newest_up

    def _surroundings(self) -> list[Element]:
        return self._keyed_for_up([*self._scenery(), *self._cameras()])

    def _keyed_for_up(self, elements: list[Element]) -> list[Element]:
        """The client's camera and grid keep the `up` that they began with, so Z has other keys."""
        if self._up == "y" or not isinstance(self._mirror, GraphMirror):
            return elements
        return [{**each, "key": f"{each['key']}/{self._up}"} for each in elements]

    def _scenery(self) -> list[Element]:
        """vuer's own lights take Y for up, and leave black whatever faces the other way."""
        radius = (self._view or _NOWHERE)[1]
        unit = 10.0 ** math.ceil(math.log10(max(radius / 4, 1)))
        grid = {"cellSize": unit / 5, "sectionSize": unit, "fadeDistance": max(40, radius * 12)}
        sky = {"groundColor": "#777777", "position": _for_up([0, 1, 0], self._up)}
        sun = {"intensity": 1.2, "castShadow": False, "position": _for_up([4, 10, 6], self._up)}
        return [
            {"tag": "Grid", "key": "scenelog/grid", **grid},
            {"tag": "HemisphereLight", "key": "scenelog/sky", **sky},
            {"tag": "DirectionalLight", "key": "scenelog/sun", **sun},
        ]

    def _cameras(self) -> list[Element]:
        eye = camera(*(self._view or _NOWHERE), self._up)
        # The controls would otherwise hold the camera between 0.1 and 1,000 from its target.
        reach = {"minDistance": eye["near"], "maxDistance": eye["far"] / 2}
        controls = {"tag": "SceneCameraControl", "key": "scenelog/controls", "makeDefault": True}
        return [eye, {**controls, **reach}]


def _for_up(vector: list[float], up: str) -> list[float]:
    """Converts a direction from a scene with Y up to one with the axis `up` upwards."""
    x, y, z = vector
    return vector if up == "y" else [x, -z, y]


def has_content(graph: SceneGraph) -> bool:
    return bool(graph._to_core().children(graph.root_key))
