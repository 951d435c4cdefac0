"""`export_dataset`."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from .. import _native
from .._data.results import DatasetReport
from .._warnings import warn
from .episodes import EpisodeState
from .table import Column, core_columns

_Path = str | os.PathLike[str]

# An export that takes fewer seconds shows no progress.
_QUIET_SECONDS = 0.5


class _StatusLine:
    """Shows the progress on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._start, self._width = time.monotonic(), 0

    def __call__(self, rows: int, total: int) -> None:
        if time.monotonic() - self._start > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            self.show(f"writing rows: {rows:,} of {total:,}" if total else "reading episodes")

    def show(self, line: str) -> None:
        if line or self._width:
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._width = len(line)


def _list(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def export_dataset(
    paths: _Path | Iterable[_Path],
    destination: _Path,
    columns: Mapping[str, Column],
    *,
    rate: float,
    format: Literal["parquet", "lerobot"] = "parquet",
    where: Mapping[str, object] | None = None,
    states: EpisodeState | Iterable[EpisodeState] = "complete",
    max_age: float | None = None,
    hold: str | Iterable[str] = (),
    names: Mapping[str, Sequence[str]] | None = None,
    robot_type: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> DatasetReport:
    """Writes the episodes of the stores at `paths` to a new folder, whole or not at all.

    An episode in which a stream pauses or stops is left out, with a warning. A shape that changes,
    or an image that does not decode, raises `MalformedError`.

    Args:
        columns: As in `GraphStore.table`.
        rate: The rows a second.
        format: "lerobot" is LeRobotDataset v3.0, whose cameras need the program `ffmpeg`.
        where: Takes only the episodes whose properties have these values.
        states: Takes the episodes in these states.
        max_age: The longest gap that a stream may have, in milliseconds. By default, that is ten
            of its periods.
        hold: The columns whose last value is held even if they look like streams, as a slider may.
        names: For LeRobot, the name of each number in a column, such as its joints.
        robot_type: For LeRobot, the kind of robot.
        progress: Is called with the rows written and their total, which is 0 until it is known.
            By default, a terminal shows them.
    """
    stores = [paths] if isinstance(paths, str | os.PathLike) else paths
    status = _StatusLine()
    keywords = {
        "rate": float(rate),
        "format": format,
        "filters": {} if where is None else where,
        "states": _list(states),
        "max_age": None if max_age is None else float(max_age),
        "hold": _list(hold),
        "names": [(column, _list(own)) for column, own in (names or {}).items()],
        "robot_type": robot_type,
        "progress": progress or status,
    }
    try:
        fields = _native.export_dataset(
            [os.path.expanduser(path) for path in stores],
            os.path.expanduser(destination),
            core_columns(columns),
            keywords,
        )
    finally:
        status.show("")
    report, warnings = DatasetReport._from_core(fields[0]), fields[1]
    if progress:
        progress(report.rows, report.rows)
    for text in warnings:
        warn(text)
    return report
