"""The events that keep vuer's client in step with the scene that a player shows."""

from ..._data.graph import SceneGraph
from .._scene.client import RECORDER, for_client
from .._scene.elements import Event
from .._scene.tracked import with_tracked_input
from .._workspace import Addresses
from .display import Display
from .options import Options
from .reader import Reader, Shown


class SceneFeed:
    """It is for one client, which has no scene yet, and for one store."""

    def __init__(self, options: Options, addresses: Addresses, reader: Reader) -> None:
        self._options, self._addresses, self._reader = options, addresses, reader
        self._display = Display(options, reader.store.graph, self._likely_scenes)
        self._has_scene = False
        addresses.forget()

    def events(self, shown: Shown) -> list[Event]:
        """After an error, the next scene is sent whole."""
        reader, addresses, display = self._reader, self._addresses, self._display
        graph = with_tracked_input(SceneGraph._from_core(shown.graph))
        if not self._has_scene:
            display.forget()
        if not (keys := display.changed_keys(graph)) and self._has_scene:
            return []
        self._has_scene = False
        addresses.are_files_coming = reader.has_writer and graph.has_node(RECORDER)
        if addresses.move(graph, shown.position, keys, reader.store.graph):
            display.resend()
        events: list[Event] = addresses.rebased(for_client(display.show(graph, keys)))
        self._has_scene = True
        return events

    def _likely_scenes(self) -> list[SceneGraph]:
        """Samples of history, unless one scene was asked for."""
        options, reader = self._options, self._reader
        if (options.at, options.at_time) == (None, None):
            start = reader.first
        elif options.play:
            start = reader.show(reader.opening()).position
        else:
            return []
        return [reader.scene(position)[1] for position in reader.samples(start)]
