"""What the command was asked to show."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ..._store.times import Time
from ...store import GraphStore, create_graph

# In seconds.
MAX_PAUSE = 5.0


@dataclass(frozen=True)
class Options:
    """What to show. The command's help describes the fields."""

    path: Path
    at: int | None = None
    at_time: Time | timedelta | None = None
    play: bool = False
    live: bool = False
    speed: float = 1.0
    max_pause: float = MAX_PAUSE
    loop: bool = False
    follow: str | None = None
    up: str | None = None
    workspace: Path | None = None

    def open(self) -> GraphStore:
        return create_graph(path=self.path, read_only=True)
