"""How far playback has got: at the recorded pace, but for the pauses that it skips."""

import math
from time import monotonic

from .options import MAX_PAUSE, Options

# The page is sent no more scenes than this allows, in seconds.
TICK = 1 / 30
# A tab that was hidden for longer goes on from where it was.
_LONGEST_TICK = 1.0


class Pace:
    """Times are a timeline's, in milliseconds. Durations are the wall clock's, in seconds."""

    def __init__(self, options: Options) -> None:
        self.speed = min(options.speed, 1e9)
        self.skips_pauses = math.isfinite(options.max_pause)
        self._max_pause = options.max_pause if self.skips_pauses else MAX_PAUSE
        self.restart()

    def restart(self) -> None:
        """Goes on from a point that has just been chosen."""
        # The length of the pause that was last skipped.
        self.skipped: float | None = None
        self._ticked, self._waited = monotonic(), 0.0

    def advance(self, time: float, next_time: float) -> float:
        """The time by now, given that of the last call and that of the entry after it."""
        before, self._ticked = self._ticked, monotonic()
        passed = min(self._ticked - before, _LONGEST_TICK)
        time += passed * self.speed * 1000
        # Slow motion makes no pause of the gap between two samples.
        self._waited = self._waited + passed * min(self.speed, 1) if time < next_time else 0.0
        if self.skips_pauses and self._waited >= self._max_pause:
            self.skipped, self._waited, time = next_time - time, 0.0, next_time
        return time
