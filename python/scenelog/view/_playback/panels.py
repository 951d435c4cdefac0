"""What the ruler and the panels show. Long lists are sent only as far as they have changed."""

import base64
import math
from itertools import takewhile
from operator import eq
from time import monotonic
from typing import Any

from ..._native import Graph, Timeline
from .._scene.client import RECORDER
from .._workspace import FILE
from .controls import Track
from .display import has_content
from .reader import ALL, Bookmark, Reader, Shown

Status = dict[str, Any]
_LONGEST_LABEL = 200
_LONGEST_NAME = 1024
# In milliseconds. A camera is a stream, and so has at least two samples a second.
_STALE = 500
_NOTHING = Graph.of("", [])


class _Throttle:
    """Gives work that grows with the store at most a tenth of the time, while a writer runs."""

    def __init__(self) -> None:
        self._due = 0.0

    def is_due(self) -> bool:
        return monotonic() >= self._due

    def __enter__(self) -> None:
        self._began = monotonic()

    def __exit__(self, *details: object) -> None:
        self._due = self._began + max(0.25, 10 * (monotonic() - self._began))


class _Lists:
    """The marks, the episodes and the pauses."""

    def __init__(self) -> None:
        self._sent: dict[str, list[Any]] = {}
        self._listed: Timeline | None = None
        self._throttle = _Throttle()

    def changes(self, timeline: Timeline) -> dict[str, Any]:
        """For each list that has changed, how many of its items stay, and those that follow."""
        if timeline is self._listed:
            return {}
        lists: dict[str, list[Any]] = {"pauses": timeline.pauses()}
        if self._throttle.is_due():
            with self._throttle:
                self._listed = timeline
                lists["marks"] = [[*at, label[:_LONGEST_LABEL]] for at, label in timeline.marks()]
                lists["episodes"] = timeline.episodes()
        changes = {}
        for name, new in lists.items():
            if new != (old := self._sent.get(name)):
                keep = sum(takewhile(bool, map(eq, old or [], new)))
                changes[name], self._sent[name] = {"keep": keep, "add": new[keep:]}, new
        return changes


class _Tracks:
    """Every track that any scene so far has had. A lost hand, say, has no type in some scenes."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], dict[str, Any]] = {}
        # The last scene that was looked at, of each kind.
        self._scenes: dict[str, Graph] = {}

    def changes(self, timeline: Timeline, scenes: dict[str, Graph]) -> list[dict[str, Any]]:
        """The tracks that are new in these scenes, or have another type."""
        changes = []
        for kind, graph in scenes.items():
            before = self._scenes.get(kind) or next(iter(self._scenes.values()), _NOTHING)
            self._scenes[kind] = graph
            for fields, flags in zip(*timeline.tracks(before, graph), strict=True):
                (node, path, keys, dtype, shape), (is_image, is_in_scene) = fields, flags
                track = (node, path, *keys)
                if (
                    node.startswith(FILE)
                    or node == RECORDER
                    or max(map(len, track)) > _LONGEST_NAME
                ):
                    continue
                dtype = "image" if is_image else dtype
                listed = {"track": track, "dtype": dtype, "shape": shape, "inScene": is_in_scene}
                if track not in self._known or (dtype != "null" and listed != self._known[track]):
                    changes.append(listed)
                    self._known[track] = listed
        return changes


class Values:
    """The values and the pictures that the page has in view."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.choose_cameras([])

    def choose_cameras(self, cameras: list[Track]) -> None:
        self._cameras = [track for track in cameras if len(track) > 1]
        # The scene whose pictures the page has.
        self._sent: Graph | None = None
        # By camera: when its last sample was, and the time at which that was looked up.
        self._samples: dict[int, tuple[float | None, float]] = {}

    def readouts(self, graph: Graph) -> list[tuple[Track, str | None]]:
        return list(zip(self.tracks, Timeline.readouts(graph, self.tracks), strict=True))

    def new_pictures(self, graph: Graph) -> list[dict[str, Any]]:
        tracks = [track for track in self._cameras if self._has_changed(graph, track)]
        self._sent = graph
        return [_picture(graph, track) for track in tracks]

    def _has_changed(self, graph: Graph, track: Track) -> bool:
        return self._sent is None or Timeline.has_changed(self._sent, graph, track)

    def ages(self, shown: Shown) -> list[tuple[Track, float]]:
        """The cameras whose pictures are stale, each with the milliseconds since its last."""
        (time, _), ages = shown.point, []
        for index, track in enumerate(self._cameras):
            last, asked = self._samples.get(index, (None, math.inf))
            # A look-up reads history, so in playback one serves for a while.
            is_stale = last is not None and time - last > _STALE
            has_news = is_stale and (
                self._has_changed(shown.graph, track) or asked - (last or 0) <= _STALE
            )
            if has_news or not 0 <= time - asked <= _STALE:
                last = shown.timeline.last_sample(track[0], track[1], time)
                self._samples[index] = last, time
            if last is not None and time - last > _STALE:
                ages.append((track, time - last))
        return ages


class Panels:
    """What one page has been told of one store."""

    def __init__(self, reader: Reader, values: Values) -> None:
        self.store_id, self._reader, self._values = reader.store_id, reader, values
        self._lists, self._tracks, self._throttle = _Lists(), _Tracks(), _Throttle()
        # The positions of the scenes in which tracks are yet to be looked for.
        self._samples = reader.samples(reader.first)

    def status(self, shown: Shown | None) -> Status:
        """What every status has. `moment` is the command that leads back to the scene."""
        reader = self._reader
        (start, _), (end, _) = reader.timeline.ends()
        status: Status = {"store": self.store_id, "hasWriter": reader.has_writer}
        status.update(first=reader.first, last=reader.last, start=start, end=end)
        status.update(hasScene=has_content(reader.store.graph))
        if shown is None:
            return {**status, "time": start, "position": reader.first, "stamp": None, "moment": {}}
        # Where entries came out of order, the last by time need not be the newest.
        is_all = not isinstance(shown.goal, int) and shown.point == shown.timeline.ends()[1]
        status.update(position=shown.timeline.positions()[1] if is_all else shown.position)
        status.update(time=shown.point[0], stamp=shown.stamp, moment=_command(shown.goal))
        return {
            **status,
            "values": self._values.readouts(shown.graph),
            "ages": self._values.ages(shown),
        }

    def add_news(self, news: Status, shown: Shown | None, is_at_rest: bool) -> None:
        """Adds what the page is told only once. What was added before an error must be sent."""
        reader = self._reader
        if shown and (pictures := self._values.new_pictures(shown.graph)):
            news["pictures"] = pictures
        if self._throttle.is_due():
            with self._throttle:
                scenes = {"newest": reader.store.graph._to_core()}
                scenes.update({"shown": shown.graph} if shown else {})
                if self._samples and is_at_rest:
                    scenes["sample"] = reader.scene(self._samples.pop())[1]._to_core()
                if tracks := self._tracks.changes(reader.timeline, scenes):
                    news["tracks"] = tracks
        news.update(self._lists.changes(reader.timeline))


def _command(goal: int | Bookmark) -> dict[str, Any]:
    if isinstance(goal, int):
        return {"seek": goal}
    (time, entry), after = goal.point, round(goal.after, 4)
    command = {"time": time, "store": goal.store, "position": goal.position, "after": after}
    return command if entry == ALL else {**command, "entry": entry}


def _picture(graph: Graph, track: Track) -> dict[str, Any]:
    if (picture := Timeline.picture(graph, track)) is None:
        return {"track": track}
    format, data, depths = picture
    url = f"data:image/{format};base64,{base64.b64encode(data).decode()}"
    return {"track": track, "url": url, "range": depths}
