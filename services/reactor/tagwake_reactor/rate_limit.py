"""When the next call may go: `--max-patches-per-minute`, and the API server's own Retry-After.

No worker waits here. A key that cannot have a turn joins a line, and its worker moves on. Only the first in line has
a timer; when it has taken its turn, or has left, the next one gets that timer.
"""

from collections import OrderedDict
from collections.abc import Callable

from tagwake.runtime.clock import Clock


class RateLimit:
    """Gives out turns to patch, in the order in which they were asked for."""

    def __init__(self, clock: Clock, per_minute: float, wake: Callable[[str, float], None]) -> None:
        """`wake` must bring that key back to `take` or `leave`, after that many seconds."""
        self._clock, self._wake = clock, wake
        self._gap = 60 / per_minute if per_minute else 0
        self._next_turn = self._quiet_until = clock.monotonic()
        self._line: OrderedDict[str, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._line)

    def keep_quiet(self, seconds: float) -> None:
        self._quiet_until = max(self._quiet_until, self._clock.monotonic() + seconds)

    def quiet_for(self) -> float:
        """How much longer the API server wants no call of any kind."""
        return max(0, self._quiet_until - self._clock.monotonic())

    def take(self, key: str) -> bool:
        if self._first() in (None, key) and self._wait() == 0:
            self._next_turn = self._clock.monotonic() + self._gap
            self.leave(key)
            return True
        self._line[key] = None
        if self._first() == key:
            self._wake(key, self._wait())
        return False

    def leave(self, key: str) -> None:
        was_first = self._first() == key
        self._line.pop(key, None)
        if was_first and (following := self._first()):
            self._wake(following, self._wait())

    def _first(self) -> str | None:
        return next(iter(self._line), None)

    def _wait(self) -> float:
        return max(self.quiet_for(), self._next_turn - self._clock.monotonic())
