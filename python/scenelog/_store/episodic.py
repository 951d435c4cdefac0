"""The calls that begin and list episodes."""

from collections.abc import Callable, Mapping
from typing import Any

from .._warnings import pass_on_warnings
from .episodes import Episode, OpenEpisode
from .times import Time, milliseconds
from .watching import Watchable


class Episodic(Watchable):
    """The part of `GraphStore` that has episodes."""

    def episode(
        self,
        properties: Mapping[str, object] = {},
        /,
        *,
        timestamp: Time | None = None,
        **more: object,
    ) -> OpenEpisode:
        """Begins an episode with these properties, durably. Use it in `with`, or call its `end`.

        It has what this store writes until then, and what other sessions write in that span of
        time. It interrupts any episode that this store has open. `timestamp` is its start; by
        default it starts now, by the clock of its samples.
        """
        arguments = {**properties, **more}, milliseconds(timestamp)
        return OpenEpisode(self, self._write_episode(self._core.begin_episode, *arguments))

    def episodes(self) -> list[Episode]:
        """The episodes of all sessions in order, apart from those whose start has been pruned."""
        return [Episode(self, fields[0], fields) for fields in self._core.episodes()]

    def _write_episode(self, write: Callable[..., Any], *arguments: object) -> Any:
        """Runs a write whose messages come back as those of deferred commits do."""
        self._has_deferred_commits = True
        result = self._author(write, *arguments)
        self._publish(None)
        pass_on_warnings(self._core)
        return result
