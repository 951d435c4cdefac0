"""What the command was asked to show."""

from dataclasses import dataclass
from pathlib import Path

from ..._store.times import Time
from ...store import GraphStore, create_graph


@dataclass(frozen=True)
class Options:
    """What to show. The command's help describes the fields."""

    path: Path
    at: int | None = None
    at_time: Time | None = None
    play: bool = False
    live: bool = False
    speed: float = 1.0
    max_pause: float = 5.0
    loop: bool = False
    follow: str | None = None
    up: str | None = None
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
