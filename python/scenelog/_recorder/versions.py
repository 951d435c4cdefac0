"""The versions of vuer that the recorder is tested with, and all that differs between them."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_PLACE = {"position": [0, 0, 0], "rotation": [0, 0, 0], "scale": [1, 1, 1], "up": [0, 1, 0]}
_EMPTY: dict[str, Any] = {"children": [], "rawChildren": [], "bgChildren": [], "htmlChildren": []}
_MUJOCO = {
    "tag": "ContribLoader",
    "key": "contrib-loader-mujoco",
    "library": "@vuer-ai/mujoco-ts",
    "version": "0.0.79",
    "main": "dist/index.umd.js",
    "dependencies": ["VUER", "LEVA", "FIBER"],
}
_CAMERA = {"tag": "PerspectiveCamera", "key": "perspective-camera", "makeDefault": True}
_STAGE = [
    {"tag": "Grid", "key": "grid"},
    {"tag": "HemisphereLightStage", "key": "light-stage"},
    {"tag": "Gamepad", "key": "gamepad-0", "index": 0},
    {"tag": "Hands", "key": "hands", "fps": 30, "stream": True},
    {"tag": "MotionControllers", "key": "motion-controllers", "fps": 30, "stream": True},
    {"tag": "OrbitControls", "key": "orb-control", "makeDefault": True},
    {**_CAMERA, "position": [0, 2, 2]},
]


class Client(NamedTuple):
    """The program in a page."""

    # The `pkgVersion` in its `INIT`. An older client means to send an `INIT`, but does not.
    version: str | None
    # What a new page holds. An older client draws a stage of its own in place of an empty list.
    start: dict[str, Any]
    # How many milliseconds one unit of its `ts` is.
    ts_unit: float
    # How it applies scene events, where that differs from the newest. The core defines each.
    quirks: tuple[str, ...]

    @property
    def start_json(self) -> str:
        return json.dumps({"etype": "SET", "data": self.start})


class Version(NamedTuple):
    """The private parts that the recorder uses are `Vuer._proxy`, which is the same in all of
    these, and the `counter`.
    """

    tested: str
    # The first version that is taken for this one.
    since: tuple[int, ...]
    # Where the app's own files are served.
    file_prefix: str
    # The variable in `vuer.schemas.html_components` that numbers the components without a key.
    counter: str
    client: Client


VERSIONS = (
    Version(
        tested="0.0.32",
        since=(),
        file_prefix="/static",
        counter="element_count",
        client=Client(
            version=None,
            start={"tag": "Scene", **_EMPTY},
            ts_unit=1,
            quirks=(
                "set_clears",
                "add_searches_children",
                "upsert_searches_children",
                "remove_takes_first",
            ),
        ),
    ),
    Version(
        tested="0.0.60",
        since=(0, 0, 45),
        file_prefix="/static",
        counter="element_count",
        client=Client(
            version=None,
            # Its panel writes over the root's position, rotation and scale.
            start={"tag": "Scene", "up": [0, 1, 0], **_EMPTY},
            ts_unit=1,
            quirks=("upsert_needs_list", "remove_searches_tops"),
        ),
    ),
    Version(
        tested="0.1.6",
        since=(0, 0, 80),
        file_prefix="/workspace",
        counter="element_counter",
        client=Client(
            version="0.0.102",
            start={"tag": "Scene", **_PLACE, **_EMPTY, "children": [_MUJOCO], "bgChildren": _STAGE},
            ts_unit=1000,
            quirks=(),
        ),
    ),
)
NEWEST = VERSIONS[-1]


def installed() -> str | None:
    from importlib import metadata

    try:
        return metadata.version("vuer")
    except metadata.PackageNotFoundError:
        return None


def nearest(version: str | None, warn: Callable[[str], None]) -> Version:
    """The row for `version`. A release candidate counts as its release."""
    if version is None:
        return NEWEST
    numbers = re.findall(r"\d+", version)[:3]
    row = [row for row in VERSIONS if row.since <= tuple(map(int, numbers))][-1]
    if ".".join(numbers) != row.tested:
        tested = ", ".join(row.tested for row in VERSIONS)
        warn(
            f"the recorder is tested with vuer {tested}, and takes {version} for {row.tested}; "
            "the stored scene may differ from the page"
        )
    return row
