"""What differs between the web clients that vuer's versions ship."""

from functools import cache
from typing import Any

from ..._data.graph import SceneGraph
from ..._native import PAGE_LISTS
from ..._recorder import versions
from .elements import Element, Event

RECORDER = "$recorder"
# What newer pages begin with, and the viewer adds. A tag that a client lacks stops it drawing.
_NOT_IN_0_0_32 = {"SceneCamera", "SceneCameraControl", "OrbitControls", "PerspectiveCamera"}
_NOT_IN_0_0_32 |= {"CameraPreviewThumbs", "CameraPreviewOverlay", "ContribLoader"}
_NOT_IN_0_0_32 |= {"MotionControllers", "NewerImage"}


@cache
def _row(version: str | None) -> versions.Version:
    return versions.nearest(version, lambda warning: None)


@cache
def _installed() -> versions.Version:
    return _row(versions.installed())


def is_client_older() -> bool:
    """Whether the installed vuer has an older client. `static/older.js` then fills its gaps."""
    return _installed() is not versions.NEWEST


def is_recording_older(graph: SceneGraph) -> bool:
    """Whether the app's page was such a client, which has a camera and lights outside its scene.

    A page that names its version came from vuer's site, and is newer than its server.
    """
    node = graph.get_node(RECORDER)
    properties = node.properties if node else {}
    version = properties.get("vuer") if properties.get("client") is None else None
    return isinstance(version, str) and _row(version[:100]) is not versions.NEWEST


def older_scenery() -> list[Element]:
    """What an older page shows for as long as its `bgChildren` are empty."""
    return [
        {"tag": "Grid", "key": "scenelog/grid"},
        {"tag": "HemisphereLightStage", "key": "scenelog/lights"},
    ]


def older_cameras(root: Element) -> list[Element]:
    """The camera that an older page has built in."""
    position = root.get("camPosition")
    position = position if isinstance(position, list) and len(position) == 3 else [-0.5, 0.75, 0.8]
    lens = {"position": position, "lookAt": [0, 0, 0], "fov": 75, "near": 0.01, "far": 200}
    return [
        {"tag": "SceneCamera", "key": "scenelog/camera", **lens},
        {"tag": "SceneCameraControl", "key": "scenelog/controls", "makeDefault": True},
    ]


def needs_whole_scene(events: list[Event]) -> bool:
    """An older client removes nothing that is nested, and may take any `SET` for a whole scene.

    Of the page's lists, it may add only to `children`.
    """
    return is_client_older() and any(
        event["etype"] in ("SET", "REMOVE") or event["data"].get("to") in PAGE_LISTS[1:]
        for event in events
    )


def for_client(events: list[Event]) -> list[Event]:
    """The events as the installed client takes them."""
    if not is_client_older():
        return events
    # The oldest `UPSERT` looks only at the top. The viewer upserts only what the page has.
    return [
        {"etype": event["etype"].replace("UPSERT", "UPDATE"), "data": _retagged(event["data"])}
        for event in events
    ]


def _retagged(value: Any) -> Any:
    if isinstance(value, list):
        return [_retagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {k: _retagged(v) if k in (*PAGE_LISTS, "nodes") else v for k, v in value.items()}
    tag = str(value.get("tag"))
    # An older `Image` is another component, which fails without one of these.
    if tag == "Image" and not value.keys() & {"url", "texture"}:
        tag = value["tag"] = "NewerImage"
    # This client shares nothing with `older.js`.
    if _installed() is versions.VERSIONS[0]:
        if tag in _NOT_IN_0_0_32:
            return {"tag": "group", "key": value.get("key")}
        if tag == "HemisphereLightStage":
            value["tag"] = "HemisphereLight"
    return value
