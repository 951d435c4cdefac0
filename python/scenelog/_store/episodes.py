"""Episodes: stretches of a recording, with properties."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol

from .. import _native
from ..errors import ScenelogError
from .table import Column, Table
from .times import Time, milliseconds

EpisodeState = Literal["open", "complete", "interrupted", "discarded"]

# The core's form of an episode: its id, index, start, end, state and properties.
_Fields = tuple[str, int, float, float | None, EpisodeState, dict[str, Any]]


class _Store(Protocol):
    """What an episode needs of its `GraphStore`."""

    _core: _native.Store

    @property
    def table(self) -> Callable[..., Table]: ...
    def _write_episode(self, write: Callable[..., Any], *arguments: object) -> Any: ...


class AnyEpisode:
    """What a listed episode and one that is being recorded have in common."""

    def __init__(self, store: _Store, id: str, fields: _Fields | None = None) -> None:
        self._store, self._id, self._listed = store, id, fields

    @property
    def id(self) -> str:
        """The same in every replica and copy, and different from any other episode's."""
        return self._id

    @property
    def index(self) -> int:
        """Counts from 0, in the order of beginning. A prune does not renumber episodes."""
        return self._fields()[1]

    @property
    def start(self) -> float:
        """The timestamp at which it starts."""
        return self._fields()[2]

    @property
    def state(self) -> EpisodeState:
        """It is "interrupted" if an exception, a kill or the next one came before its end."""
        return self._fields()[4]

    @property
    def properties(self) -> dict[str, Any]:
        """A copy of its labels."""
        return dict(self._fields()[5])

    def set(self, properties: Mapping[str, object] = {}, /, **more: object) -> None:
        """Sets these properties, durably."""
        self._write(self._store._core.label_episode, {**properties, **more})

    def discard(self) -> None:
        """Keeps it out of datasets. Its samples stay in the store."""
        self._write(self._store._core.discard_episode, True)

    def restore(self) -> None:
        """Gives a discarded episode the state that it had before."""
        self._write(self._store._core.discard_episode, False)

    def table(
        self,
        columns: Mapping[str, Column],
        *,
        rate: float | None = None,
        on: str | None = None,
        max_age: float | None = None,
    ) -> Table:
        """As `GraphStore.table`. The rows begin once each stream has a sample of this episode."""
        return self._store.table(columns, self, self, rate=rate, on=on, max_age=max_age)

    def _fields(self) -> _Fields:
        fields: _Fields = self._listed or self._store._core.episode(self._id)
        return fields

    def _write(self, write: Callable[..., None], *arguments: object) -> None:
        self._listed = None
        self._store._write_episode(write, self._id, *arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyEpisode) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        try:
            _, index, _, _, state, properties = self._fields()
        except ScenelogError:
            return f"<scenelog.{type(self).__name__} {self._id}>"
        return f"<scenelog.{type(self).__name__} {index}, {state}, {properties}>"


class Episode(AnyEpisode):
    """An episode from `GraphStore.episodes`. It stays as listed, until it is used to write."""

    @property
    def end(self) -> float | None:
        """The timestamp at which it ends. None while it is being recorded."""
        return self._fields()[3]

    def complete(self, *, timestamp: Time | None = None) -> None:
        """Ends an open episode, from any process, or accepts an interrupted one as it is."""
        self._write(self._store._core.end_episode, True, milliseconds(timestamp))


class OpenEpisode(AnyEpisode):
    """An episode from `GraphStore.episode`. `with` ends it, or interrupts it on an exception."""

    _has_ended = False

    def end(self, *, timestamp: Time | None = None) -> None:
        """Makes it complete, in one durable commit. `timestamp` is as in `GraphStore.mark`."""
        self._write(self._store._core.end_episode, True, milliseconds(timestamp))
        self._has_ended = True

    def __enter__(self) -> "OpenEpisode":
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            if not self._has_ended:
                self.end()
            return
        # Without this message it is interrupted too, and the block's own exception matters more.
        with contextlib.suppress(Exception):
            self._write(self._store._core.end_episode, False, None)
