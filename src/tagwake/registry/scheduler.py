"""One registry's slots, queue and rate limit.

A question waits in `turn` until a slot is free, the registry's limit allows a request, and no waiting question has a
lower place. It holds the slot for its block, in which it reports a 429 with `throttled` or an answer with `passed`.
There is no task: turns are granted when a question comes or goes, and by one timer while the limit holds them back.
"""

import asyncio
import contextlib
import heapq
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tagwake.runtime.clock import Clock, Timer

CONCURRENCY = 4
STALLED_SECONDS = 120
_LONGEST_BACKOFF = 30
_LONGEST_GAP = 2  # between requests; a lower limit is met by backing off
_GAP_HALVES_IN = 60
_FORGET_AFTER = 600


class Place(NamedTuple):
    """The lowest goes first."""

    answered: float  # when this was last answered; minus infinity if never
    arrival: int


class TooLate(Exception):
    """The registry's limit allows no turn before the deadline."""


@dataclass(order=True)
class _Waiter:
    place: Place
    deadline: float = field(compare=False)
    granted: asyncio.Future[bool] = field(compare=False)


class Scheduler:
    """Grants turns in the order of their places, at the pace that the registry was seen to allow."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: list[_Waiter] = []
        self._running = 0
        self._timer: Timer | None = None
        self._opens = -math.inf  # no turn is granted before
        self._era = 0  # ends at a 429; what was already sent says nothing new about the limit
        self._strikes = 0  # 429s in a row
        self._struck = -math.inf  # when the last such row began
        self._passed = 0  # answers since then
        self._gap = 0.0  # between turns, as it was then

    @property
    def stalled(self) -> bool:
        """It has sent only 429s for long, or has asked for that much silence."""
        return self._strikes > 0 and self._opens - self._struck > STALLED_SECONDS

    @contextlib.asynccontextmanager
    async def turn(self, place: Place, deadline: float) -> AsyncIterator[int]:
        """Yields the era, for the report. The deadline bounds waiting for the limit, but not for a slot."""
        if self._opens > max(deadline, self._clock.monotonic()):
            raise TooLate
        granted: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, _Waiter(place, deadline, granted))
        self._grant()
        try:
            if not await granted:
                raise TooLate
            yield self._era
        finally:
            if granted.done() and not granted.cancelled() and granted.result():
                self._running -= 1
                self._grant()

    def passed(self, era: int) -> None:
        self._passed += 1
        if era == self._era:
            self._strikes = 0

    def throttled(self, era: int, retry_after: float | None, *, again: bool = False) -> float:
        """Returns how long the registry is left alone. A question that is throttled `again` does not set the pace."""
        now = self._clock.monotonic()
        if era == self._era:
            if self._strikes == 0:
                if not again:
                    self._learn_pace(now - self._struck)
                self._struck, self._passed = now, 0
            self._era, self._strikes = self._era + 1, self._strikes + 1
        wait = max(1.0, retry_after or min(2.0 ** min(self._strikes - 1, 10), _LONGEST_BACKOFF))
        self._opens = max(self._opens, now + wait)
        self.close()
        return self._opens - now

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _learn_pace(self, span: float) -> None:
        # What got through from one row of 429s to the next is the limit. Stay a little under it.
        self._gap = min(1.1 * span / max(self._passed, 1), _LONGEST_GAP) if span < _FORGET_AFTER else 0

    def _grant(self) -> None:
        now = self._clock.monotonic()
        while self._waiting and self._running < CONCURRENCY and self._opens <= now:
            if not (granted := heapq.heappop(self._waiting).granted).done():
                granted.set_result(True)
                self._running += 1
                if (calm := now - self._struck) < _FORGET_AFTER:
                    self._opens = now + self._gap * 0.5 ** (calm / _GAP_HALVES_IN)
        if self._waiting and self._opens > now and self._timer is None:
            self._timer = self._clock.call_later(self._opens - now, self._reopen)
            self._turn_away_the_late()

    def _turn_away_the_late(self) -> None:
        for waiter in self._waiting:
            if waiter.deadline < self._opens and not waiter.granted.done():
                waiter.granted.set_result(False)
        self._waiting = [waiter for waiter in self._waiting if not waiter.granted.done()]
        heapq.heapify(self._waiting)

    def _reopen(self) -> None:
        self._timer = None
        self._grant()
