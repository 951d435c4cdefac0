"""Import from vuer's saved state, and export to an MCAP file."""

import contextlib
import errno
import os
import sys
import uuid
from pathlib import Path
from typing import BinaryIO, Literal

from .. import _native
from .._data.graph import NodeChange
from .._data.messages import RecordLike
from .._data.results import McapReport
from .._warnings import warn
from ..errors import ScenelogError, StorageError


def import_state(
    path: str | os.PathLike[str],
    state: RecordLike | str | os.PathLike[str],
    *,
    arrays: Literal["lists", "numpy"] | None = None,
) -> list[NodeChange]:
    """Makes a new store at `path` from a `ClientState`, `Snapshot` or `SceneGraph`.

    `state` may be vuer's object, its dict form, or the path of a JSON or MessagePack file. Acks
    and undo flags are kept, and pending edits become one message in the outbox. `arrays` is as in
    `create_graph`.

    Returns where the store's graph (`after`) differs from the one in `state` (`before`). vuer
    applies messages as they arrive, so concurrent edits can leave some differences.
    """
    source = (
        Path(state).expanduser().read_bytes() if isinstance(state, str | os.PathLike) else state
    )
    changes = _native.import_state(os.path.expanduser(path), source, arrays)
    return [NodeChange._from_core(change) for change in changes]


def export_mcap(core: _native.Store, path: str | os.PathLike[str]) -> McapReport:
    try:
        report = _write(core, os.path.realpath(os.path.expanduser(path)))
    except OSError as error:
        if isinstance(error, ScenelogError) or error.errno is None:
            raise
        cause = f"cannot write {os.fspath(path)!r}: {error.strerror}"
        raise StorageError(error.errno, cause) from None
    for text in report.warnings:
        warn(text)
    return report


class _EarlyWriter:
    """Has the disk begin on what is written, so that the sync at the end has little left to do."""

    _STEP_BYTES = 16 << 20

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start, self._length = file, 0, 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._length += len(data)
        if sys.platform == "linux" and self._length >= self._STEP_BYTES:
            # This only starts to write dirty pages out, and it is only advice.
            with contextlib.suppress(OSError):
                advice = os.POSIX_FADV_DONTNEED
                os.posix_fadvise(self._file.fileno(), self._start, self._length, advice)
            self._start, self._length = self._start + self._length, 0


def _write(core: _native.Store, path: str) -> McapReport:
    # The rename would take the place of a device or a pipe too.
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.EEXIST, "something other than a file is there")
    draft = os.path.join(os.path.dirname(path), f".scenelog-{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            report = McapReport(*core.export_mcap(_EarlyWriter(file)))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(draft)
        raise
    return report
