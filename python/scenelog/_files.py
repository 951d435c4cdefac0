"""The calls that work on a store's path, without opening it for the caller."""

import os
from pathlib import Path
from typing import Literal

from . import _native
from ._graph import NodeChange
from ._messages import RecordLike


def import_state(
    path: str | os.PathLike[str],
    state: RecordLike | str | os.PathLike[str],
    *,
    arrays: Literal["lists", "numpy"] | None = None,
) -> list[NodeChange]:
    """Makes a new store at `path` from a `ClientState`, `Snapshot` or `SceneGraph`.

    `state` may be vuer's object, its dict form, or the path of a JSON or MessagePack file. Acks
    and undo marks are kept, and pending edits become one message in the outbox. `arrays` is as in
    `create_graph`.

    Returns where the store's graph (`after`) differs from the one in `state` (`before`). vuer
    applies messages as they arrive, so concurrent edits can leave some differences.
    """
    source = (
        Path(state).expanduser().read_bytes() if isinstance(state, str | os.PathLike) else state
    )
    changes = _native.import_state(os.path.expanduser(path), source, arrays)
    return [NodeChange._from_core(change) for change in changes]
